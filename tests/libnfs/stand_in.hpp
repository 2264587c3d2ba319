#pragma once

// A stand-in for the builds of libnfs that no distribution has. It is a shared library with
// libnfs's name, and it uses its socket as libnfs does. The test supplies the RPC messages.

#include <gssapi/gssapi.h>
#include <sys/types.h>

#include <cstddef>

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

    // These call the GSS library through the import table, and return its status.
    using GssFunction = OM_uint32(gss_ctx_id_t, gss_buffer_t, gss_buffer_t);
    GssFunction* gss_get_mic;
    GssFunction* gss_verify_mic;
    GssFunction* gss_wrap;
    GssFunction* gss_unwrap;
    OM_uint32 (*gss_release)(gss_buffer_t);
    OM_uint32 (*gss_delete)(gss_ctx_id_t*);
};
