#pragma once

#include <deque>

#include "base/wakeup.hpp"
#include "xprt/responder/connection.hpp"

namespace xprtrdma::xprt {

/// The server's side of RPC-over-RDMA: whole calls come out and whole replies go in. It has no
/// thread and never blocks. Whenever the Poller of its provider, timer and wakeup is readable, the
/// owner polls that and runs one round:
///
///     begin_round();
///     while (has_next()) { next(); reply(), refuse() or drop(); }
///     end_round();
class Responder : Immovable {
public:
    struct Request {
        /// Valid until the call is ended.
        responder::Call call;
        const Address& client;
    };

    /// The timer and the wakeup outlive it.
    Responder(std::unique_ptr<Listener> listener, Timer& timer, Wakeup& wakeup,
              const Settings& settings) noexcept;

    [[nodiscard]] Listener& listener() noexcept { return *listener_; }
    [[nodiscard]] Address address() const noexcept { return listener_->address(); }
    [[nodiscard]] Counters counters() const noexcept;

    void begin_round() noexcept;
    /// False also once the round has had its share of the thread.
    [[nodiscard]] bool has_next() const noexcept;
    /// Clients take turns, a call each.
    Request next() noexcept;
    /// Posts the round's replies. If work is left, it requests a wakeup.
    void end_round() noexcept;

    /// Whether the call from next() has yet to be ended by one of the three functions below.
    [[nodiscard]] bool serving() const noexcept { return serving_ != nullptr; }
    /// The reply is the first `length` bytes of the call's room, and `item` may travel in a Write
    /// chunk. False if the call's chunks cannot carry it, and ERR_CHUNK went instead.
    /// If the call offers a Write chunk, the item's bytes may be at `original` instead of in the
    /// room. The reply is then posted before this returns.
    bool reply(std::size_t length, std::optional<Extent> item,
               const std::byte* original = nullptr) noexcept;
    /// Answers ERR_CHUNK.
    void refuse() noexcept;
    /// Answers nothing.
    void drop() noexcept;

    // For an owner that cannot leave its replies until end_round(). No call is being served. While
    // post_answer() or drain() is false, it waits on the Poller, calls catch_up() and asks again.

    /// Posts the answer to the latest call. False while it needs the owner in order to leave.
    bool post_answer() noexcept;
    /// Makes post_answer() true for that call's client, until the client has caught up.
    void stop_waiting_for_answer() noexcept;
    /// True once every answer so far has left, so that closing the connections loses none.
    bool drain() noexcept;
    /// Does the work of a round, but serves no call. Only an end_round() or destruction may be
    /// last.
    void catch_up() noexcept;

private:
    using Connection = responder::Connection;

    /// A client beyond maxconn. It can be told so only once its request has arrived.
    struct Refused {
        std::unique_ptr<QueuePair> queue_pair;
        Time deadline;
    };

    void take_events() noexcept;
    bool flush() noexcept;
    void accept_clients(std::unique_ptr<QueuePair> first) noexcept;
    void turn_away(std::unique_ptr<QueuePair> queue_pair);
    XPRTRDMA_SLOW_PATH void reject_refused(Time now) noexcept;
    void report_listener() noexcept;
    bool make_room() noexcept;
    void reap() noexcept;
    void end_call() noexcept;
    /// Runs `step` on a connection that is not being served, and keeps `ready_` and
    /// `any_broken_` true to it.
    template <typename Step>
    void run(Connection& connection, Step step) noexcept;

    Timer& timer_;
    Wakeup& wakeup_;
    responder::Common common_;
    std::unique_ptr<Listener> listener_;
    /// Oldest first.
    std::vector<std::unique_ptr<Connection>> connections_;
    /// Every connection that is ready, except the one being served.
    List<Connection> ready_;
    Connection* serving_ = nullptr;
    /// The connection of the latest call that was ended, unless it has gone.
    Connection* latest_ = nullptr;
    /// Oldest first.
    std::deque<Refused> refused_;
    bool any_broken_ = false;
    /// Whether the listener was listening when last asked.
    bool listening_ = true;
    std::uint32_t calls_left_ = 0;
    Time round_began_;
};

}  // namespace xprtrdma::xprt
