#pragma once

#include <vector>

#include "rpc/libnfs/record.hpp"
#include "xprtrdma/xprtrdma.h"

namespace xprtrdma::libnfs {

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
    /// The record shows `data` as what a READ has read, however much the reply says was placed.
    /// Throws std::bad_alloc.
    void assign(const CallHeader& call, const xprtrdma_reply& reply, const Scatter& data);
    /// Changes a word that comes before any data. `at` counts from the start of the reply.
    void set_word(std::size_t at, std::uint32_t word) noexcept {
        store32(&bytes_[mark_size + at], word);
    }
    /// Makes it the failure_record() of this errno.
    void assign_failure(const CallHeader& call, int code) noexcept;
    /// The data's memory is the application's again. From now on read() skips those bytes.
    void drop_data() noexcept { data_ = {}; }
    void clear() noexcept;

    /// With the record mark.
    [[nodiscard]] std::size_t size() const noexcept { return bytes_.size() + data_length_; }
    /// Fills `room` with the bytes from `offset` on, and returns how many had to be copied.
    std::size_t read(std::size_t offset, const Scatter& room) const noexcept;

private:
    /// The record is bytes_, with data_length_ bytes of data put in at data_at_.
    MutableBytes bytes_;
    std::size_t data_at_ = 0;
    std::size_t data_length_ = 0;
    Scatter data_;

    /// bytes_ is one of these two. Reporting a failure must not need memory.
    std::vector<std::byte> reply_;
    FailureRecord failure_{};
};

}  // namespace xprtrdma::libnfs
