#pragma once

#include "base/xdrproc.hpp"

namespace rpcbench {

using xprtrdma::as_xdrproc;

/// A procedure's results, with whatever decoding them allocated.
template <typename Results, bool_t (*routine)(XDR*, Results*)>
struct Decoded : Results {
    Decoded() : Results{} {}
    Decoded(const Decoded&) = delete;
    Decoded& operator=(const Decoded&) = delete;
    ~Decoded() { xdr_free(as_xdrproc(routine), static_cast<Results*>(this)); }
};

}  // namespace rpcbench
