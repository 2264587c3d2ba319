#pragma once

// The tests' codec for RPC-over-RDMA headers. It is written from RFC 8166 §4.1.2, and uses nothing
// of the library's codec.

#include <optional>
#include <span>

#include "tests/support/xdr_data.hpp"

namespace model {

using namespace xdr_data;

struct Piece {
    std::uint32_t handle = 0;
    std::uint32_t length = 0;
    std::uint64_t offset = 0;
    /// In a Read list.
    std::uint32_t position = 0;
};
using Pieces = std::vector<Piece>;

std::size_t total(const Pieces& chunk);

enum : std::uint32_t { rdma_msg = 0, rdma_nomsg = 1, rdma_error = 4 };

struct Message {
    std::uint32_t xid = 7;
    std::uint32_t version = 1;
    std::uint32_t credit = 8;
    std::uint32_t proc = rdma_msg;
    Pieces reads{};
    std::vector<Pieces> writes{};
    std::optional<Pieces> reply{};
    /// What follows the lists; RDMA_ERROR has none.
    Data body{};

    /// Adds a chunk to the Read list.
    Message& read(std::uint32_t position, const Pieces& chunk);

    [[nodiscard]] Data encode() const;
    static Message decode(std::span<const std::byte> bytes);
    [[nodiscard]] Pieces pieces() const;
    [[nodiscard]] bool is_call() const;
};

}  // namespace model
