#pragma once

#include <array>
#include <vector>

#include "rpc/binding/call_header.hpp"
#include "xprtrdma/xprtrdma.h"

namespace xprtrdma::libnfs {

using rpc::CallHeader;
using rpc::Protection;

/// The record mark of RPC over a byte stream (RFC 5531 §11).
constexpr std::size_t mark_size = 4;
constexpr std::uint32_t last_fragment = 0x80000000;

/// An array is reused for the next call only up to this size, so that a burst of large calls does
/// not leave its memory behind.
constexpr std::size_t kept_capacity = 4 * kib;

inline void free_if_large(std::vector<std::byte>& bytes) noexcept {
    if (bytes.capacity() > kept_capacity) {
        bytes = std::vector<std::byte>();
    }
}

/// A reply, as the record that libnfs would have read from a TCP socket. A READ's data stays where
/// the server placed it, and is joined to the rest only as libnfs reads.
class ReplyRecord {
public:
    /// `data` is what was placed. If it is empty although the reply says that bytes were, the
    /// record shows a READ of no bytes. Throws std::bad_alloc.
    void assign(const CallHeader& call, const xprtrdma_reply& reply, const Scatter& data,
                std::size_t max_payload);
    /// Makes up the reply of a server that had an I/O error.
    void assign_failure(const CallHeader& call) noexcept;
    /// The data's memory is the application's again. From now on read() skips those bytes.
    void drop_data() noexcept { data_ = {}; }
    void clear() noexcept;

    /// With the record mark.
    [[nodiscard]] std::size_t size() const noexcept { return bytes_.size() + data_length_; }
    /// Fills `room` with the bytes from `offset` on, and returns how many had to be copied.
    std::size_t read(std::size_t offset, const Scatter& room) const noexcept;

private:
    static constexpr std::uint32_t failure_size = 60;

    void limit_transfers(std::size_t results, std::size_t max_payload) noexcept;

    /// The record is bytes_, with data_length_ bytes of data put in at data_at_.
    MutableBytes bytes_;
    std::size_t data_at_ = 0;
    std::size_t data_length_ = 0;
    Scatter data_;

    /// bytes_ is one of these two. Reporting a failure must not need memory.
    std::vector<std::byte> reply_;
    std::array<std::byte, failure_size> failure_{};
};

}  // namespace xprtrdma::libnfs
