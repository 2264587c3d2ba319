#pragma once

// What libtirpc expects alike of a CLIENT and of an SVCXPRT.

#include <rpc/rpc.h>

#include "base/address.hpp"

namespace xprtrdma::rpc::tirpc {

/// xdr_void, with the type of an xdrproc_t.
inline bool_t no_data(XDR* /*stream*/, ...) {
    return TRUE;
}

inline bool_t free_decoded(xdrproc_t routine, void* object) {
    XDR stream{};
    stream.x_op = XDR_FREE;
    return routine(&stream, object);
}

/// The timeouts that libtirpc's own clients take.
inline bool valid(const timeval& time) {
    constexpr long longest = 100'000'000;
    return time.tv_sec >= 0 && time.tv_sec <= longest && time.tv_usec >= 0 &&
           time.tv_usec <= 1'000'000;
}

/// RFC 8166 §9.
inline const char* netid_of(const Address& address) {
    return address.family() == AF_INET6 ? "rdma6" : "rdma";
}

}  // namespace xprtrdma::rpc::tirpc
