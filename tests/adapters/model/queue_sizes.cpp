// How large a driver makes its queues. Only mlx5's sizes are modelled, from providers/mlx5/verbs.c.
// Every other adapter grants exactly what is asked, and locks nothing.

#include <algorithm>
#include <bit>

#include "tests/adapters/model/verbs.hpp"

namespace adapter {
namespace {

/// The send queue is made of blocks of this size, and has at most this many.
constexpr std::size_t send_block = 64;
constexpr std::size_t most_send_blocks = 32768;
/// Every send entry has room for the segments of a bind.
constexpr std::size_t send_overhead = 192;
constexpr std::size_t inline_header = 4;
constexpr std::size_t sge_size = 16;
constexpr std::size_t completion_size = 64;

constexpr std::size_t round_up(std::size_t value, std::size_t unit) {
    return (value + unit - 1) / unit * unit;
}

}  // namespace

std::optional<QueueLayout> lay_out_queue_pair(const ibv_qp_cap& wanted) {
    if (wanted.max_inline_data > state().profile.max_inline) {
        violate(rules::inline_limit);
        return {};
    }
    if (!state().profile.mlx5_queues) {
        return QueueLayout{wanted};
    }
    const std::size_t data =
        std::max(sge_size * wanted.max_send_sge, inline_header + wanted.max_inline_data);
    const std::size_t send_entry = round_up(send_overhead + data, send_block);
    const std::size_t send_bytes = std::bit_ceil(send_entry * wanted.max_send_wr);
    if (send_bytes > most_send_blocks * send_block) {
        return {};
    }
    ibv_qp_cap cap = wanted;
    cap.max_send_wr = static_cast<std::uint32_t>(send_bytes / send_entry);
    cap.max_inline_data = static_cast<std::uint32_t>(send_entry - send_overhead - inline_header);
    cap.max_recv_wr = std::bit_ceil(wanted.max_recv_wr);
    const std::size_t receive_entry = std::bit_ceil(sge_size * std::max(1U, wanted.max_recv_sge));
    return QueueLayout{cap, send_bytes + receive_entry * cap.max_recv_wr};
}

CompletionLayout lay_out_completion_queue(int wanted) {
    if (!state().profile.mlx5_queues || wanted <= 0) {
        return {wanted};
    }
    const std::size_t entries = std::bit_ceil(static_cast<std::size_t>(wanted) + 1);
    return {static_cast<int>(entries - 1), entries * completion_size};
}

}  // namespace adapter
