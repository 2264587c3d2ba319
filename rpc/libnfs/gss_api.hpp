#pragma once

// The few functions of the GSS-API (RFC 2744) that are needed here. They are found in the library
// that libnfs has loaded, so ours neither links one nor needs its headers.

#include <cstddef>
#include <cstdint>

#include "rpc/libnfs/original.hpp"

namespace xprtrdma::libnfs::gss {

/// 0 is success.
using Status = std::uint32_t;
using Context = void*;

struct Buffer {
    std::size_t length;
    void* value;
};

struct Api {
    Original<Status(Status* minor, Context, std::uint32_t quality, Buffer* message, Buffer* mic)>
        get_mic;
    Original<Status(Status* minor, Context, Buffer* message, Buffer* mic, std::uint32_t* quality)>
        verify_mic;
    Original<Status(Status* minor, Context, int encrypt, std::uint32_t quality, Buffer* message,
                    int* encrypted, Buffer* token)>
        wrap;
    Original<Status(Status* minor, Context, Buffer* token, Buffer* message, int* encrypted,
                    std::uint32_t* quality)>
        unwrap;
    Original<Status(Status* minor, Context*, Buffer* token)> delete_sec_context;
    Original<Status(Status* minor, Buffer*)> release_buffer;
};

/// Filled in by hook_gss(), before any context is known.
inline Api api{};

}  // namespace xprtrdma::libnfs::gss
