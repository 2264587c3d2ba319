#pragma once

#include <deque>
#include <memory_resource>
#include <mutex>
#include <unordered_map>

#include "rpc/libnfs/exchange.hpp"
#include "rpc/libnfs/waker.hpp"

namespace xprtrdma::libnfs {

/// What libnfs takes for a connected socket: records in and out, carried by a transport.
///
/// Only libnfs retries. When a connection is lost under a call, libnfs reads an end of file,
/// reconnects, and sends again whatever it still wants. The transport and the table of calls
/// outlive that, so a call that is still on its way is recognised by its XID and not sent twice.
///
/// Any thread may call any member, and none of them calls libnfs.
class Channel : Immovable {
public:
    /// Throws Error for bad options.
    explicit Channel(const char* options);
    ~Channel() { shut(); }

    [[nodiscard]] const rpc::Options& options() const noexcept { return options_; }
    /// Whether it was opened by another process, in which case nothing else may be called.
    [[nodiscard]] bool inherited() const noexcept { return birthplace_ && !birthplace_->here(); }
    /// Makes the exception being handled this thread's last error, and logs it.
    void report() const noexcept;

    /// Connects, unless it has a transport to this server. Returns the descriptor for libnfs to
    /// poll. Throws Error.
    int open(const std::string& server);
    /// Null unless it is open.
    [[nodiscard]] rpc::Client* client() noexcept;
    /// libnfs has closed its socket, and wants none of its calls.
    void hang_up() noexcept;
    /// Closes the transport for good. Unfinished and later calls fail.
    void shut() noexcept;

    /// Returns how many bytes it took, at least one if there are any. `timeout` is libnfs's, or
    /// not positive. Throws std::bad_alloc.
    std::size_t send(const Scatter& bytes, Duration timeout);
    /// As readv on a socket that does not block.
    ssize_t receive(const Scatter& room) noexcept;

    /// An exchange for a call that libnfs is about to make, or null. It lasts until forget().
    /// Without a callback to wrap, nothing is lent. With one, it is null under krb5i and krb5p.
    Exchange* watch(Hint::Callback* callback, void* context, std::span<const iovec> destination,
                    bool by_pointer) noexcept;
    /// From now on, the call with this XID uses the hint.
    void identify(Exchange& exchange, std::uint32_t xid) noexcept;
    /// Ends the call. When it returns, neither the server nor we can touch what the hint lent.
    void fence(Exchange& exchange) noexcept;
    void forget(Exchange& exchange) noexcept;

private:
    /// Ours, and then the transport's, under which calls complete.
    class Lock {
    public:
        explicit Lock(Channel& channel) : own_(channel.mutex_) {
            if (channel.client_) {
                use_.emplace(*channel.client_);
            }
        }

    private:
        std::lock_guard<std::mutex> own_;
        std::optional<rpc::Client::Use> use_;
    };

    // channel.cpp: the byte stream.
    void close_transport() noexcept;
    std::size_t send_piecemeal(const Scatter& bytes, Duration timeout);
    bool start_replay() noexcept;
    void end_replay() noexcept;

    // channel_calls.cpp: what becomes of a call.
    void accept(const Scatter& message, Duration timeout);
    void repeat(Exchange& exchange, Time now, Duration timeout) noexcept;
    void submit_waiting() noexcept;
    bool submit(Exchange& exchange, Time now) noexcept;
    void withdraw_stale(Time now) noexcept;
    void complete(Exchange& exchange, const xprtrdma_reply& reply) noexcept;
    void conclude(Exchange& exchange, const xprtrdma_reply& reply);
    void lose(Exchange& exchange) noexcept;
    void fail(Exchange& exchange) noexcept;
    void offer(Exchange& exchange) noexcept;
    void park(Exchange& exchange) noexcept;
    void withdraw(Exchange& exchange) noexcept;
    void retire(Exchange& exchange) noexcept;
    Exchange& allocate();
    static void move(Exchange& exchange, List<Exchange>* list) noexcept;

    const rpc::Options options_;
    std::optional<rpc::Birthplace> birthplace_;
    std::mutex mutex_;

    std::deque<Exchange> exchanges_;
    std::pmr::unsynchronized_pool_resource nodes_;
    std::pmr::unordered_map<std::uint32_t, Exchange*> by_xid_{&nodes_};
    List<Exchange> free_;
    /// For room in the transport.
    List<Exchange> waiting_;
    List<Exchange> submitted_;
    /// With a reply for libnfs to read.
    List<Exchange> ready_;
    /// Lost, or with a reply that libnfs would discard, until libnfs sends them again.
    List<Exchange> parked_;
    Exchange* replaying_ = nullptr;
    std::size_t replayed_ = 0;
    /// The start of a record that one write could not hold.
    std::vector<std::byte> unfinished_;
    /// Whether libnfs is due an end of file.
    bool lost_ = false;
    bool shut_ = false;
    /// No unsent call goes stale before this.
    Time first_stale_ = never;
    std::size_t pin_allowance_ = 0;

    GssSession gss_;

    std::string server_;
    std::optional<Bell> bell_;
    rpc::Client::Owner client_;
    std::optional<Waker> waker_;
};

}  // namespace xprtrdma::libnfs
