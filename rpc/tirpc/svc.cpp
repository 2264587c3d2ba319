// One SVCXPRT for all the clients of a responder. libtirpc calls recv, the dispatch routine and
// stat in turn for as long as stat says XPRT_MOREREQS; that is one round of the responder.

#include <xprtrdma/tirpc.h>

#include <rpc/svc_mt.h>

#include "rpc/api/boundary.hpp"
#include "rpc/binding/binding.hpp"
#include "rpc/server/server.hpp"
#include "rpc/tirpc/conventions.hpp"
#include "rpc/tirpc/reply_encoder.hpp"

namespace xprtrdma::rpc {
namespace {

netbuf as_netbuf(Address& address) {
    return {sizeof(sockaddr_storage), address.size(), const_cast<sockaddr*>(address.get())};
}

class Service : Immovable {
public:
    Service(const Address& address, const Options& options);

    static Service& of(SVCXPRT* handle) { return *static_cast<Service*>(handle->xp_p1); }
    SVCXPRT* handle() { return &handle_; }

    bool receive(rpc_msg& message) noexcept;
    bool get_arguments(xdrproc_t decode, void* arguments);
    bool reply(rpc_msg message);
    xprt_stat status() noexcept;
    bool control(u_int request, void* value) noexcept;

private:
    void set_caller(const Address& client) noexcept;

    Server server_;
    Bindings bindings_;
    bool in_place_;
    Server::Call call_;
    XDR arguments_{};

    SVCXPRT handle_{};
    SVCXPRT_EXT extension_{};
    Address local_;
    Address caller_;
    std::string netid_;
    std::array<char, MAX_AUTH_BYTES> verifier_{};
};

constexpr struct SVCXPRT::xp_ops operations = {
    [](SVCXPRT* handle, rpc_msg* message) -> bool_t {
        return Service::of(handle).receive(*message);
    },
    [](SVCXPRT* handle) { return Service::of(handle).status(); },
    [](SVCXPRT* handle, xdrproc_t decode, void* arguments) -> bool_t {
        return Service::of(handle).get_arguments(decode, arguments);
    },
    [](SVCXPRT* handle, rpc_msg* message) -> bool_t { return Service::of(handle).reply(*message); },
    [](SVCXPRT* /*handle*/, xdrproc_t release, void* arguments) -> bool_t {
        return tirpc::free_decoded(release, arguments);
    },
    [](SVCXPRT* handle) {
        const CancelGuard no_cancel;
        xprt_unregister(handle);
        delete &Service::of(handle);
    },
};

constexpr struct SVCXPRT::xp_ops2 more_operations = {
    [](SVCXPRT* handle, u_int request, void* value) -> bool_t {
        return Service::of(handle).control(request, value);
    },
};

Service::Service(const Address& address, const Options& options)
    : server_(address, options),
      in_place_(options.in_place),
      local_(server_.address()),
      netid_(tirpc::netid_of(address)) {
    handle_.xp_fd = server_.fd();
    handle_.xp_port = local_.port();
    handle_.xp_ops = &operations;
    handle_.xp_ops2 = &more_operations;
    handle_.xp_netid = netid_.data();
    handle_.xp_ltaddr = as_netbuf(local_);
    handle_.xp_verf.oa_base = verifier_.data();
    handle_.xp_p1 = this;
    handle_.xp_p3 = &extension_;
}

bool Service::receive(rpc_msg& message) noexcept {
    if (server_.serving()) {
        server_.drop();
    }
    if ((!server_.in_round() && !server_.begin_round()) || !server_.has_next()) {
        return false;
    }
    const Server::Request request = server_.next();
    call_ = request.call;
    set_caller(request.client);
    xdrmem_create(&arguments_, static_cast<char*>(as_iovec(call_.message).iov_base),
                  static_cast<u_int>(call_.message.size()), XDR_DECODE);
    if (xdr_callmsg(&arguments_, &message) != FALSE) {
        return true;
    }
    // An answer returns the credit of a call that RPC cannot read. A stray reply holds none.
    if (call_.message.size() >= 8 && load32(&call_.message[4]) == REPLY) {
        server_.drop();
    } else {
        server_.refuse();
    }
    return false;
}

void Service::set_caller(const Address& client) noexcept {
    caller_ = client;
    handle_.xp_rtaddr = as_netbuf(caller_);
    handle_.xp_addrlen = static_cast<int>(caller_.size());
    std::memcpy(&handle_.xp_raddr, caller_.get(), sizeof handle_.xp_raddr);
}

bool Service::get_arguments(xdrproc_t decode, void* arguments) {
    return server_.serving() && SVCAUTH_UNWRAP(&extension_.xp_auth, &arguments_, decode,
                                               static_cast<caddr_t>(arguments)) != FALSE;
}

bool Service::reply(rpc_msg message) {
    if (!server_.serving()) {
        return false;
    }
    message.rm_xid = load32(call_.message.data());
    xdrproc_t encode = nullptr;
    caddr_t results = nullptr;
    if (message.rm_reply.rp_stat == MSG_ACCEPTED && message.acpted_rply.ar_stat == SUCCESS) {
        encode = std::exchange(message.acpted_rply.ar_results.proc, tirpc::no_data);
        results = message.acpted_rply.ar_results.where;
    }
    const iovec call = as_iovec(call_.message);
    CallShape shape;
    const bool placeable =
        call_.offers_write_chunk && bindings_.describe(Scatter({&call, 1}), shape);
    tirpc::ReplyEncoder encoder(call_.room);
    if (placeable && in_place_) {
        encoder.leave_item_in_place(shape);
    }
    const bool began = encoder.put_header(message);
    if (began && (encode == nullptr ||
                  SVCAUTH_WRAP(&extension_.xp_auth, encoder.stream(), encode, results) != FALSE)) {
        const Bytes whole = encoder.message();
        const std::optional<Extent> item = placeable ? find_result(shape, whole) : std::nullopt;
        return server_.reply(whole.size(), item, encoder.original_of(item));
    }
    // If the results can be encoded at all, then they did not fit, and the client gets ERR_CHUNK.
    // Otherwise the call stays open, so that the routine can answer with svcerr_systemerr.
    if (!began || xdr_sizeof(encode, results) > 0) {
        server_.refuse();
    }
    return false;
}

xprt_stat Service::status() noexcept {
    if (server_.serving()) {
        server_.drop();
    }
    if (server_.has_next()) {
        return XPRT_MOREREQS;
    }
    if (server_.in_round()) {
        server_.end_round();
    }
    return XPRT_IDLE;
}

bool Service::control(u_int request, void* value) noexcept {
    if (value == nullptr || (request != SVCGET_VERSQUIET && request != SVCSET_VERSQUIET)) {
        return false;
    }
    int& quiet = *static_cast<int*>(value);
    if (request == SVCSET_VERSQUIET) {
        extension_.flags = (extension_.flags & ~SVC_VERSQUIET) | (quiet != 0 ? SVC_VERSQUIET : 0);
    } else {
        quiet = extension_.flags & SVC_VERSQUIET;
    }
    return true;
}

/// Listens on the first address of `name` that allows it.
SVCXPRT* create_service(const char* name, const char* option_text) {
    const Options options = parse_options(option_text);
    refuse_tcp(options, "svc_rdma_create");
    Fault first;
    for (const Address& address : resolve(name, options.rdma_port())) {
        try {
            const CancelGuard no_cancel;
            SVCXPRT* handle = (new Service(address, options))->handle();
            xprt_register(handle);
            return handle;
        } catch (const Error& error) {
            first = first ? first : error.fault();
        }
    }
    throw Error(first);
}

}  // namespace
}  // namespace xprtrdma::rpc

SVCXPRT* svc_rdma_create(const char* address, const char* options) {
    using namespace xprtrdma::rpc;
    SVCXPRT* handle = nullptr;
    const int status = guarded_cancellable(
        [&] { handle = create_service(required(address, "the address"), options); });
    if (status < 0) {
        rpc_createerr.cf_stat = RPC_SYSTEMERROR;
        rpc_createerr.cf_error.re_errno = -status;
    }
    return handle;
}
