#pragma once

#include <bit>
#include <vector>

#include "xprt/iwarp/protection_domain.hpp"

namespace xprtrdma::xprt::iwarp {

/// How many RDMA Reads may be unanswered in each direction (IRD and ORD). siw rounds its own
/// depth up to a power of two, and allows no more than this.
constexpr std::uint16_t read_depth = 128;

/// A queue of fixed capacity whose members keep a sequence number, which wraps.
template <typename T>
class Ring {
public:
    explicit Ring(std::uint32_t capacity)
        : slots_(std::bit_ceil(capacity)),
          capacity_(capacity),
          mask_(std::bit_ceil(capacity) - 1) {}

    [[nodiscard]] std::uint32_t head() const noexcept { return head_; }
    [[nodiscard]] std::uint32_t tail() const noexcept { return tail_; }
    [[nodiscard]] std::uint32_t size() const noexcept { return tail_ - head_; }
    [[nodiscard]] bool empty() const noexcept { return head_ == tail_; }
    [[nodiscard]] bool full() const noexcept { return size() == capacity_; }
    [[nodiscard]] std::size_t slots() const noexcept { return slots_.size(); }
    [[nodiscard]] std::size_t slot_of(std::uint32_t number) const noexcept {
        return number & mask_;
    }

    T& operator[](std::uint32_t number) noexcept { return slots_[slot_of(number)]; }
    T& front() noexcept { return (*this)[head_]; }
    /// The new member still holds what its slot held before.
    T& push() noexcept { return (*this)[tail_++]; }
    T& pop() noexcept { return (*this)[head_++]; }

private:
    std::vector<T> slots_;
    std::uint32_t capacity_;
    std::uint32_t mask_;
    std::uint32_t head_ = 0;
    std::uint32_t tail_ = 0;
};

/// A Read Request of the peer's that passed its checks.
struct OwedRead {
    /// The first run of its bytes, and the others.
    Bytes source;
    PageRuns more;
    Ticket ticket;
    Remote sink;
};

/// The RDMA Reads in progress, which is all that the two directions of a stream share.
struct Reads {
    /// What remains to be filled of each sink that we asked the peer for.
    Ring<Local> awaited{read_depth};
    Ring<OwedRead> owed{read_depth};
};

/// What the start-up frames settled.
struct Terms {
    bool crc = false;
    /// How many of our Reads the peer can hold.
    std::uint16_t reads = 0;
    /// The peer begins with an empty Send that is not for our user (RFC 6581 §9.2).
    bool ready_by_send = false;
};

}  // namespace xprtrdma::xprt::iwarp
