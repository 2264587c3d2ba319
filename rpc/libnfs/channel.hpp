#pragma once

#include <list>
#include <mutex>

#include "rpc/libnfs/notifier.hpp"
#include "rpc/libnfs/pdu_table.hpp"
#include "rpc/libnfs/server_addresses.hpp"

namespace xprtrdma::libnfs {

/// Stands in for libnfs's connected socket. It passes the records that libnfs writes to a
/// transport, and lets libnfs read the replies as records.
///
/// Only libnfs retries. When a connection is lost under a call, libnfs reads an end of file,
/// reconnects, and sends again whatever it still wants. The transport and the table of calls
/// outlive that, so a call that is still on its way is recognised by its XID and not sent twice.
/// pdu_state.hpp lists the states of a call.
///
/// Any thread may call any member, and none of them calls libnfs. Only open() is a cancellation
/// point.
class Channel : Immovable {
public:
    /// Both outlive it.
    Channel(const rpc::Options& options, CallFilter& filter) : options_(options), filter_(filter) {}
    ~Channel() { shut(); }

    /// Call it in a child, as fork() returns. The child's first use makes a connection of its own.
    /// Returns false if another thread was using it. Only hang_up() and shut() work then.
    bool after_fork() noexcept;
    /// Whether this is a child process that has not yet used it.
    [[nodiscard]] bool inherited() const noexcept { return fork_guard_.inherited(); }
    /// Whether after_fork() has returned false.
    [[nodiscard]] bool torn() const noexcept { return torn_; }

    /// Connects, unless it has a transport to these addresses. Puts a descriptor for libnfs to
    /// poll in place of `socket`. `reconnects` is libnfs's autoreconnect. Throws Error.
    void open(const ServerAddresses& server, int socket, int reconnects);
    /// Null unless it is open.
    [[nodiscard]] rpc::Client* client() const noexcept { return open_client_; }
    /// libnfs has put another socket in the place of ours, and is about to connect that.
    void leave_socket() noexcept;
    /// libnfs has closed its socket, and wants none of its calls.
    void hang_up() noexcept;
    /// Closes the transport for good. Unfinished and later calls fail.
    void shut() noexcept;

    /// Returns how many bytes it took, at least one if there are any. `timeout` is libnfs's, or
    /// not positive. `more` says that libnfs will write another call at once. Throws
    /// std::bad_alloc.
    std::size_t send(const Scatter& bytes, Duration timeout, bool more);
    /// As readv on a socket that does not block.
    ssize_t receive(const Scatter& room) noexcept;

    /// Makes a Pdu for a call that libnfs is about to start, which lasts until forget(). Memory is
    /// lent only if there is a callback to wrap. Returns null if memory has run out, or if there is
    /// a callback and Kerberos signs or encrypts payloads.
    Pdu* watch(Hint::Callback* callback, void* context, std::span<const iovec> destination,
               Hint::Delivery delivery) noexcept;
    /// From now on, the call with this XID uses the hint.
    void identify(Pdu& pdu, std::uint32_t xid) noexcept;
    /// Ends the call. When it returns, neither the server nor we can touch what the hint lent.
    void fence(Pdu& pdu) noexcept;
    /// Passes the fence for every call that lends libnfs's memory. They count as lost, so libnfs
    /// sends them again if it is ever run again.
    void recall_loans() noexcept;
    /// libnfs is freeing the call. This passes the fence too.
    void forget(Pdu& pdu) noexcept;

private:
    /// Takes the channel's mutex. Whatever uses the client takes the client's lock after that, so
    /// calls complete only while both are held.
    [[nodiscard]] std::unique_lock<std::mutex> lock() noexcept {
        std::unique_lock held(mutex_);
        if (inherited()) {
            renew();
        }
        return held;
    }

    // channel.cpp: the byte stream.
    void close_transport() noexcept;
    XPRTRDMA_SLOW_PATH std::size_t send_piecemeal(const Scatter& bytes, Duration timeout);
    ssize_t report_no_reply() noexcept;
    /// Not inlined, or receive() would hold a copy of the whole event loop.
    [[gnu::noinline]] void run_transport() noexcept;
    void finish_reading(bool more) noexcept;
    [[nodiscard]] std::uint64_t failures() const;
    void check_reconnects();
    bool start_replay() noexcept;
    void end_replay() noexcept;
    void deliver_end_of_file() noexcept;

    // channel_calls.cpp: from libnfs's write until the reply is ready.
    [[nodiscard]] rpc::History first_history() const noexcept;
    void accept(const Scatter& message, Duration timeout);
    XPRTRDMA_SLOW_PATH void accept_again(Pdu& pdu, Time now, Duration timeout) noexcept;
    void submit_queued() noexcept;
    [[nodiscard]] bool must_wait(const Pdu& pdu) const noexcept;
    bool submit(Pdu& pdu) noexcept;
    void withdraw_stale() noexcept;
    void complete(Pdu& pdu, const xprtrdma_reply& reply) noexcept;
    void conclude(Pdu& pdu, const xprtrdma_reply& reply);
    XPRTRDMA_SLOW_PATH void lose(Pdu& pdu) noexcept;
    XPRTRDMA_SLOW_PATH void recall(Pdu& pdu) noexcept;
    XPRTRDMA_SLOW_PATH void fail(Pdu& pdu) noexcept;

    // channel_states.cpp: the lists, and the life of a Pdu object.
    void apply(Pdu& pdu, PduEvent event) noexcept;
    [[nodiscard]] List<Pdu>* list_for(PduState state) noexcept;
    XPRTRDMA_SLOW_PATH void add_pdu();
    Pdu& allocate();
    void withdraw(Pdu& pdu) noexcept;
    XPRTRDMA_SLOW_PATH void cancel(std::uint32_t xid) noexcept;
    void retire(Pdu& pdu) noexcept;

    // channel_fork.cpp
    XPRTRDMA_SLOW_PATH void renew() noexcept;
    void restart_in_child() noexcept;

    const rpc::Options& options_;
    CallFilter& filter_;
    ForkGuard fork_guard_;
    bool torn_ = false;
    std::mutex mutex_;

    ReadBuffers buffers_;
    GssSession gss_;
    std::list<Pdu> pdus_;
    PduTable by_xid_;
    // The calls in each state, oldest first. Only apply() moves a call between them.
    List<Pdu> free_;
    List<Pdu> queued_;
    /// Submitted or orphaned.
    List<Pdu> in_transport_;
    /// Lost or held.
    List<Pdu> parked_;
    List<Pdu> ready_;

    /// The call whose reply libnfs is reading, and how many bytes it has read.
    Pdu* replaying_ = nullptr;
    std::size_t replayed_ = 0;
    /// How many bytes have been copied to libnfs since the client was last told.
    std::size_t copied_ = 0;
    /// The start of a record that one write could not hold.
    std::vector<std::byte> unfinished_;
    /// A call has been lost, so libnfs will read an end of file once it has read every reply.
    bool end_of_file_due_ = false;
    bool shut_ = false;
    /// How many attempts to reconnect may fail, or negative for any number. With 0, it is losses
    /// that count. Those before `earlier_failures_` do not.
    int reconnects_ = -1;
    std::uint64_t earlier_failures_ = 0;
    /// Then libnfs reads only ends of file, and its next connect fails.
    bool out_of_reconnects_ = false;
    /// The earliest stale_at of the calls that the transport has not sent yet, or an earlier time.
    Time first_stale_ = never;

    std::set<std::string> addresses_;
    /// None until it is first opened.
    std::optional<Notifier> notifier_;
    rpc::Client::Owner client_;
    /// The same, for those who cannot take the mutex, as a callback of the transport cannot.
    std::atomic<rpc::Client*> open_client_ = nullptr;
};

}  // namespace xprtrdma::libnfs
