#pragma once

// The ideal device's NFSv3 server. Every name is one file, and every call succeeds in full.

#include <cstdint>

namespace ideal {

struct Reply {
    std::uint32_t length;
    /// The key of the call's segment if it had exactly one, and otherwise 0.
    std::uint32_t only_key;
};

/// Both are RPC-over-RDMA messages. A READ's data is claimed, but not written.
Reply answer(const std::uint32_t* call, std::uint32_t* reply);

/// Ends the process, since figures from a run that the model cannot serve would mean nothing.
[[noreturn]] void give_up(const char* what);

}  // namespace ideal
