#pragma once

#include "rpc/libnfs/abi.hpp"
#include "rpc/libnfs/channel.hpp"
#include "rpc/libnfs/server_addresses.hpp"
#include "rpc/libnfs/tcp_socket.hpp"

struct nfs_context;

namespace xprtrdma::libnfs {

/// One attached context, and the socket that it has at the moment: a real one to portmap or MOUNT,
/// the channel, or a real one for NFS if an option chose that. It lives until libnfs frees the
/// context, so no callback can outlive it and no later context at the same address can inherit it.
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
    /// libnfs has made a new socket with this number. If a context had that, the program has closed
    /// its descriptor, as a child process may do with all that it inherits.
    static void forget_socket(int fd) noexcept;

    /// Puts something else in place of `fd` and returns true, or returns false if the socket is to
    /// be connected to `peer` after all, which it may have changed. Throws Error.
    bool connect(int fd, Address& peer);
    void on_close() noexcept;
    /// Reports the exception being handled, which is about to fail a system call of libnfs's.
    void on_failure() noexcept;
    /// Puts this thread's last error where libnfs 5 looks for the cause of a failed mount.
    void explain_failed_connect() const noexcept;
    [[nodiscard]] bool on_channel() const noexcept { return on_channel_; }
    /// Whether NFS has been left on libnfs's own TCP.
    [[nodiscard]] bool on_tcp() const noexcept { return options_.asks_for_tcp() || fell_back_; }
    /// Whether libnfs's descriptor is no real socket.
    [[nodiscard]] bool replaced() const noexcept { return on_channel_ || tcp_.standing_in(); }
    /// Whether the last connect() was for NFS, and failed.
    [[nodiscard]] bool unconnected() const noexcept { return unconnected_; }

    /// As writev and readv, if on_channel() or on_tcp(). Both throw Error.
    ssize_t send(const Scatter& bytes);
    ssize_t receive(const Scatter& room);
    /// For any other socket. Throws Error rather than let an NFS call onto it.
    void refuse_nfs(const Scatter& bytes);
    /// Throws Error if NFS has been left on TCP, to say why.
    void require_rdma() const;

    [[nodiscard]] Channel& channel() noexcept { return channel_; }

private:
    Attachment(nfs_context* nfs, rpc::Options options);
    void set_ports();
    bool open_channel(int fd);
    void check_first_calls(const Scatter& call);
    void limit_transfers() const;
    void check_process() const;

    nfs_context* nfs_;
    int (*get_timeout_)(nfs_context*);
    rpc::Options options_;
    /// The port by which libnfs's connect() for NFS is recognised; 0 under proto=tcp.
    std::uint16_t nfs_port_ = 0;
    /// Whether exchange_setting() can read this context's settings.
    bool settings_known_ = false;
    Xids xids_;
    /// The calls that libnfs 4 or 5 is yet to write; null in another release.
    PduQueue* outqueue_ = nullptr;
    CallFilter filter_{options_, xids_};
    Channel channel_{options_, filter_};
    TcpSocket tcp_{options_, filter_, loaded_abi() == Abi::async};
    std::optional<AfterFork> after_fork_;
    bool unusable_in_child_ = false;
    int fd_ = -1;
    /// libnfs's autoreconnect, as it was when the socket was first connected.
    int reconnects_ = -1;
    std::atomic<bool> on_channel_ = false;
    bool unconnected_ = false;
    bool was_on_channel_ = false;
    /// Whether an NFS call has been seen to agree with the options.
    bool checked_ = false;
    ServerAddresses server_;
    /// Why RDMA could not be used, if fallback=tcp has taken effect.
    Fault fallback_cause_;
    /// Set after that, for other threads.
    std::atomic<bool> fell_back_ = false;
    /// Why a call was refused. Every later connect fails alike, or libnfs would try for ever.
    Fault refusal_;
};

}  // namespace xprtrdma::libnfs
