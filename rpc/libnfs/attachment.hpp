#pragma once

#include "base/address.hpp"
#include "rpc/libnfs/channel.hpp"

struct nfs_context;

namespace xprtrdma::libnfs {

/// One attached context, and the socket that it has at the moment: a real one to portmap or MOUNT,
/// or the channel. It lives until libnfs frees the context, so no callback can outlive it and no
/// later context at the same address can inherit it.
class Attachment : Immovable {
public:
    /// Throws Error.
    static void create(nfs_context* nfs, const char* options);
    /// libnfs is about to free `memory`, which may be an attached context.
    static void on_free(const void* memory) noexcept;

    // Each gives null for a context that is not attached.
    static Attachment* of(const rpc_context* rpc) noexcept;
    static Attachment* of_socket(int fd) noexcept;
    /// libnfs passes connect() an address that it keeps inside the context. Asking each context
    /// for its descriptor instead would race with the threads that own the others.
    static Attachment* of_peer(const sockaddr* peer) noexcept;

    /// Puts the channel in place of `fd` and returns true, or returns false if the socket is to be
    /// connected to `peer` after all, whose port may have changed. Throws Error.
    bool connect(int fd, Address& peer);
    void on_close() noexcept;
    /// Reports the exception being handled, which is about to fail a system call of libnfs's.
    void on_failure() noexcept;
    /// Puts this thread's last error where libnfs 5 looks for the cause of a failed mount.
    void explain_failed_connect() const noexcept;
    [[nodiscard]] bool on_channel() const noexcept { return on_channel_; }
    /// Whether the last connect() was for NFS, and failed.
    [[nodiscard]] bool unconnected() const noexcept { return unconnected_; }

    /// Both throw Error.
    std::size_t send(const Scatter& bytes);
    ssize_t receive(const Scatter& room);
    /// Throws Error rather than let an NFS call onto a real socket that no option has chosen.
    void check_tcp(const Scatter& bytes);
    /// Throws Error if NFS has been left on TCP, to say why.
    void require_rdma() const;

    [[nodiscard]] Channel& channel() noexcept { return channel_; }

private:
    Attachment(nfs_context* nfs, rpc::Options options);
    [[nodiscard]] bool on_tcp() const noexcept {
        return channel_.options().asks_for_tcp() || fell_back_;
    }
    bool open_channel(int fd);
    void check_expected(const Scatter& bytes);
    void limit_transfers() const;
    void check_process() const;

    nfs_context* nfs_;
    int (*get_timeout_)(nfs_context*);
    Channel channel_;
    std::optional<AfterFork> after_fork_;
    int fd_ = -1;
    std::atomic<bool> on_channel_ = false;
    bool unconnected_ = false;
    bool was_on_channel_ = false;
    /// Whether an NFS call has been seen to agree with the options.
    bool checked_ = false;
    /// The host that libnfs last connected to.
    std::string host_;
    /// Why RDMA could not be used, if fallback=tcp has taken effect.
    Fault fallback_cause_;
    /// Set after that, for other threads.
    std::atomic<bool> fell_back_ = false;
    /// Why a call was refused. Every later connect fails alike, or libnfs would try for ever.
    Fault refusal_;
};

}  // namespace xprtrdma::libnfs
