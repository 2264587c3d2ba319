#pragma once

#include <map>
#include <mutex>

#include "rpc/libnfs/call_filter.hpp"
#include "rpc/libnfs/timer_thread.hpp"

namespace xprtrdma::libnfs {

/// Watches the records on libnfs's own TCP socket, under proto=tcp or after a fallback, so that the
/// options hold there too. Payloads pass through uncopied, but see the constructor.
///
/// A call that the filter refuses is not sent. A NULL call with its XID goes instead, and libnfs
/// reads a failure in place of that reply. So the socket wakes the program as it always does.
///
/// Under `soft`, a thread breaks the connection when a call is overdue, since nothing else would
/// wake the program. libnfs's next connect then gets a stand-in for one round: libnfs writes its
/// calls to that, reads a failure for each that is overdue, and at the end of file connects again.
/// A failed connect is followed by such a round too, which shows the calls that were made
/// meanwhile.
///
/// Any thread may call any member. All but the constructor and on_close() throw Error.
class TcpSocket : Immovable {
public:
    /// The first two outlive it. `whole_replies` keeps each reply back until all of it has come.
    /// libnfs 4 and 5 need that: after a reconnect they go on filling a record that was cut short,
    /// and a READ then succeeds with the wrong bytes.
    TcpSocket(const rpc::Options& options, CallFilter& filter, bool whole_replies) noexcept
        : options_(options), filter_(filter), whole_replies_(whole_replies) {}
    ~TcpSocket();

    /// libnfs is about to connect `fd`. Returns true if a stand-in has taken its place instead.
    /// `persists` says whether libnfs would go on trying for ever.
    bool connect(int fd, bool persists);
    void on_close() noexcept;
    [[nodiscard]] bool standing_in() const noexcept { return standing_in_; }
    /// In a child, as fork() returns: whether another thread was using it.
    [[nodiscard]] bool in_use() noexcept { return !std::unique_lock(mutex_, std::try_to_lock); }

    /// As writev and readv on a socket that does not block.
    ssize_t send(int fd, const Scatter& bytes);
    ssize_t receive(int fd, const Scatter& room);

private:
    /// A call whose reply has to be looked at, or waited for under `soft`.
    struct Call {
        CallHeader header;
        AdmittedCall admitted;
        /// The errno with which it was refused, or 0.
        int refusal = 0;
        Time deadline = never;
        /// Whether libnfs has written it since it last connected.
        bool wanted = true;
    };

    /// How far the records of one connection have come, in each direction.
    struct Stream {
        /// How much of the present call libnfs has yet to write, and whether that goes nowhere.
        std::size_t unwritten = 0;
        bool discarding = false;
        /// What is left of the NULL call that takes a refused call's place.
        std::vector<std::byte> substitute;

        /// The start of a reply, or all of one, until it is known what libnfs is to read.
        std::vector<std::byte> collected;
        /// Where its last fragment starts, and how many of its last bytes have yet to come.
        std::size_t fragment = 0;
        std::size_t missing = 0;
        /// How many bytes follow `ready_` straight from the socket.
        std::size_t unread = 0;
        /// The present reply, and whether it has another fragment.
        std::uint32_t xid = 0;
        bool continues = false;

        bool answered = false;
        /// In a stand-in's round: whether libnfs has had a turn in which to write.
        bool had_turn = false;
    };

    std::unique_lock<std::mutex> lock();
    bool admit(const Scatter& message);
    ssize_t write(int fd, const Scatter& bytes);
    ssize_t discard(int fd, const Scatter& bytes);
    ssize_t collect(int fd);
    void check_reply(Call& call);
    void give_failure(const CallHeader& header, int code);
    void start_watching();
    Time break_if_overdue() noexcept;

    const rpc::Options& options_;
    CallFilter& filter_;
    const bool whole_replies_;
    ForkGuard fork_guard_;
    std::mutex mutex_;

    Stream stream_;
    /// What libnfs reads next, and how much of that it has read.
    std::vector<std::byte> ready_;
    std::size_t delivered_ = 0;
    /// Whether the connection is the parent process's, whose replies a child would take. Reads and
    /// writes then fail, which makes libnfs reconnect.
    bool parents_ = false;
    std::map<std::uint32_t, Call> calls_;
    std::vector<iovec> parts_;
    /// Whether libnfs has connected before, and has not closed its socket since.
    bool reconnects_ = false;
    std::atomic<bool> standing_in_ = false;

    /// Under `soft`: the connection that the thread may break, or -1, and by when it must be made.
    int watched_ = -1;
    Time connect_deadline_ = never;
    std::unique_ptr<TimerThread> thread_;
};

}  // namespace xprtrdma::libnfs
