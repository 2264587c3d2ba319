#include "rpc/libnfs/attachment.hpp"

#include <malloc.h>

#include "rpc/binding/nfs/nfs.hpp"
#include "rpc/client/expectation.hpp"
#include "rpc/client/tcp_choice.hpp"
#include "rpc/libnfs/abi.hpp"
#include "rpc/libnfs/hooks.hpp"
#include "rpc/libnfs/index.hpp"
#include "rpc/libnfs/loaded.hpp"

namespace xprtrdma::libnfs {
namespace {

constinit Index<Attachment> by_context;
constinit Index<Attachment> by_socket;

/// An upper bound on the size of an rpc_context, whose layout is private: the smallest block that
/// the allocator has given for one. of_peer() uses it to find the context that holds an address.
std::atomic<std::size_t> context_size = SIZE_MAX;

void note_size(rpc_context* rpc) noexcept {
    const std::size_t size = malloc_usable_size(rpc);
    std::size_t least = context_size;
    while (size < least && !context_size.compare_exchange_weak(least, size)) {
    }
}

std::uint64_t key_of(int fd) noexcept {
    return static_cast<std::uint64_t>(fd);
}

}  // namespace

Attachment::Attachment(nfs_context* nfs, rpc::Options options)
    : nfs_(nfs),
      get_timeout_(Loaded::get().need<int(nfs_context*)>("nfs_get_timeout")),
      options_(std::move(options)),
      xids_(next_xid_of(Loaded::get().context_of(nfs))) {
    // With proto=rdma in its URL, libnfs 8.1 would use a transport of its own, and no socket.
    if (Loaded::get().find<void()>("nfs_set_transport") != nullptr) {
        Loaded::get().apply_query(nfs, "proto=tcp");
    }
    set_ports();
    // Every lost call is handed back, whatever its program, and libnfs decides whether to resend
    // it.
    options_.resend = true;
    if (loaded_abi() == Abi::async && xids_.next() != nullptr) {
        outqueue_ = &outqueue_of(xids_.next());
    }
    if (!options_.may_cache) {
        Loaded::get().need<void(nfs_context*, int)>("nfs_set_dircache")(nfs, 0);
    }
    after_fork_.emplace([this] {
        const bool idle = channel_.after_fork() && !tcp_.in_use();
        unusable_in_child_ = !xids_.after_fork() || !idle || unusable_in_child_;
    });
}

/// Tells libnfs where to connect, and notes the URL's port in the options.
void Attachment::set_ports() {
    const Loaded& libnfs = Loaded::get();
    if (options_.mount_port != 0) {
        libnfs.set(nfs_, "mountport", options_.mount_port);
    }
    if (options_.asks_for_tcp()) {
        if (options_.tcp_port() != 0) {
            libnfs.set(nfs_, "nfsport", options_.tcp_port());
        }
        settings_known_ = loaded_abi() != Abi::unknown;
        return;
    }
    // libnfs then asks portmap for no NFS port, and the port tells its NFS connection from others.
    // The URL's port will not do for that, since MOUNT may have it too.
    nfs_port_ = options_.port != 0 ? options_.port : rpc::nfs_rdma_port;
    const std::optional<int> url_port = exchange_setting(nfs_, "nfsport", nfs_port_);
    settings_known_ = url_port.has_value();
    if (!url_port && options_.port == 0 && options_.url_port == 0) {
        throw Error(ENOTSUP,
                    "cannot attach: %s is a release whose settings cannot be read, so a port in "
                    "the URL would be lost; give the port for RDMA as port=, which is usually %u",
                    libnfs.image().dlpi_name, rpc::nfs_rdma_port);
    }
    if (!url_port) {
        Log(options_.transport.log)
            .say(Level::warning, "ignoring any port or autoreconnect in the URL: %s hides them",
                 libnfs.image().dlpi_name);
    } else if (options_.url_port == 0 && *url_port != nfs_port_) {
        options_.url_port = static_cast<std::uint16_t>(*url_port);
    }
}

void Attachment::create(nfs_context* nfs, const char* options) {
    const Loaded& libnfs = Loaded::get();
    rpc_context* const rpc = libnfs.context_of(nfs);
    if (of(rpc) != nullptr) {
        throw Error(EALREADY, "cannot attach a context twice");
    }
    if (libnfs.need<int(nfs_context*)>("nfs_get_fd")(nfs) >= 0) {
        throw Error(EISCONN, "cannot attach a context that has connected; attach before the mount");
    }
    std::unique_ptr<Attachment> attachment(new Attachment(nfs, rpc::parse_options(options)));
    note_size(rpc);
    by_context.insert(address_of(rpc), *attachment);
    std::ignore = attachment.release();
}

void Attachment::on_free(const void* memory) noexcept {
    Attachment* const attachment = by_context.take(address_of(memory));
    if (attachment == nullptr) {
        return;
    }
    const CancelGuard no_cancel;
    attachment->on_close();
    attachment->after_fork_.reset();
    if (!attachment->channel_.inherited() && !attachment->unusable_in_child_) {
        delete attachment;
    }
}

Attachment* Attachment::of(const rpc_context* rpc) noexcept {
    return by_context.find(address_of(rpc));
}

Attachment* Attachment::of_socket(int fd) noexcept {
    return by_socket.find(key_of(fd));
}

Attachment* Attachment::of_peer(const sockaddr* peer) noexcept {
    return by_context.find_below(address_of(peer), context_size);
}

void Attachment::forget_socket(int fd) noexcept {
    if (Attachment* const stale = by_socket.take(key_of(fd))) {
        stale->channel_.leave_socket();
        stale->fd_ = -1;
    }
}

bool Attachment::connect(int fd, Address& peer) {
    channel_.leave_socket();
    // A reconnect keeps the descriptor's number, without closing it.
    if (fd != fd_) {
        by_socket.take(key_of(std::exchange(fd_, -1)));
        forget_socket(fd);
        by_socket.insert(key_of(fd), *this);
        fd_ = fd;
        if (settings_known_) {
            reconnects_ = exchange_setting(nfs_, "autoreconnect", -1).value_or(-1);
            Loaded::get().set(nfs_, "autoreconnect", reconnects_);
        }
    }
    if (refusal_) {
        throw Error(refusal_);
    }
    check_process();
    if (outqueue_ != nullptr) {
        restore_queue_order(*outqueue_, *xids_.next());
    }
    server_.note_connect(peer);
    const bool for_nfs = peer.port() == nfs_port_;
    unconnected_ = for_nfs;
    const bool opened = for_nfs && !fell_back_ && open_channel(fd);
    unconnected_ = false;
    on_channel_ = opened;
    if (opened) {
        return true;
    }
    if (for_nfs) {
        peer.set_port(options_.tcp_port() != 0 ? options_.tcp_port() : rpc::nfs_tcp_port);
    }
    peer = for_nfs || options_.mount_address.empty() ? server_.for_tcp(fd, peer, options_)
                                                     : server_.for_mount(peer, options_);
    return on_tcp() && tcp_.connect(fd, reconnects_ < 0);
}

/// False if it has fallen back to TCP instead. Only the first connection can.
bool Attachment::open_channel(int fd) {
    if (const std::string interface = bound_interface(fd);
        !interface.empty() && options_.source_addresses.empty()) {
        options_.source_addresses = {interface};
    }
    try {
        channel_.open(server_, fd, reconnects_);
    } catch (const Error& error) {
        if (was_on_channel_) {
            throw;
        }
        if (!rpc::may_fall_back(options_, error.fault())) {
            throw rpc::without_fallback(error.fault());
        }
        fallback_cause_ = error.fault();
        fell_back_ = true;
        rpc::note_tcp(options_, server_.host(), fallback_cause_);
        return false;
    }
    was_on_channel_ = true;
    return true;
}

/// A call that Kerberos has signed or encrypted whole cannot be divided, so libnfs has to keep to
/// the transport's limits itself. The releases that have Kerberos can be told them.
void Attachment::limit_transfers() const {
    if (loaded_abi() != Abi::task) {
        return;
    }
    const rpc::nfs::Limits limits = options_.nfs_limits();
    for (const auto& [getter, setter, limit] :
         {std::tuple{"nfs_get_readmax", "nfs_set_readmax", limits.read},
          std::tuple{"nfs_get_writemax", "nfs_set_writemax", limits.write}}) {
        const auto get = Loaded::get().find<std::size_t(nfs_context*)>(getter);
        const auto set = Loaded::get().find<void(nfs_context*, std::size_t)>(setter);
        if (get != nullptr && set != nullptr && get(nfs_) > limit) {
            set(nfs_, limit);
        }
    }
}

void Attachment::on_close() noexcept {
    by_socket.take(key_of(std::exchange(fd_, -1)));
    if (on_channel_.exchange(false)) {
        channel_.hang_up();
    } else if (!unusable_in_child_) {
        tcp_.on_close();
    }
}

void Attachment::on_failure() noexcept {
    report_failure(options_);
    // Unless a version is set, libnfs 6 follows a failed NFSv3 mount with an NFSv4 one. That would
    // fail for the same reason, and 6.0.2 would then free the root file handle twice.
    const auto get = Loaded::get().find<int(nfs_context*)>("nfs_get_version");
    const auto set = Loaded::get().find<int(nfs_context*, int)>("nfs_set_version");
    if (get != nullptr && set != nullptr && get(nfs_) == 3) {
        set(nfs_, 3);
    }
}

void Attachment::explain_failed_connect() const noexcept {
    const auto set_error =
        Loaded::get().find<void(nfs_context*, const char*, ...)>("nfs_set_error");
    if (loaded_abi() == Abi::async && set_error != nullptr) {
        set_error(nfs_, "%s", rpc::last_error().text());
    }
}

ssize_t Attachment::send(const Scatter& bytes) {
    check_process();
    if (!checked_) {
        check_first_calls(call_in(bytes));
    }
    if (!on_channel_) {
        return tcp_.send(fd_, bytes);
    }
    const std::chrono::milliseconds timeout(get_timeout_(nfs_));
    // libnfs 4 and 5 write one call at a time, from the head of their queue, until that is empty.
    const bool more =
        outqueue_ != nullptr && outqueue_->head != nullptr && outqueue_->head->next != nullptr;
    return static_cast<ssize_t>(channel_.send(bytes, timeout, more));
}

ssize_t Attachment::receive(const Scatter& room) {
    check_process();
    if (on_channel_) {
        return channel_.receive(room);
    }
    try {
        return tcp_.receive(fd_, room);
    } catch (const Error& error) {
        // The server would answer in the same way after a reconnect.
        refusal_ = error.fault().code() == EPROTO ? error.fault() : refusal_;
        throw;
    }
}

// Only the first write on a socket is sure to begin with a call's header. That is enough: if it is
// an NFS call it is refused, and so is every later connect.
void Attachment::refuse_nfs(const Scatter& bytes) {
    if (CallHeader(call_in(bytes)).program == rpc::nfs::program) {
        refusal_.set(EPROTONOSUPPORT,
                     "refusing NFS over TCP on an attached context: its NFS port was changed after "
                     "xprtrdma_nfs_attach; parse the URL first, and give the RDMA port as port=");
        throw Error(refusal_);
    }
}

/// A mount's first calls are short and go one at a time, so each write then is one whole call.
void Attachment::check_first_calls(const Scatter& call) {
    try {
        checked_ = rpc::check_call(options_.expected, call);
    } catch (const Error& error) {
        refusal_ = error.fault();
        throw;
    }
    if (checked_ && options_.asks_for_tcp()) {
        rpc::note_tcp(options_, server_.host(), {});
    }
    if (!checked_) {
        return;
    }
    const CallHeader header(call);
    if (on_channel_ && !header.plain()) {
        limit_transfers();
    }
    // libnfs 4 and 5 apply autoreconnect only to NFSv3, and would fail every call at the first
    // loss.
    if (header.version == 4 && loaded_abi() == Abi::async) {
        const Loaded& libnfs = Loaded::get();
        libnfs.need<void(rpc_context*, int)>("rpc_set_autoreconnect")(libnfs.context_of(nfs_),
                                                                      reconnects_);
    }
}

void Attachment::require_rdma() const {
    if (on_tcp()) {
        throw Error(rpc::tcp_explanation(fallback_cause_));
    }
}

void Attachment::check_process() const {
    if (unusable_in_child_) {
        throw Error(EPERM,
                    "another thread was using this context during fork, or this libnfs cannot "
                    "renumber its calls in a child; mount anew");
    }
}

}  // namespace xprtrdma::libnfs
