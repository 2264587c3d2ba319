#pragma once

// A stand-in for the builds of libnfs that no distribution has. It is a shared library with
// libnfs's name, and it uses its socket as libnfs does. The test supplies the RPC messages.
//
// With LIBNFS8 it has the habits of libnfs 8.1. Those were read in its source, and not run.

#include <gssapi/gssapi.h>
#include <sys/types.h>
#include <sys/uio.h>

#include <cstddef>
#include <cstdint>

struct nfs_context;

/// The library exports one of these, named `stand_in`.
struct StandIn {
    nfs_context* (*create)();
    void (*destroy)(nfs_context*);
    /// Connects to the context's NFS port on 127.0.0.1. A second call reconnects.
    int (*connect)(nfs_context*);
    int (*fd)(nfs_context*);
    ssize_t (*write)(nfs_context*, const void* bytes, std::size_t length);
    ssize_t (*read)(nfs_context*, void* room, std::size_t length);
    /// Calls, through the import table, functions that have the names of libnfs's and other
    /// signatures. Returns how many of the five received their arguments and returned their result.
    int (*call_changed_functions)();
    std::size_t (*readmax)(nfs_context*);
    std::size_t (*writemax)(nfs_context*);

    /// Takes a URL's nfsport=, autoreconnect= and, with LIBNFS8, proto=.
    void (*parse_url)(nfs_context*, const char* url);

    // These call the GSS library through the import table, and return its status.
    using GssFunction = OM_uint32(gss_ctx_id_t, gss_buffer_t, gss_buffer_t);
    GssFunction* gss_get_mic;
    GssFunction* gss_verify_mic;
    GssFunction* gss_wrap;
    GssFunction* gss_unwrap;
    OM_uint32 (*gss_release)(gss_buffer_t);
    OM_uint32 (*gss_delete)(gss_ctx_id_t*);

    // Only with LIBNFS8.
    /// Starts an NFSv4 READ into `destination`, or else a WRITE, as far as writing it.
    void* (*start)(nfs_context*, std::uint32_t xid, const iovec* destination) = nullptr;
    /// Frees such a call, after its callback unless it is cancelled.
    void (*end)(void* call, bool cancelled) = nullptr;
    /// Reconnects after an end of file. Returns 0, or -1 if it gives up, or 1 if it has put a pipe
    /// in the socket's place and would try again a second later.
    int (*reconnect)(nfs_context*) = nullptr;
};
