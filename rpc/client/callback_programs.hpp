#pragma once

#include <vector>

#include "base/bytes.hpp"
#include "xprtrdma/xprtrdma.h"

namespace xprtrdma::rpc {

/// The programs that the server may call on a client's connections.
class CallbackPrograms {
public:
    struct Program {
        std::uint32_t number;
        std::uint32_t version;
        xprtrdma_callback_fn serve;
        void* context;
    };

    /// Throws Error.
    void add(const Program& program);
    /// Writes the program's reply, or the RPC error that fits. 0 if `call` is no RPC call.
    std::size_t answer(Bytes call, MutableBytes reply) const;

    [[nodiscard]] bool empty() const noexcept { return programs_.empty(); }

private:
    std::vector<Program> programs_;
};

}  // namespace xprtrdma::rpc
