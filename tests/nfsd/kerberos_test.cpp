// RPCSEC_GSS through libtirpc's own AUTH, with the lab's KDC. These run inside the guest.

#include <future>
#include <thread>

#include "tests/nfsd/server.hpp"
// After <rpc/rpc.h>, which it needs.
#include <rpc/rpcsec_gss.h>

using namespace test;

namespace {

struct Kerberos {
    Kerberos() { labctl("kerberos-up"); }

    void secure(rpc_gss_service_t service, const std::string& options = "") {
        client = connect(options);
        transport = clnt_rdma_transport(client.get());
        std::string principal = "nfs@srv.lab.test";
        std::string mechanism = "kerberos_v5";
        AUTH* auth = rpc_gss_seccreate(client.get(), principal.data(), mechanism.data(), service,
                                       nullptr, nullptr, nullptr);
        BOOST_REQUIRE(auth != nullptr);
        auth_destroy(client->cl_auth);
        client->cl_auth = auth;
    }

    void round_trip(std::size_t size) {
        BOOST_TEST_CONTEXT("size " << size) {
            const std::string name = std::to_string(++files);
            const Handle file = scratch.create(name);
            const Data out = pattern(size, files);
            write(client.get(), file, 0, out);
            BOOST_REQUIRE(scratch.own_copy(name, file) == out);
            Data in(size);
            BOOST_REQUIRE_EQUAL(read(client.get(), file, 0, in).count, size);
            BOOST_REQUIRE(in == out);
        }
    }

    Scratch scratch;
    Clnt client;
    xprtrdma_transport* transport = nullptr;
    std::size_t files = 0;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(kerberos, Kerberos)

BOOST_AUTO_TEST_CASE(krb5_places_data_directly) {
    secure(rpcsec_gss_svc_none);
    for (const std::size_t size : {1, 2, 3, 4, 3999, 4097}) {
        round_trip(size);
    }
    const Change change(transport);
    round_trip(mib);
    BOOST_CHECK_EQUAL(change["read_chunk_bytes"], mib);
    BOOST_CHECK_EQUAL(change["placed_bytes"], mib);
    BOOST_CHECK_EQUAL(change["copied_bytes"], 0U);
}

BOOST_AUTO_TEST_CASE(fsinfo_gives_what_can_be_carried_under_every_service) {
    for (const auto service :
         {rpcsec_gss_svc_none, rpcsec_gss_svc_integrity, rpcsec_gss_svc_privacy}) {
        secure(service, "maxpayload=64k");
        BOOST_CHECK_EQUAL(largest_transfer(client.get(), scratch.handle()), 64 * kib);
        round_trip(64 * kib);
    }
}

BOOST_AUTO_TEST_CASE(krb5i_and_krb5p_use_long_calls_and_reply_chunks) {
    for (const auto service : {rpcsec_gss_svc_integrity, rpcsec_gss_svc_privacy}) {
        secure(service);
        for (const std::size_t size : {1UL, 2UL, 3UL, 4UL, 3701UL, 3999UL, 4097UL, 65537UL, mib}) {
            round_trip(size);
        }
        BOOST_CHECK_GE(counter(transport, "long_calls"), 4U);
        BOOST_CHECK_GE(counter(transport, "long_replies"), 4U);
        BOOST_CHECK_EQUAL(counter(transport, "read_chunks"), 0U);
        BOOST_CHECK_EQUAL(counter(transport, "write_chunks"), 0U);
    }
}

BOOST_AUTO_TEST_CASE(a_call_in_flight_is_wrapped_again_for_the_next_connection) {
    labctl("wire-up");
    for (const auto service :
         {rpcsec_gss_svc_none, rpcsec_gss_svc_integrity, rpcsec_gss_svc_privacy}) {
        secure(service, "timeo=5,connect_timeout=1,addr=198.51.100.2");
        // With so short a timeo, a slow server may have caused a timeout and ended the connection.
        for (int tries = 0; tries < 10 && status_of(transport).connected == 0; ++tries) {
            round_trip(1);
        }
        const std::uint64_t earlier_timeouts = counter(transport, "timeouts");
        labctl("blackhole-on");
        const Change change(transport);
        auto mended = std::async(std::launch::async, [&] {
            std::uint64_t timeouts = earlier_timeouts;
            for (int i = 0; i < 600 && timeouts == earlier_timeouts; ++i) {
                std::this_thread::sleep_for(std::chrono::milliseconds(50));
                xprtrdma_get_counter(transport, XPRTRDMA_ALL, "timeouts", &timeouts);
            }
            labctl("blackhole-off");
        });
        round_trip(20001);
        mended.get();
        BOOST_CHECK_GT(change["reconnects"], 0U);
        BOOST_CHECK_GT(change["calls"], 2U);
        BOOST_CHECK_EQUAL(change["resends"], 0U);
    }
}

BOOST_AUTO_TEST_CASE(threads_take_turns_with_one_context) {
    secure(rpcsec_gss_svc_integrity);
    const Handle file = scratch.create("file");
    std::atomic<int> good = 0;
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
        thread = std::jthread([&] {
            for (int i = 0; i < 10; ++i) {
                GETATTR3args arguments{file.get()};
                GETATTR3res result{};
                good += nfsproc3_getattr_3(&arguments, &result, client.get()) == RPC_SUCCESS &&
                        result.status == NFS3_OK;
            }
        });
    }
    threads.clear();
    BOOST_CHECK_EQUAL(good, 40);
}

BOOST_AUTO_TEST_SUITE_END()
