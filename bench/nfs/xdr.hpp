#pragma once

#include <rpc/rpc.h>

namespace rpcbench {

/// libtirpc calls every XDR routine through a variadic type.
template <typename... Parameters>
xdrproc_t as_xdrproc(bool_t (*routine)(Parameters...)) {
    return reinterpret_cast<xdrproc_t>(reinterpret_cast<void (*)()>(routine));
}

/// A procedure's results, with whatever decoding them allocated.
template <typename Results, bool_t (*routine)(XDR*, Results*)>
struct Decoded : Results {
    Decoded() : Results{} {}
    Decoded(const Decoded&) = delete;
    Decoded& operator=(const Decoded&) = delete;
    ~Decoded() { xdr_free(as_xdrproc(routine), static_cast<Results*>(this)); }
};

}  // namespace rpcbench
