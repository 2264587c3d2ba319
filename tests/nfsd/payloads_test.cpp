// How large a payload is when maxpayload is not given.

#include <sys/resource.h>

#include "tests/nfsd/load.hpp"
#include "tests/nfsd/server_counts.hpp"
// After <rpc/rpc.h>, which it needs.
#include <rpc/rpcsec_gss.h>

using namespace test;

namespace {

struct Payloads {
    Scratch scratch;
    Handle file = scratch.create("file");

    std::size_t offered(const Clnt& client) const {
        return largest_transfer(client.get(), scratch.handle(), SIZE_MAX);
    }
    void write_and_read(const Clnt& client, std::size_t size, bool placed = true) {
        const Data out = pattern(size, size + (placed ? 1 : 0));
        write(client.get(), file, 0, out);
        const Data stored = scratch.own_copy("file", file);
        BOOST_CHECK(stored.size() >= size && std::equal(out.begin(), out.end(), stored.begin()));
        Data in(size);
        BOOST_CHECK_EQUAL(read(client.get(), file, 0, in, placed).count, size);
        BOOST_CHECK(in == out);
    }
    clnt_stat list(const Clnt& client, std::uint32_t count) const {
        const Routine arguments = [&](XDR* xdr) {
            return put_opaque(xdr, scratch.handle().bytes) && put(xdr, {0, 0, 0, 0, count});
        };
        return call(client.get(), NFSPROC3_READDIR, arguments,
                    [](XDR* xdr) { return expect(xdr, {NFS3_OK}); });
    }
    void check_refused_unsent(const Clnt& client, std::uint32_t size) {
        const Change change(clnt_rdma_transport(client.get()));
        const Data data(size);
        for (const bool reads : {true, false}) {
            const Routine arguments = [&](XDR* xdr) {
                return put_opaque(xdr, file.bytes) && put(xdr, {0, 0, size}) &&
                       (reads || (put(xdr, {FILE_SYNC}) && put_opaque(xdr, data)));
            };
            BOOST_CHECK_EQUAL(
                call(client.get(), reads ? NFSPROC3_READ : NFSPROC3_WRITE, arguments, {}),
                RPC_CANTSEND);
            BOOST_CHECK_MESSAGE(contains(xprtrdma_last_error(), "ask for less"),
                                xprtrdma_last_error());
        }
        BOOST_CHECK_EQUAL(change["calls"], 0U);
    }
};

}  // namespace

// For Linux 6.12, which states 1 MiB, and NFS-Ganesha, which states 64 MiB.
BOOST_FIXTURE_TEST_SUITE(one_mib, Payloads)

BOOST_AUTO_TEST_CASE(the_offer_is_1_mib_and_more_is_refused_unsent) {
    const Clnt client = connect();
    // Before the server has stated its limits, and afterwards.
    check_refused_unsent(client, mib + 4);
    BOOST_REQUIRE_EQUAL(offered(client), mib);
    BOOST_CHECK_EQUAL(status_of(clnt_rdma_transport(client.get())).max_payload, mib);
    check_refused_unsent(client, mib + 4);
    write_and_read(client, mib);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(no_private_data, Payloads)

BOOST_AUTO_TEST_CASE(a_large_call_is_refused_unsent_even_if_it_was_made_before_the_connection) {
    for (const char* options : {"", "bg"}) {
        const Clnt client = connect(options);
        check_refused_unsent(client, 4 * mib);
        write_and_read(client, mib);
    }
}

BOOST_AUTO_TEST_SUITE_END()

// For the guest with the newest kernel.
BOOST_FIXTURE_TEST_SUITE(four_mib, Payloads)

BOOST_AUTO_TEST_CASE(a_client_is_offered_4_mib_and_moves_them_in_one_call) {
    const Clnt client = connect();
    xprtrdma_transport* const transport = clnt_rdma_transport(client.get());
    BOOST_REQUIRE_EQUAL(offered(client), 4 * mib);
    BOOST_CHECK_EQUAL(status_of(transport).max_payload, 4 * mib);
    for (const auto& [size, placed] : {std::pair{4 * mib, true}, {4 * mib - 1, false}}) {
        const ServerCounts server;
        const Change change(transport);
        write_and_read(client, size, placed);
        BOOST_CHECK_EQUAL(server.rdma_receives(), 2U);
        BOOST_CHECK_EQUAL(server.bytes_written(), size);
        BOOST_CHECK_EQUAL(server.bytes_read(), size);
        BOOST_CHECK_LE(change["registrations"], 2U);
        BOOST_CHECK(!placed || change["copied_bytes"] == 0);
    }
    check_refused_unsent(client, 4 * mib + 1);
}

// A program may have the server's limits from another transport.
BOOST_AUTO_TEST_CASE(a_non_blocking_transport_that_never_asked_moves_4_mib_in_each_call) {
    BOOST_REQUIRE_EQUAL(offered(connect()), 4 * mib);
    const Transport transport = open_transport("nconnect=2");
    const ServerCounts server;
    Load load(transport.get(), file, 2, 4 * mib);
    load.run(1);
    const Data expected = load.finish();
    BOOST_CHECK(expected == scratch.own_copy("file", file));
    BOOST_CHECK_GE(server.reads(), 2U);
    BOOST_CHECK_EQUAL(server.bytes_read(), server.reads() * 4 * mib);
    BOOST_CHECK_EQUAL(server.bytes_written(), server.reads() * 4 * mib);
    BOOST_CHECK_EQUAL(server.rdma_receives(), 2 * server.reads());
}

BOOST_AUTO_TEST_CASE(calls_that_need_no_more_pin_no_more) {
    const Clnt client = connect();
    BOOST_REQUIRE_EQUAL(offered(client), 4 * mib);
    write_and_read(client, mib, false);
    BOOST_CHECK_EQUAL(list(client, ~0U), RPC_SUCCESS);
    BOOST_CHECK_LE(counter(clnt_rdma_transport(client.get()), "pinned_bytes"), 2 * mib);
}

BOOST_AUTO_TEST_CASE(options_that_set_a_lower_limit_are_obeyed) {
    for (const char* options : {"maxpayload=1m", "rsize=1048576,wsize=1048576", "maxpinned=64m"}) {
        BOOST_TEST_INFO(options);
        BOOST_CHECK_EQUAL(offered(connect(options)), mib);
    }
    check_refused_unsent(connect("maxpayload=1m"), 2 * mib);
}

BOOST_AUTO_TEST_SUITE_END()

// RFC 2623 §2.3.2 lets a client ask for FSINFO with less security than it reads with.
BOOST_FIXTURE_TEST_CASE(what_was_offered_in_the_clear_can_be_read_under_krb5i, Payloads) {
    labctl("kerberos-up");
    const Clnt client = connect();
    std::string principal = "nfs@srv.lab.test";
    std::string mechanism = "kerberos_v5";
    AUTH* const auth = rpc_gss_seccreate(client.get(), principal.data(), mechanism.data(),
                                         rpcsec_gss_svc_integrity, nullptr, nullptr, nullptr);
    BOOST_REQUIRE(auth != nullptr);
    auth_destroy(client->cl_auth);
    client->cl_auth = auth;
    BOOST_CHECK_EQUAL(offered(client), mib);
    BOOST_REQUIRE_EQUAL(offered(connect()), 4 * mib);
    write_and_read(client, 4 * mib);
}

// Alone in its process, which it leaves unprivileged.
BOOST_AUTO_TEST_CASE(the_offer_is_4_mib_only_while_the_locked_memory_limit_has_room) {
    rlimit limit{256 * mib, 256 * mib};
    BOOST_REQUIRE_EQUAL(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
    BOOST_REQUIRE(setgid(65534) == 0 && setuid(65534) == 0);
    Payloads payloads;
    for (const auto& [allowed, expected] :
         {std::pair{2 * mib, mib}, {8 * mib, mib}, {64 * mib, mib}, {256 * mib, 4 * mib}}) {
        BOOST_TEST_INFO_SCOPE("ulimit -l " << allowed / kib);
        limit.rlim_cur = allowed;
        BOOST_REQUIRE_EQUAL(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
        const Clnt client = connect();
        BOOST_CHECK_EQUAL(payloads.offered(client), expected);
        BOOST_CHECK_EQUAL(status_of(clnt_rdma_transport(client.get())).max_payload, expected);
        BOOST_CHECK_EQUAL(payloads.list(client, 4 * mib), RPC_SUCCESS);
        payloads.write_and_read(client, expected);
    }
}
