#pragma once

// The few functions of the GSS-API (RFC 2744) that are needed here. They are found in the library
// that libnfs has loaded, so ours neither links one nor needs its headers.

#include <cstddef>
#include <cstdint>

namespace xprtrdma::libnfs::gss {

/// 0 is success.
using Status = std::uint32_t;
using Context = void*;

struct Buffer {
    std::size_t length;
    void* value;
};

struct Api {
    Status (*get_mic)(Status* minor, Context, std::uint32_t quality, Buffer* message, Buffer* mic);
    Status (*verify_mic)(Status* minor, Context, Buffer* message, Buffer* mic,
                         std::uint32_t* quality);
    Status (*wrap)(Status* minor, Context, int encrypt, std::uint32_t quality, Buffer* message,
                   int* encrypted, Buffer* token);
    Status (*unwrap)(Status* minor, Context, Buffer* token, Buffer* message, int* encrypted,
                     std::uint32_t* quality);
    Status (*delete_sec_context)(Status* minor, Context*, Buffer* token);
    Status (*release_buffer)(Status* minor, Buffer*);
};

/// Filled in by hook_gss(), before any context is known.
inline Api api{};

}  // namespace xprtrdma::libnfs::gss
