#pragma once

// NFSv4 COMPOUNDs, built by hand from RFC 7530, RFC 8881, RFC 7862 and RFC 8276.

#include <array>

#include "tests/nfsd/server.hpp"

namespace test {

enum Op : std::uint32_t {
    op_delegreturn = 8,
    op_getattr = 9,
    op_lookup = 15,
    op_open = 18,
    op_putrootfh = 24,
    op_read = 25,
    op_remove = 28,
    op_savefh = 32,
    op_write = 38,
    op_bind_conn_to_session = 41,
    op_exchange_id = 42,
    op_create_session = 43,
    op_destroy_session = 44,
    op_sequence = 53,
    op_reclaim_complete = 58,
    op_allocate = 59,
    op_copy = 60,
    op_deallocate = 62,
    op_read_plus = 68,
    op_seek = 69,
    op_getxattr = 72,
    op_setxattr = 73,
    op_cb_recall = 4,
    op_cb_sequence = 11,
};
constexpr std::uint32_t size_attribute = 1U << 4;

using Id = std::array<char, 16>;
inline bool transfer(XDR* xdr, Id& id) {
    return xdr_opaque(xdr, id.data(), id.size()) != 0;
}

struct Nfs4 {
    Scratch scratch;
    Handle file = scratch.create("file");
    Clnt client = connect("", 4);
    xprtrdma_transport* transport = clnt_rdma_transport(client.get());

    /// `size`, or the most that the server moves in one call with the same length modulo 4.
    std::uint32_t within_limit(std::uint32_t size) {
        if (largest == 0) {
            largest = largest_transfer(connect().get(), scratch.handle());
        }
        return size <= largest ? size : largest / 4 * 4 - 4 + size % 4;
    }
    std::uint32_t largest = 0;

    /// The names from the server's root down to the scratch directory, and then `last`.
    [[nodiscard]] std::vector<std::string> names(const std::string& last) const {
        std::vector<std::string> all;
        for (const auto& part : std::filesystem::path(setting("V4_PATH")) / scratch.name() / last) {
            if (part != "/" && !part.empty()) {
                all.push_back(part);
            }
        }
        return all;
    }
    static bool put_walk(XDR* xdr, const std::vector<std::string>& path) {
        return put(xdr, {op_putrootfh}) &&
               std::all_of(path.begin(), path.end(), [&](const auto& name) {
                   return put(xdr, {op_lookup}) && put_opaque(xdr, name);
               });
    }
    static bool get_walk(XDR* xdr, const std::vector<std::string>& path) {
        return expect(xdr, {op_putrootfh, 0}) &&
               std::all_of(path.begin(), path.end(), [&](const auto&) {
                   return expect(xdr, {op_lookup, 0});
               });
    }

    /// Runs `count` operations on the file, and then a GETATTR that must report `size`.
    /// Only Linux is sent that GETATTR: NFS-Ganesha fails on an operation after a READ or WRITE.
    void compound(std::uint32_t count, const Routine& operations, const Routine& results,
                  std::uint32_t size) {
        const auto path = names("file");
        const bool getattr = server_is_linux();
        const auto total = static_cast<std::uint32_t>(path.size()) + count + (getattr ? 2 : 1);
        std::uint32_t nfs_status = 0;
        const clnt_stat status = call(
            client.get(), 1,
            [&](XDR* xdr) {
                return put(xdr, {0, 0, total}) && put_walk(xdr, path) && operations(xdr) &&
                       (!getattr || put(xdr, {op_getattr, 1, size_attribute}));
            },
            [&](XDR* xdr) {
                nfs_status = get(xdr);
                return expect(xdr, {0, total}) && get_walk(xdr, path) && results(xdr) &&
                       (!getattr || expect(xdr, {op_getattr, 0, 1, size_attribute, 8, 0, size})) &&
                       get(xdr) == ~0U;
            });
        BOOST_REQUIRE_MESSAGE(nfs_status == 0, "the COMPOUND's status is " << nfs_status);
        BOOST_REQUIRE_MESSAGE(status == RPC_SUCCESS,
                              clnt_sperror(client.get(), xprtrdma_last_error()));
    }

    // The stateid of all zeros needs no OPEN.
    static bool put_write(XDR* xdr, std::uint32_t offset, const Data& data) {
        return put(xdr, {op_write, 0, 0, 0, 0, 0, offset, FILE_SYNC}) && put_opaque(xdr, data);
    }
    static bool get_write(XDR* xdr, const Data& data) {
        return expect(xdr, {op_write, 0, static_cast<std::uint32_t>(data.size()), FILE_SYNC}) &&
               skip(xdr, 8);
    }
    static bool put_read(XDR* xdr, std::uint32_t offset, const Data& into) {
        return put(xdr, {op_read, 0, 0, 0, 0, 0, offset, static_cast<std::uint32_t>(into.size())});
    }
    static bool get_read(XDR* xdr, Data& into) {
        return expect(xdr, {op_read, 0}) && skip(xdr, 4) && get_opaque(xdr, into);
    }
};

}  // namespace test
