#pragma once

#include <vector>

#include "xprt/requester/path.hpp"

namespace xprtrdma::xprt {

/// The requester: calls, their timers, and the connections that carry them.
///
/// It is a state machine with one owner and no thread. The owner waits on the Poller that the
/// provider and the timer report to, and then calls process(). Calls are completed only inside
/// process(), cancel() and close(), and never while a connection is being worked on.
class Transport : Immovable {
public:
    enum class State : std::uint8_t {
        /// Trying each path in turn. One at a time, so that the first to work settles the strategy.
        opening,
        open,
        /// No path worked, or close() was called.
        closed,
    };

    /// One path for each member of `paths`. The provider, the timer and `upper` outlive it.
    Transport(const Settings& settings, const std::vector<std::vector<Route>>& paths,
              Provider& provider, Timer& timer, Upper& upper);

    [[nodiscard]] State state() const noexcept { return state_; }

    /// Takes a call, or returns an errno: EAGAIN at maxqueue, EEXIST for an XID in use, ESHUTDOWN.
    /// With `more`, posting waits for the next submit, flush() or process().
    int submit(Call& call, bool more) noexcept;
    /// Returns how many calls it completed.
    std::size_t process(bool spinning) noexcept;
    /// Posts what submit() held back. The owner calls it before sleeping.
    void flush() noexcept {
        if (unposted_ && !processing_ && post()) {
            timer_.ring_now();
        }
    }
    /// Waits briefly for a reply without the Poller, if nothing else can need attention meanwhile.
    /// If that returns true, process() follows; if not, the owner waits on the Poller as ever.
    bool nap() noexcept {
        if (naps_left_ == 0 || paths_.size() > 1 ||
            timer_.set_for() < last_send_ + naps_per_send * QueuePair::longest_nap) {
            return false;
        }
        --naps_left_;
        Connection* only = paths_.front().connection.get();
        return only != nullptr && only->nap();
    }

    /// Completes a call now, with ECANCELED. False if there is none with this XID.
    bool cancel(std::uint32_t xid) noexcept;
    /// Completes every call. It must precede destruction if any is unfinished.
    void close() noexcept;

    /// Both throw Error.
    void register_memory(MutableBytes memory) { common_.domains.add(memory); }
    void deregister_memory(const std::byte* start);

    /// Posts receives for calls from the server, on this and every later connection.
    void accept_callbacks() noexcept;

    [[nodiscard]] const std::vector<Path>& paths() const noexcept { return paths_; }
    [[nodiscard]] std::size_t queued() const noexcept { return queue_.size(); }
    [[nodiscard]] const char* strategy() const noexcept {
        return common_.choice.current().traits().name;
    }
    /// The counts that belong to no path, and the sum of all.
    [[nodiscard]] Counters& own_counters() noexcept { return common_.counters; }
    [[nodiscard]] Counters counters() const noexcept;
    /// The latest failure of a call or a connection.
    [[nodiscard]] const Fault& last_fault() const noexcept { return last_fault_; }
    /// Counts and logs a call's failure. Upper::complete uses it for those that it finds itself.
    [[gnu::cold, gnu::noinline]] void report_failure(const Call& call) noexcept;
    /// About when a call was last sent.
    [[nodiscard]] Time last_send() const noexcept { return last_send_; }

private:
    /// After this long without a call, idle pool buffers are freed.
    static constexpr Duration idle_time = std::chrono::seconds(5);

    /// A nap does not hear the timer, so a peer that trickles bytes must not earn one after
    /// another.
    static constexpr int naps_per_send = 4;

    // transport.cpp: the flow of calls.
    void dispatch() noexcept;
    Connection* roomiest() noexcept;
    [[gnu::cold, gnu::noinline]] bool wait_for_memory(Call& call, const Fault& fault) noexcept;
    bool post() noexcept;
    [[gnu::noinline]] void answer_callbacks() noexcept;
    std::size_t complete_done() noexcept;
    void complete(Call& call) noexcept;
    void end_queued(Call& call) noexcept;

    // transport_recovery.cpp: connections that come and go, and time.
    [[gnu::cold, gnu::noinline]] void follow(Path& path) noexcept;
    void connect(Path& path, Time now) noexcept;
    void note_end(Path& path) noexcept;
    [[gnu::cold, gnu::noinline]] void drop(Path& path, bool our_choice) noexcept;
    [[gnu::cold, gnu::noinline]] void drop_carrier(const Call& call) noexcept;
    [[gnu::cold, gnu::noinline]] bool retry_with_single_segments(Call& call) noexcept;
    void requeue(Call& call, bool blamed) noexcept;
    [[gnu::cold, gnu::noinline]] bool end_if_overdue(Call& call) noexcept;
    [[gnu::cold, gnu::noinline]] void on_alarm() noexcept;
    void expire(Call& call, Time now) noexcept;
    void time_out(Call& call, const char* detail) noexcept;
    [[gnu::cold, gnu::noinline]] void tend_paths(Time now) noexcept;
    [[nodiscard]] Duration patience(const Call& call) const noexcept;
    [[nodiscard, gnu::noinline]] bool may_connect(const Path& path) const noexcept;
    [[nodiscard]] bool any_up() const noexcept;

    Provider& provider_;
    Timer& timer_;
    Upper& upper_;
    Common common_;
    /// Never resized after construction: a connection refers to its path's counters.
    std::vector<Path> paths_;
    /// Closed connections whose buffers hold replies that are yet to be completed.
    std::vector<std::unique_ptr<Connection>> closed_;
    List<Call> queue_;

    State state_ = State::opening;
    bool processing_ = false;
    bool unposted_ = false;
    /// Where the search for room begins, so that equal connections take turns.
    std::size_t turn_ = 0;
    Time last_send_;
    int naps_left_ = 0;
    /// Since when the first queued call has lacked memory that no other call could give back.
    Time starved_since_ = never;
    bool waiting_for_memory_ = false;
    /// Why a connection last ended, or could not be made.
    Fault connection_fault_;
    Fault last_fault_;
};

}  // namespace xprtrdma::xprt
