// clnt_rdma_create with proto=tcp and fallback=tcp, and with pasted mount options.

#include <netinet/in.h>

#include "base/descriptor.hpp"
#include "tests/client/echo_server.hpp"

using namespace test;

namespace {

/// A loopback port that this process holds.
struct HeldPort {
    HeldPort() {
        sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
        socklen_t size = sizeof address;
        auto* const generic = reinterpret_cast<sockaddr*>(&address);
        BOOST_REQUIRE(bind(socket.get(), generic, size) == 0 &&
                      getsockname(socket.get(), generic, &size) == 0);
        number = std::to_string(ntohs(address.sin_port));
    }

    xprtrdma::Descriptor socket{::socket(AF_INET, SOCK_STREAM, 0)};
    std::string number;
};

/// A server on both RDMA and libtirpc's TCP, and a port on which nothing listens.
struct BothWays {
    BothWays() { xprtrdma_set_log(XPRTRDMA_LOG_INFO, remember, this); }
    ~BothWays() { xprtrdma_set_log(XPRTRDMA_LOG_INFO, nullptr, nullptr); }

    static void remember(void* self, int /*level*/, const char* text) {
        static_cast<BothWays*>(self)->log.append(text).append("\n");
    }
    [[nodiscard]] Site with_tcp() const {
        BOOST_REQUIRE_EQUAL(listen(tcp.socket.get(), 8), 0);
        return {.before_serving = [this] { svc_vc_create(tcp.socket.get(), 0, 0); }};
    }
    static Clnt create(const std::string& options, std::uint32_t program = declared_program,
                       std::uint32_t version = 1) {
        const std::string all = "provider=iwarp," + options;
        return Clnt(clnt_rdma_create("127.0.0.1", program, version, all.c_str()));
    }
    static void check_on_tcp(const Clnt& client, const std::string& why) {
        BOOST_REQUIRE_MESSAGE(client, xprtrdma_last_error());
        BOOST_CHECK_EQUAL(client->cl_netid, "tcp");
        BOOST_CHECK(echoes(client, 10, 1) && echoes(client, 300'001, 2));
        BOOST_CHECK(clnt_rdma_transport(client.get()) == nullptr && errno == EPROTONOSUPPORT);
        BOOST_CHECK_MESSAGE(contains(xprtrdma_last_error(), why), xprtrdma_last_error());
    }

    HeldPort tcp;
    HeldPort closed;
    EchoServer server{with_tcp()};
    const std::string rdma_port = "port=" + std::to_string(server.port());
    const std::uint64_t fallbacks = xprtrdma_tcp_fallbacks();
    std::string log;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(tcp_choice, BothWays)

BOOST_AUTO_TEST_CASE(proto_tcp_gives_libtirpcs_client_and_is_no_fallback) {
    const auto descriptors = open_descriptors();
    check_on_tcp(create("proto=tcp,port=" + tcp.number), "by proto=tcp");
    BOOST_CHECK(contains(log, "using TCP for 127.0.0.1"));
    BOOST_CHECK_EQUAL(xprtrdma_tcp_fallbacks(), fallbacks);
    BOOST_CHECK_EQUAL(open_descriptors(), descriptors);
}

BOOST_AUTO_TEST_CASE(a_fallback_is_logged_counted_and_read_back_with_its_cause) {
    const std::string cause = "127.0.0.1:" + closed.number + ": connection refused";
    check_on_tcp(create("fallback=tcp,port=" + closed.number + ",nfsport=" + tcp.number), cause);
    BOOST_CHECK_MESSAGE(contains(log, "falling back to TCP for 127.0.0.1") && contains(log, cause),
                        log);
    BOOST_CHECK_EQUAL(xprtrdma_tcp_fallbacks(), fallbacks + 1);
}

BOOST_AUTO_TEST_CASE(without_those_options_nothing_falls_back) {
    BOOST_CHECK(!create("port=" + closed.number + ",nfsport=" + tcp.number));
    BOOST_CHECK_EQUAL(rpc_createerr.cf_error.re_errno, ECONNREFUSED);
}

BOOST_AUTO_TEST_CASE(only_the_first_connection_can_fall_back) {
    const Clnt client = create("fallback=tcp," + rdma_port + ",nfsport=" + tcp.number);
    BOOST_REQUIRE(client && clnt_rdma_transport(client.get()) != nullptr);
    server.stop();
    BOOST_CHECK_NE(ask(client, echo, 1, {}, 0, {0, 200'000}).status, RPC_SUCCESS);
    server.start();
    BOOST_CHECK(echoes(client, 10, 1));
    BOOST_CHECK_EQUAL(counter(clnt_rdma_transport(client.get()), "reconnects"), 1U);
    BOOST_CHECK_EQUAL(xprtrdma_tcp_fallbacks(), fallbacks);
}

BOOST_AUTO_TEST_CASE(when_both_fail_the_error_has_both_causes) {
    BOOST_CHECK(!create("fallback=tcp,port=" + closed.number + ",nfsport=" + closed.number));
    BOOST_CHECK(contains(xprtrdma_last_error(), "over TCP") &&
                contains(xprtrdma_last_error(), "RDMA had failed too"));
    BOOST_CHECK_EQUAL(xprtrdma_tcp_fallbacks(), fallbacks);
}

BOOST_AUTO_TEST_CASE(the_destination_is_filled_alike_on_rdma_and_on_tcp) {
    for (const std::string& options : {rdma_port, "proto=tcp,port=" + tcp.number}) {
        const Clnt client = create(options);
        BOOST_REQUIRE(client);
        // The routine decodes into memory of its own, as one from rpcgen does by default.
        Data destination(70'001);
        Data decoded(destination.size());
        BOOST_CHECK_EQUAL(
            clnt_rdma_set_destination(client.get(), destination.data(), destination.size()), 0);
        const Routine arguments = [](XDR* xdr) { return put(xdr, {70'001, 0}); };
        const Routine results = [&](XDR* xdr) { return skip(xdr, 4) && get_opaque(xdr, decoded); };
        BOOST_CHECK_EQUAL(call(client.get(), make, arguments, results), RPC_SUCCESS);
        BOOST_CHECK(destination == pattern(70'001, 70'001) && decoded == destination);
    }
}

BOOST_AUTO_TEST_CASE(a_pasted_version_or_security_that_the_program_contradicts_is_an_error) {
    constexpr std::uint32_t nfs = 100003;
    for (const std::string& way : {rdma_port, "proto=tcp,port=" + tcp.number}) {
        BOOST_CHECK(!create(way + ",vers=4.1", nfs, 3));
        BOOST_CHECK(contains(xprtrdma_last_error(), "the version belongs to the program"));

        // This server has no NFS, so a call that is let through is answered with PROG_UNAVAIL.
        const Clnt agreed = create(way + ",vers=3,sec=none,noatime", nfs, 3);
        BOOST_CHECK_EQUAL(call(agreed.get(), 19, [](XDR* xdr) { return put(xdr, {0}); }, {}),
                          RPC_PROGUNAVAIL);
        BOOST_CHECK(contains(log, "belong to the file system, and have no effect here: noatime"));

        const Clnt weaker = create(way + ",sec=krb5", nfs, 3);
        for (int tries = 0; tries < 2; ++tries) {
            BOOST_CHECK_EQUAL(call(weaker.get(), 19, [](XDR* xdr) { return put(xdr, {0}); }, {}),
                              RPC_CANTSEND);
            BOOST_CHECK(contains(xprtrdma_last_error(), "security belongs to the program"));
            BOOST_CHECK(contains(clnt_sperror(weaker.get(), ""), "errno = Invalid argument"));
        }
    }
}

BOOST_AUTO_TEST_CASE(ro_refuses_a_change_with_erofs_alike_on_rdma_and_on_tcp) {
    constexpr std::uint32_t nfs = 100003;
    // An empty tag, minor version 0, and PUTROOTFH before LOOKUP or REMOVE of an empty name.
    const auto compound = [](std::uint32_t last) -> Routine {
        return [=](XDR* xdr) { return put(xdr, {0, 0, 2, 24, last, 0}); };
    };
    const Routine no_handle = [](XDR* xdr) { return put(xdr, {0, 0}); };
    for (const std::string& way : {rdma_port, "proto=tcp,port=" + tcp.number}) {
        const Clnt three = create(way + ",ro", nfs, 3);
        const Clnt four = create(way + ",ro", nfs, 4);
        // This server has no NFS, so a call that is let through is answered with PROG_UNAVAIL.
        for (int round = 0; round < 2; ++round) {
            BOOST_CHECK_EQUAL(call(three.get(), 3, no_handle, {}), RPC_PROGUNAVAIL);
            BOOST_CHECK_EQUAL(call(four.get(), 1, compound(15), {}), RPC_PROGUNAVAIL);
            BOOST_CHECK(contains(clnt_sperror(four.get(), ""), "Program unavailable"));
            BOOST_CHECK_EQUAL(call(three.get(), 12, no_handle, {}), RPC_CANTSEND);
            BOOST_CHECK_EQUAL(call(four.get(), 1, compound(28), {}), RPC_CANTSEND);
            BOOST_CHECK(contains(clnt_sperror(four.get(), ""), "Read-only file system"));
        }
    }
}

BOOST_AUTO_TEST_CASE(soft_limits_any_timeout_over_tcp) {
    const HeldPort silent;
    BOOST_REQUIRE_EQUAL(listen(silent.socket.get(), 8), 0);
    const Clnt client = create("proto=tcp,soft,timeo=1,retrans=1,port=" + silent.number);
    timeval long_time{100'000, 0};
    BOOST_CHECK_EQUAL(ask(client, echo, 1, {}, 0, long_time).status, RPC_TIMEDOUT);
    BOOST_REQUIRE(clnt_control(client.get(), CLSET_TIMEOUT, &long_time));
    BOOST_CHECK_EQUAL(ask(client, echo, 1, {}, 0, long_time).status, RPC_TIMEDOUT);
}

// Bytes that followed half a call would be taken for the rest of it.
BOOST_AUTO_TEST_CASE(soft_ends_a_tcp_connection_on_which_a_call_cannot_be_written_whole) {
    const HeldPort silent;
    BOOST_REQUIRE_EQUAL(listen(silent.socket.get(), 8), 0);
    const Clnt client = create("proto=tcp,soft,timeo=1,retrans=1,port=" + silent.number);
    BOOST_CHECK_EQUAL(ask(client, echo, 1, Data(32 << 20)).status, RPC_CANTSEND);
    BOOST_CHECK_EQUAL(ask(client, echo, 1).status, RPC_CANTSEND);
    rpc_err error{};
    clnt_geterr(client.get(), &error);
    BOOST_CHECK_EQUAL(error.re_errno, EPIPE);
}

BOOST_AUTO_TEST_CASE(an_unsigned_long_keeps_its_value_when_a_destination_is_set) {
    for (const std::string& options : {rdma_port, "proto=tcp,port=" + tcp.number}) {
        const Clnt client = create(options);
        Data destination(8);
        BOOST_REQUIRE_EQUAL(clnt_rdma_set_destination(client.get(), destination.data(), 8), 0);
        unsigned long word = 0;
        const Routine arguments = [](XDR* xdr) { return put(xdr, {0xfffffffe, 0}); };
        const Routine results = [&](XDR* xdr) { return xdr_u_long(xdr, &word) && skip(xdr, 4); };
        BOOST_CHECK_EQUAL(call(client.get(), echo, arguments, results), RPC_SUCCESS);
        BOOST_CHECK_EQUAL(word, 4294967294);
    }
}

BOOST_AUTO_TEST_SUITE_END()
