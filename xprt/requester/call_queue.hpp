#pragma once

#include "xprt/requester/call_table.hpp"

namespace xprtrdma::xprt {

/// A transport's unfinished calls. Each can be found by its XID, and is in one of three places:
///
///     waiting (here)  ->  in flight (with a Connection)  ->  done (here)
class CallQueue : Immovable {
public:
    [[nodiscard]] std::size_t size() const noexcept { return table_.size(); }
    [[nodiscard]] std::size_t waiting() const noexcept { return waiting_.size(); }
    [[nodiscard]] std::size_t done() const noexcept { return done_.size(); }
    [[nodiscard]] std::size_t in_flight() const noexcept { return size() - waiting() - done(); }

    /// Null if there is none. A cancelled call that is done is passed over, since a new call may
    /// have its XID by now.
    [[nodiscard]] Call* find(std::uint32_t xid) noexcept {
        Call* const call = table_.find(xid);
        return call != nullptr && call->abandoned && call->state == Call::State::done ? nullptr
                                                                                      : call;
    }
    template <typename Visit>
    void each(Visit visit) {
        table_.each(visit);
    }

    /// The call waits behind all others.
    void add(Call& call) noexcept {
        table_.insert(call);
        call.state = Call::State::queued;
        waiting_.push_back(call);
    }
    [[nodiscard]] Call& first_waiting() noexcept { return waiting_.front(); }
    /// A Connection takes the first waiting call.
    Call& take_waiting() noexcept { return waiting_.pop_front(); }

    // These two take a call that was in flight, and that its Connection has let go of.
    /// It waits in front of all others.
    void put_back(Call& call) noexcept {
        call.state = Call::State::queued;
        waiting_.push_front(call);
    }
    void finish(Call& call) noexcept {
        call.state = Call::State::done;
        done_.push_back(call);
    }

    void finish_waiting(Call& call) noexcept { finish(waiting_.remove(call)); }
    /// Done calls are completed in the order in which they were finished.
    [[nodiscard]] Call& first_done() noexcept { return done_.front(); }
    void put_back_done(Call& call) noexcept { put_back(done_.remove(call)); }
    void remove_done(Call& call) noexcept { table_.erase(done_.remove(call)); }

private:
    CallTable table_;
    List<Call> waiting_;
    List<Call> done_;
};

}  // namespace xprtrdma::xprt
