#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace xprtrdma {

// Each name is public, so never rename or remove one. man/xprtrdma-counters.7.md explains them.
// clang-format off
#define XPRTRDMA_COUNTERS(ROW) \
    ROW(calls)                 \
    ROW(replies)               \
    ROW(read_chunks)           \
    ROW(write_chunks)          \
    ROW(reply_chunks)          \
    ROW(long_calls)            \
    ROW(long_replies)          \
    ROW(callbacks)             \
    ROW(read_chunk_bytes)      \
    ROW(placed_bytes)          \
    ROW(long_reply_bytes)      \
    ROW(copied_bytes)          \
    ROW(registrations)         \
    ROW(remote_invalidations)  \
    ROW(local_invalidations)   \
    ROW(mws_allocated)         \
    ROW(pins)                  \
    ROW(pinned_bytes)          \
    ROW(send_posts)            \
    ROW(receive_posts)         \
    ROW(signalled_sends)       \
    ROW(inline_sends)          \
    ROW(full_send_queues)      \
    ROW(in_flight_sum)         \
    ROW(queued_sum)            \
    ROW(connects)              \
    ROW(reconnects)            \
    ROW(resends)               \
    ROW(failed_calls)          \
    ROW(connect_failures)      \
    ROW(connections_lost)      \
    ROW(device_removals)       \
    ROW(timeouts)              \
    ROW(cancels)               \
    ROW(rdma_errors)           \
    ROW(bad_replies)           \
    ROW(unknown_xids)          \
    ROW(dropped_messages)      \
    ROW(pin_failures)          \
    ROW(memory_waits)          \
    ROW(full_queues)           \
    ROW(retransmits)
// clang-format on

struct Counters {
#define XPRTRDMA_FIELD(name) std::uint64_t name = 0;
    XPRTRDMA_COUNTERS(XPRTRDMA_FIELD)
#undef XPRTRDMA_FIELD

    Counters& operator+=(const Counters& other) noexcept;
};

struct CounterName {
    const char* name;
    std::uint64_t Counters::*field;
};

std::span<const CounterName> counter_names() noexcept;

/// The kernel's "xprt: rdma" line of /proc/self/mountstats, without its newline.
std::string mountstats_line(const Counters& counters, std::uint64_t idle_seconds);

}  // namespace xprtrdma
