#pragma once

#include "base/wakeup.hpp"
#include "xprt/requester/memory_wait.hpp"
#include "xprt/requester/monitor.hpp"
#include "xprt/requester/paths.hpp"

namespace xprtrdma::xprt {

/// The requester. It moves calls between its CallQueue and the connections of its Paths, and asks
/// its RetryPolicy what to do with those whose try comes to nothing.
///
/// It is a state machine with one owner and no thread. The owner waits on the Poller that the
/// provider, the timer and the wakeup report to, and then calls process(). Calls are completed only
/// inside process(), cancel() and close(), and never while a connection is being worked on.
class Transport : Immovable {
public:
    using State = Paths::State;

    /// What its owner gives it to run on. They outlive it.
    struct Environment {
        Provider& provider;
        Timer& timer;
        Wakeup& wakeup;
        Upper& upper;
        Monitor* monitor = nullptr;
    };

    /// Start it `open` only if `memory` has settled its strategy. Calls wait for a connection then,
    /// and in the `background`.
    Transport(const Settings& settings, const RoutePlan& routes,
              std::shared_ptr<mr::ServerMemory> memory, const Environment& environment,
              State initial = State::opening);

    [[nodiscard]] State state() const noexcept { return paths_.state(); }

    /// Takes a call, or returns an errno: EAGAIN at maxqueue, EEXIST for an XID in use, ESHUTDOWN,
    /// ENOMEM. With `more`, posting waits for the next submit, even a refused one, flush() or
    /// process().
    int submit(Call& call, bool more) noexcept;
    /// Returns how many calls it completed.
    std::size_t process(bool spinning) noexcept;
    /// Posts what submit() held back. The owner calls it before sleeping.
    void flush() noexcept {
        if (unposted_ && !processing_ && post()) {
            wakeup_.request();
        }
    }

    /// Completes a call now, with ECANCELED. False if there is none with this XID.
    bool cancel(std::uint32_t xid) noexcept;
    /// Completes every call and unpins all memory. It must precede destruction if a call is
    /// unfinished. No thread may be preparing, finishing or reading a staged call.
    void close() noexcept;

    // For a staged call: transport_staging.cpp.
    /// Returns whether the call's loans are to be prepared, and submit_prepared() to follow.
    bool reserve(Call& call) noexcept;
    int submit_prepared(Call& call, bool more) noexcept;
    /// For a call that Upper::resume() was given. It passes the fence if Call::finish() could not.
    void complete_finished(Call& call) noexcept;
    /// For a call that was completed with no fault, once its reply has been read.
    void release(Call& call) noexcept;

    /// Both throw Error.
    void register_memory(const mr::RegisteredMemory& memory) { memory_.add(memory); }
    void deregister_memory(const std::byte* start) { memory_.server().remove(start); }

    /// Posts receives for calls from the server, on this and every later connection.
    void accept_callbacks() noexcept;

    [[nodiscard]] std::span<const Path> paths() const noexcept { return paths_.all(); }
    [[nodiscard]] const mr::TransportMemory& memory() const noexcept { return memory_; }
    [[nodiscard]] std::size_t queued() const noexcept {
        return calls_.waiting() + calls_.resting();
    }
    /// When the first queued call started; `never` if there is none, or if it has not yet been
    /// given its time by CallQueue::date_newcomers().
    [[nodiscard]] Time oldest_queued() const noexcept {
        return queued() > 0 ? first_queued().started() : never;
    }
    /// The call of oldest_queued(). Needs queued().
    [[nodiscard]] const Call& first_queued() const noexcept {
        return calls_.resting() > 0 ? calls_.first_resting() : calls_.first_waiting();
    }
    [[nodiscard]] const char* strategy() const noexcept {
        return memory_.server().strategy().name();
    }
    /// The counts that belong to no path, and the sum of all.
    [[nodiscard]] Counters& own_counters() noexcept { return counters_; }
    [[nodiscard]] Counters counters() const noexcept;
    /// The latest failure of a call or a connection.
    [[nodiscard]] const Fault& last_fault() const noexcept { return log_.latest(); }
    /// Counts and logs a call's failure. The upper layer calls it, since it finds some itself.
    XPRTRDMA_SLOW_PATH void report_failure(const Call& call) noexcept;
    /// About when a call was last sent.
    [[nodiscard]] Time last_send() const noexcept { return last_send_; }

private:
    /// After this long without a call, idle buffers are freed.
    static constexpr Duration idle_time = std::chrono::seconds(5);

    // transport.cpp: the flow of calls that go well.
    XPRTRDMA_SLOW_PATH int make_way_for(const Call& call) noexcept;
    void process_connections(bool spinning) noexcept;
    void end_round() noexcept;
    bool post() noexcept;
    void dispatch() noexcept;
    std::size_t complete_done() noexcept;
    bool complete_first_done() noexcept;
    void complete(Call& call) noexcept;
    XPRTRDMA_SLOW_PATH void discard(Call& call) noexcept;
    void abandon(Call& call) noexcept;
    void finish_waiting(Call& call) noexcept;
    void note_answer(const Call& call) noexcept;

    // transport_staging.cpp
    void detach(Call& call) noexcept;
    void complete_detached(Call& call) noexcept;
    void fence(Call& call) noexcept;
    void unstage(Call& call) noexcept;
    void clear_loans(Call& call) noexcept;
    [[nodiscard]] static bool could_lend(const Path& path, const Call& call) noexcept {
        return path.up() && path.connection()->is_device_of(call.loans);
    }

    // transport_reports.cpp: what the upper layer, the Monitor and the log are told.
    XPRTRDMA_SLOW_PATH void announce_connection(Path& path) noexcept;
    XPRTRDMA_SLOW_PATH void announce_losses() noexcept;
    void refresh_monitor() noexcept;
    void check_outage(Time now) noexcept;
    void report_silence(const Path& path, const char* why) noexcept;
    XPRTRDMA_SLOW_PATH void report_recovery(const Call& answered) noexcept;

    // transport_shortage.cpp: calls that cannot be lent memory.
    XPRTRDMA_SLOW_PATH mr::Failure send_after_failure(Path& path, mr::Failure failure) noexcept;
    XPRTRDMA_SLOW_PATH bool wait_for_memory(const mr::Domain& domain,
                                            const mr::Failure& failure) noexcept;

    // transport_recovery.cpp: connections that end, and tries that come to nothing.
    XPRTRDMA_SLOW_PATH void on_broken(Path& path) noexcept;
    void disconnect(Path& path, const Disconnect& cause, const Call* timed_out = nullptr) noexcept;
    XPRTRDMA_SLOW_PATH void disconnect_by_choice(Path& path, const char* why) noexcept;
    void retry_or_fail(Call& call, const Path& path, bool timed_out, bool blamed) noexcept;
    static void set_handed_back(Call& call, const Path& path) noexcept;
    XPRTRDMA_SLOW_PATH bool retry_with_other_segments(Call& call) noexcept;
    void note_lost(Call& call, const Path& path) const noexcept;

    // transport_suspects.cpp: calls that keep losing their connections.
    static bool is_to_blame(const Call& call, bool oldest) noexcept;
    void rest_after_break(Call& call, const Path& path, bool answered) noexcept;
    void end_rest_if_due(Time now) noexcept;
    XPRTRDMA_SLOW_PATH void end_rest_at(Time when) noexcept;

    // transport_timeouts.cpp: calls whose time is up.
    XPRTRDMA_SLOW_PATH void on_timer() noexcept;
    void check_calls_in_flight(Path& path, Time now) noexcept;
    void check_waiting_calls(Time now) noexcept;
    void time_out_sent(Path& path, Call& call) noexcept;
    XPRTRDMA_SLOW_PATH void time_out_waiting(Call& call, const char* detail) noexcept;
    void set_timed_out(Call& call, const char* detail) const noexcept;

    Timer& timer_;
    Wakeup& wakeup_;
    Upper& upper_;
    Monitor* const monitor_;
    Common common_;
    RetryPolicy policy_;
    FaultLog log_;
    /// Empty if the Monitor provides that room.
    std::vector<Counters> room_for_counters_;
    /// What no single connection accounts for. The paths' counters follow it.
    Counters& counters_;
    mr::TransportMemory memory_;
    MemoryWait memory_wait_{memory_, common_.settings};
    CallQueue calls_;
    /// For the call that is being completed, unless it is staged.
    ReplyCopy reply_copy_;
    /// Last, because its connections use all of the above.
    Paths paths_;

    bool processing_ = false;
    /// Whether the server has been reported as not responding, and has not replied since.
    bool server_silent_ = false;
    /// Whether submit() has held a call back.
    bool unposted_ = false;
    Time last_send_;
    /// How many connections have broken under suspects since one was answered.
    std::size_t suspect_breaks_ = 0;
    /// When the first resting call has its turn, and when the log may next be told of a suspect.
    Time rest_ends_;
    Time next_suspect_warning_;
};

}  // namespace xprtrdma::xprt
