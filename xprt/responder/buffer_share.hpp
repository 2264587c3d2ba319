#pragma once

#include <vector>

#include "mr/pools/domain.hpp"

namespace xprtrdma::xprt::responder {

class BufferShare;

/// The buffers of all of a responder's connections, which have one quota. When it runs out they
/// take turns.
class SharedBuffers : Immovable {
public:
    explicit SharedBuffers(std::size_t limit) noexcept
        : quota_(limit, mr::LockedMemory::of_process(), mr::Quota::Claims::ignored) {}

    [[nodiscard]] mr::Quota& quota() noexcept { return quota_; }
    [[nodiscard]] const mr::Quota& quota() const noexcept { return quota_; }
    /// Whether a call waits for memory that another call holds.
    [[nodiscard]] bool exhausted() const noexcept { return !queue_.empty(); }
    /// Whether a call is waiting, and memory has come back since this was last asked.
    bool should_retry() noexcept { return std::exchange(memory_returned_, false) && exhausted(); }
    /// Frees every connection's idle buffers. False if there were none.
    bool trim() noexcept;

private:
    friend class BufferShare;
    mr::Quota quota_;
    std::vector<BufferShare*> shares_;
    List<BufferShare> queue_;
    std::size_t leased_ = 0;
    bool memory_returned_ = false;
};

/// One connection's share of them: buffers for calls and replies that do not travel inline.
class BufferShare : public Linked, Immovable {
public:
    using Lease = mr::BufferPool::Lease;
    struct Result {
        enum Kind : std::uint8_t { taken, later, impossible } kind;
        /// Why it is impossible.
        mr::Failure failure{};
    };

    struct Buffers {
        Lease call;
        Lease reply;
    };

    /// RDMA Reads fill the buffers of `for_calls`, which may be the same as `for_replies`.
    BufferShare(SharedBuffers& shared, mr::Domain& for_calls, mr::Domain& for_replies,
                Counters& counters);
    ~BufferShare();

    /// Takes both or neither, so that a call that holds memory never waits for more. A size of 0
    /// takes none. The reply's buffer is shorter than asked if no wait could make room for it.
    Result take(std::size_t call_size, std::size_t reply_size, Buffers& buffers) noexcept;
    void give_back(Lease& buffer) noexcept;
    /// For a reply buffer that went unused. It becomes the spare, which the next call is answered
    /// in, whatever size class that would have drawn on. With one domain it can receive a call too.
    void keep_spare(Lease& unused) noexcept;

    /// Whether other connections' calls may be waiting on this one.
    [[nodiscard]] bool in_the_way() const noexcept {
        return shared_.exhausted() && (leased_ > 0 || queued_);
    }

private:
    friend class SharedBuffers;
    mr::Failure take_both(std::size_t call_size, std::size_t reply_size, Buffers& buffers) noexcept;
    mr::Failure take_one(mr::Domain& domain, std::size_t size, Lease& buffer) noexcept;
    Lease end_lease(Lease& buffer) noexcept;
    void set_queued(bool queued) noexcept;

    SharedBuffers& shared_;
    mr::Domain& for_calls_;
    mr::Domain& for_replies_;
    Counters& counters_;
    Lease spare_;
    std::size_t leased_ = 0;
    bool queued_ = false;
};

}  // namespace xprtrdma::xprt::responder
