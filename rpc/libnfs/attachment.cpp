#include "rpc/libnfs/attachment.hpp"

#include <malloc.h>

#include <random>

#include "rpc/binding/nfs/nfs.hpp"
#include "rpc/client/expectation.hpp"
#include "rpc/client/tcp_choice.hpp"
#include "rpc/libnfs/abi.hpp"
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

/// The call in a write that begins with its record mark.
Scatter call_in(const Scatter& bytes) noexcept {
    const std::size_t start = std::min(mark_size, bytes.length());
    return bytes.slice(start, bytes.length() - start);
}

/// Tells libnfs where to connect, and notes the URL's port in the options.
void set_ports(nfs_context* nfs, rpc::Options& options) {
    const Loaded& libnfs = Loaded::get();
    if (options.mount_port != 0) {
        libnfs.set_port(nfs, "mountport", options.mount_port);
    }
    if (!options.asks_for_tcp()) {
        // libnfs then asks portmap for no NFS port, and the port tells its NFS connection from
        // others.
        const std::uint16_t url_port = replace_nfs_port(nfs, options.rdma_port());
        options.url_port = options.url_port != 0 ? options.url_port : url_port;
    } else if (options.tcp_port() != 0) {
        libnfs.set_port(nfs, "nfsport", options.tcp_port());
    }
}

}  // namespace

Attachment::Attachment(nfs_context* nfs, rpc::Options options)
    : nfs_(nfs),
      get_timeout_(Loaded::get().need<int(nfs_context*)>("nfs_get_timeout")),
      channel_(std::move(options)) {
    rpc_context* const rpc = Loaded::get().context_of(nfs);
    const auto set_next_xid =
        Loaded::get().find<void(rpc_context*, std::uint32_t)>("rpc_set_next_xid");
    after_fork_.emplace([this, rpc, set_next_xid] {
        channel_.after_fork();
        // A server would take the child's calls for resends of the parent's, with the same XIDs.
        if (set_next_xid != nullptr && !channel_.torn()) {
            set_next_xid(rpc, std::random_device()());
        }
    });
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
    rpc::Options parsed = rpc::parse_options(options);
    set_ports(nfs, parsed);
    std::unique_ptr<Attachment> attachment(new Attachment(nfs, std::move(parsed)));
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
    if (!attachment->channel_.inherited()) {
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

bool Attachment::connect(int fd, Address& peer) {
    channel_.leave_socket();
    // A reconnect keeps the descriptor's number, without closing it.
    if (fd != fd_) {
        by_socket.take(key_of(std::exchange(fd_, -1)));
        by_socket.insert(key_of(fd), *this);
        fd_ = fd;
    }
    if (refusal_) {
        throw Error(refusal_);
    }
    const rpc::Options& options = channel_.options();
    host_ = peer.host();
    unconnected_ = peer.port() == options.rdma_port() && !options.asks_for_tcp();
    if (!unconnected_) {
        on_channel_ = false;
        return false;
    }
    const bool opened = !fell_back_ && open_channel(fd);
    if (!opened) {
        peer.set_port(options.tcp_port() != 0 ? options.tcp_port() : rpc::nfs_tcp_port);
    }
    unconnected_ = false;
    on_channel_ = opened;
    return opened;
}

/// False if it has fallen back to TCP instead. Only the first connection can.
bool Attachment::open_channel(int fd) {
    check_process();
    try {
        channel_.open(host_, fd);
    } catch (const Error& error) {
        if (was_on_channel_) {
            throw;
        }
        if (!rpc::may_fall_back(channel_.options(), error.fault())) {
            throw rpc::without_fallback(error.fault());
        }
        fallback_cause_ = error.fault();
        fell_back_ = true;
        rpc::note_tcp(channel_.options(), host_, fallback_cause_);
        return false;
    }
    was_on_channel_ = true;
    limit_transfers();
    return true;
}

/// The channel lowers the sizes in FSINFO's reply to maxpayload, but it cannot once Kerberos has
/// signed or encrypted them. The releases that have Kerberos can be told the limit instead.
void Attachment::limit_transfers() const {
    if (loaded_abi() != Abi::task) {
        return;
    }
    const std::size_t max_payload = channel_.options().transport.memory.max_payload;
    for (const auto& [getter, setter] : {std::pair{"nfs_get_readmax", "nfs_set_readmax"},
                                         std::pair{"nfs_get_writemax", "nfs_set_writemax"}}) {
        const auto get = Loaded::get().find<std::size_t(nfs_context*)>(getter);
        const auto set = Loaded::get().find<void(nfs_context*, std::size_t)>(setter);
        if (get != nullptr && set != nullptr && get(nfs_) > max_payload) {
            set(nfs_, max_payload);
        }
    }
}

void Attachment::on_close() noexcept {
    by_socket.take(key_of(std::exchange(fd_, -1)));
    if (on_channel_.exchange(false)) {
        channel_.hang_up();
    }
}

void Attachment::on_failure() noexcept {
    channel_.report();
    // Unless a version is set, libnfs 6 follows a failed NFSv3 mount with an NFSv4 one. That would
    // fail for the same reason, and 6.0.2 would then free the root file handle twice.
    const auto get = Loaded::get().find<int(nfs_context*)>("nfs_get_version");
    const auto set = Loaded::get().find<int(nfs_context*, int)>("nfs_set_version");
    if (get != nullptr && set != nullptr) {
        set(nfs_, get(nfs_));
    }
}

void Attachment::explain_failed_connect() const noexcept {
    const auto set_error =
        Loaded::get().find<void(nfs_context*, const char*, ...)>("nfs_set_error");
    if (loaded_abi() == Abi::async && set_error != nullptr) {
        set_error(nfs_, "%s", rpc::last_error().text());
    }
}

std::size_t Attachment::send(const Scatter& bytes) {
    check_process();
    check_expected(bytes);
    return channel_.send(bytes, std::chrono::milliseconds(get_timeout_(nfs_)));
}

ssize_t Attachment::receive(const Scatter& room) {
    check_process();
    return channel_.receive(room);
}

// Only the first write on a socket is sure to begin with a call's header. That is enough: if it is
// an NFS call it is refused, and so is every later connect.
void Attachment::check_tcp(const Scatter& bytes) {
    if (on_tcp()) {
        check_expected(bytes);
    } else if (CallHeader(call_in(bytes)).program == rpc::nfs::program) {
        refusal_.set(EPROTONOSUPPORT,
                     "refusing NFS over TCP on an attached context: its NFS port was changed after "
                     "xprtrdma_nfs_attach; parse the URL first, and give the RDMA port as port=");
        throw Error(refusal_);
    }
}

/// A mount's first calls are short and go one at a time, so each write then is one whole call.
void Attachment::check_expected(const Scatter& bytes) {
    if (checked_) {
        return;
    }
    const rpc::Options& options = channel_.options();
    try {
        checked_ = rpc::check_call(options.expected, call_in(bytes));
    } catch (const Error& error) {
        refusal_ = error.fault();
        throw;
    }
    if (checked_ && options.asks_for_tcp()) {
        rpc::note_tcp(options, host_, {});
    }
}

void Attachment::require_rdma() const {
    if (on_tcp()) {
        throw Error(rpc::tcp_explanation(fallback_cause_));
    }
}

void Attachment::check_process() const {
    if (channel_.torn()) {
        throw Error(EPERM, "another thread was using this context during fork; mount anew");
    }
}

}  // namespace xprtrdma::libnfs
