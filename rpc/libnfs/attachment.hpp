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

    /// Puts the channel in place of `fd` and returns true, or returns false if the connection is
    /// not for NFS. Throws Error.
    bool connect(int fd, const Address& peer);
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
    /// Throws Error rather than let an NFS call onto a real socket.
    void check_tcp(const Scatter& bytes);

    [[nodiscard]] Channel& channel() noexcept { return channel_; }

private:
    Attachment(nfs_context* nfs, const char* options);
    void limit_transfers() const;
    void check_process() const;
    [[noreturn]] static void refuse_tcp();

    nfs_context* nfs_;
    int (*get_timeout_)(nfs_context*);
    Channel channel_;
    std::optional<AfterFork> after_fork_;
    int fd_ = -1;
    std::atomic<bool> on_channel_ = false;
    bool refused_tcp_ = false;
    bool unconnected_ = false;
};

}  // namespace xprtrdma::libnfs
