#include "bench/bare/ideal/server.hpp"

#include <endian.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace ideal {
namespace {

constexpr std::uint32_t credits = 128;
constexpr std::uint32_t largest_transfer = 1 << 20;
constexpr std::uint32_t file_size = 1 << 30;
/// The word that is a file's handle. That of the export's root is 0.
constexpr std::uint32_t file_handle = 1;

enum Procedure : std::uint32_t {
    null = 0,
    getattr = 1,
    lookup = 3,
    access = 4,
    read = 6,
    write = 7,
    fsinfo = 19,
    commit = 21
};

constexpr std::uint32_t words_for(std::uint32_t bytes) {
    return (bytes + 3) / 4;
}

struct Reader {
    const std::uint32_t* at;

    std::uint32_t word() { return be32toh(*at++); }
    void skip(std::uint32_t words) { at += words; }
    void skip_opaque() { skip(words_for(word())); }
};

struct Writer {
    std::uint32_t* at;

    template <typename... Words>
    void put(Words... words) {
        ((*at++ = htobe32(static_cast<std::uint32_t>(words))), ...);
    }
    /// RFC 1813's fattr3: type, mode, links, owner, group and size, and then zeros.
    void put_attributes(std::uint32_t handle) {
        put(handle == file_handle ? 1 : 2, 0777, 1, 0, 0, 0, file_size);
        at = std::fill_n(at, 14, 0);
    }
};

struct Chunks {
    std::uint32_t segments = 0;
    std::uint32_t last_key = 0;
    /// Where the reply says how much was written to the Write chunk, if there is one.
    std::uint32_t* written = nullptr;

    void note(std::uint32_t key) {
        ++segments;
        last_key = key;
    }
};

/// Reads a call's three chunk lists, and writes the reply's (RFC 8166 §4.2).
Chunks echo_chunks(Reader& in, Writer& out) {
    Chunks chunks;
    while (in.word() != 0) {
        in.skip(1);
        chunks.note(in.word());
        in.skip(3);
    }
    out.put(0);
    while (in.word() != 0) {
        if (in.word() != 1) {
            give_up("a Write chunk of several segments");
        }
        chunks.note(in.word());
        in.skip(1);
        out.put(1, 1, chunks.last_key);
        chunks.written = out.at;
        out.put(0);
        out.put(in.word());
        out.put(in.word());
    }
    for (std::uint32_t left = in.word() != 0 ? in.word() : 0; left > 0; --left) {
        chunks.note(in.word());
        in.skip(3);
    }
    out.put(0, 0);
    return chunks;
}

/// Writes the status and the results of any procedure but NULL (RFC 1813 §3.3).
void serve(std::uint32_t procedure, Reader& in, Writer& out, const Chunks& chunks) {
    const std::uint32_t handle = be32toh(in.at[1]);
    in.skip_opaque();
    out.put(0);
    switch (procedure) {
    case getattr:
        return out.put_attributes(handle);
    case lookup:
        out.put(4, file_handle, 1);
        out.put_attributes(file_handle);
        return out.put(0);
    case access:
        return out.put(0, in.word());
    case read: {
        in.skip(2);
        const std::uint32_t count = in.word();
        out.put(1);
        out.put_attributes(handle);
        out.put(count, 0, count);
        if (chunks.written != nullptr) {
            *chunks.written = htobe32(count);
        } else {
            out.at += words_for(count);
        }
        return;
    }
    case write:
        in.skip(2);
        // No attributes, the count, FILE_SYNC and a verifier.
        return out.put(0, 0, in.word(), 2, 0, 0);
    case fsinfo:
        out.put(0, largest_transfer, largest_transfer, 4096);
        out.put(largest_transfer, largest_transfer, 4096);
        return out.put(4096, 0, file_size, 1, 0, 0);
    case commit:
        return out.put(0, 0, 0, 0);
    default:
        give_up("this NFS procedure");
    }
}

}  // namespace

Reply answer(const std::uint32_t* call, std::uint32_t* reply) {
    Reader in{call};
    Writer out{reply};
    const std::uint32_t xid = in.word();
    in.skip(2);
    if (in.word() != 0) {
        give_up("a call that is not inline");
    }
    out.put(xid, 1, credits, 0);
    const Chunks chunks = echo_chunks(in, out);

    // RFC 5531 §9: a call's header, and that of an accepted reply.
    in.skip(5);
    const std::uint32_t procedure = in.word();
    for (int credential_or_verifier = 0; credential_or_verifier < 2; ++credential_or_verifier) {
        in.skip(1);
        in.skip_opaque();
    }
    out.put(xid, 1, 0, 0, 0, 0);
    if (procedure != null) {
        serve(procedure, in, out, chunks);
    }
    return {static_cast<std::uint32_t>(out.at - reply) * 4,
            chunks.segments == 1 ? chunks.last_key : 0};
}

void give_up(const char* what) {
    (void)std::fprintf(stderr, "the ideal device cannot serve %s; measure this in the lab\n", what);
    std::_Exit(1);
}

}  // namespace ideal
