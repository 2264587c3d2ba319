#pragma once

#include <boost/intrusive/set.hpp>
#include <boost/intrusive/unordered_set.hpp>
#include <vector>

#include "xprt/requester/call.hpp"

namespace xprtrdma::xprt {

/// A transport's calls. Each can be found by its XID, and is in one of four places:
///
///     waiting (here)  ->  in flight (with a Connection)  ->  done (here)
///            ^--------  resting (here)  <--------'
///
/// Credits limit the calls in flight, but a million may be here, so nothing walks all of those
/// twice. An index finds the waiting ones by deadline. A call enters it only when it is searched,
/// and leaves it when it stops waiting. Most calls are gone before then, and never pay for it.
class CallQueue : Immovable {
public:
    [[nodiscard]] std::size_t size() const noexcept { return table_.size(); }
    [[nodiscard]] std::size_t waiting() const noexcept { return waiting_.size(); }
    [[nodiscard]] std::size_t resting() const noexcept { return resting_.size(); }
    [[nodiscard]] std::size_t done() const noexcept { return done_.size(); }
    [[nodiscard]] std::size_t in_flight() const noexcept {
        return size() - waiting() - resting() - done();
    }
    /// The calls that the upper layer is yet to be told about.
    [[nodiscard]] std::size_t unfinished() const noexcept { return size() - abandoned_; }

    /// Null if there is none. An abandoned call that is done is passed over, since a new call may
    /// have its XID by now.
    [[nodiscard]] Call* find(std::uint32_t xid) noexcept {
        for (auto call = table_.find(xid); call != table_.end() && call->request.xid == xid;
             ++call) {
            if (!call->abandoned || call->state != Call::State::done) {
                return &*call;
            }
        }
        return nullptr;
    }
    /// The waiting or resting call whose deadline comes first; null if none has one.
    [[nodiscard]] Call* most_urgent_waiting() noexcept;

    /// The call waits behind all others.
    void add(Call& call) noexcept {
        table_.insert(call);
        if (table_.size() > grow_above_) {
            grow_table();
        }
        call.state = Call::State::queued;
        waiting_.push_back(call);
    }
    [[nodiscard]] Call& first_waiting() noexcept { return waiting_.front(); }
    [[nodiscard]] const Call& first_waiting() const noexcept { return waiting_.front(); }
    /// Gives the calls that have joined since the last time their `waiting_since`, and returns the
    /// first of them; null if there is none.
    Call* date_newcomers(const Timer& clock) noexcept;
    void move_to_front(Call& call) noexcept { put_back(take(waiting_, call)); }
    /// A Connection takes the first waiting call.
    Call& take_waiting() noexcept { return take(waiting_, waiting_.front()); }

    /// For a call in flight that the upper layer does not wait for.
    void abandon(Call& call) noexcept {
        call.abandoned = true;
        ++abandoned_;
    }

    // These three take a call that was in flight, and that its Connection has let go of.
    /// It waits in front of all others.
    void put_back(Call& call) noexcept {
        call.state = Call::State::queued;
        waiting_.push_front(call);
    }
    void finish(Call& call) noexcept {
        call.state = Call::State::done;
        done_.push_back(call);
    }
    /// It rests behind the others that do.
    void rest(Call& call) noexcept;

    [[nodiscard]] Call& first_resting() noexcept { return resting_.front(); }
    [[nodiscard]] const Call& first_resting() const noexcept { return resting_.front(); }
    /// The first resting call waits behind all others.
    void end_rest() noexcept;

    /// For a call that is waiting or resting.
    void finish_waiting(Call& call) noexcept {
        finish(take(call.state == Call::State::resting ? resting_ : waiting_, call));
    }
    /// Done calls are completed in the order in which they were finished. Among them are
    /// `finishing` ones, on the way to their threads.
    [[nodiscard]] Call& first_done() noexcept { return done_.front(); }
    void put_back_done(Call& call) noexcept { put_back(take(done_, call)); }
    void remove_done(Call& call) noexcept {
        table_.erase(table_.iterator_to(take(done_, call)));
        if (call.abandoned) {
            --abandoned_;
        }
    }

private:
    struct XidOf {
        using type = std::uint32_t;
        std::uint32_t operator()(const Call& call) const noexcept { return call.request.xid; }
    };
    /// Spreads XIDs that count up in either byte order.
    struct HashXid {
        std::size_t operator()(std::uint32_t xid) const noexcept {
            return xid * 0x9e3779b97f4a7c15U >> 32;
        }
    };
    using Table = boost::intrusive::unordered_multiset<
        Call, boost::intrusive::base_hook<Hashed>, boost::intrusive::key_of_value<XidOf>,
        boost::intrusive::hash<HashXid>, boost::intrusive::power_2_buckets<true>>;

    struct DeadlineOf {
        using type = Time;
        Time operator()(const Call& call) const noexcept { return call.history.deadline; }
    };

    Call& take(List<Call>& list, Call& call) noexcept {
        if (call.indexed) {
            unindex(call);
        }
        return list.remove(call);
    }
    void index(Call& call) noexcept;
    XPRTRDMA_SLOW_PATH void unindex(Call& call) noexcept;
    XPRTRDMA_SLOW_PATH void grow_table() noexcept;

    /// As many as there have ever been calls, so that a warm call allocates nothing.
    std::vector<Table::bucket_type> buckets_ = std::vector<Table::bucket_type>(512);
    std::size_t grow_above_ = buckets_.size();
    Table table_{Table::bucket_traits(buckets_.data(), buckets_.size())};
    List<Call> waiting_;
    List<Call> resting_;
    List<Call> done_;
    std::size_t abandoned_ = 0;
    boost::intrusive::multiset<Call, boost::intrusive::base_hook<Sorted>,
                               boost::intrusive::key_of_value<DeadlineOf>>
        by_deadline_;
};

}  // namespace xprtrdma::xprt
