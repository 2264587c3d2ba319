#pragma once

#include <rpc/rpc.h>

namespace xprtrdma {

/// libtirpc calls every XDR routine through a variadic type.
template <typename... Parameters>
xdrproc_t as_xdrproc(bool_t (*routine)(Parameters...)) {
    return reinterpret_cast<xdrproc_t>(reinterpret_cast<void (*)()>(routine));
}

}  // namespace xprtrdma
