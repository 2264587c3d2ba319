// A CLIENT and an SVCXPRT in programs that fork, become daemons or change their credentials.
// The arguments after "--" are the server's address and the options of both ends.

#include <poll.h>
#include <sys/epoll.h>

#include <atomic>
#include <thread>

#include "tests/client/echo_server.hpp"
#include "tests/support/child.hpp"

using namespace test;

namespace {

Site site(std::function<void()> before_serving = [] {}) {
    const auto& suite = boost::unit_test::framework::master_test_suite();
    Site site{.before_serving = std::move(before_serving)};
    if (suite.argc == 3) {
        site.host = suite.argv[1];
        site.options = suite.argv[2];
    }
    return site;
}

Clnt connect_to(const EchoServer& server) {
    const std::string options = site().options;
    Clnt client(clnt_rdma_create(server.address().c_str(), declared_program, 1, options.c_str()));
    BOOST_REQUIRE_MESSAGE(client, xprtrdma_last_error());
    return client;
}

/// On verbs, a server needs a moment to listen again.
Clnt connect_when_listening(const EchoServer& server) {
    Clnt client;
    await([&] {
        const std::string address = server.address();
        client.reset(
            clnt_rdma_create(address.c_str(), declared_program, 1, site().options.c_str()));
        return client != nullptr;
    });
    return client;
}

/// As svc_run, for a process with one SVCXPRT.
void run_with_epoll() {
    const int set = epoll_create1(0);
    epoll_event event{.events = EPOLLIN, .data = {.fd = svc_pollfd[0].fd}};
    epoll_ctl(set, EPOLL_CTL_ADD, event.data.fd, &event);
    while (epoll_wait(set, &event, 1, 300'000) == 1) {
        svc_getreq_common(event.data.fd);
    }
}

bool works(const Clnt& client, std::uint32_t seed = 1) {
    return echoes(client, 10, seed) && echoes(client, 300'001, seed);
}

struct Connected {
    /// The parent has used one connection all along.
    void check_undisturbed() const {
        BOOST_CHECK(works(client, 2));
        BOOST_CHECK_EQUAL(counter(transport, "connects"), 1U);
    }

    EchoServer server{site()};
    Clnt client = connect_to(server);
    xprtrdma_transport* transport = clnt_rdma_transport(client.get());
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(forking, Connected)

BOOST_AUTO_TEST_CASE(children_and_grandchildren_use_an_inherited_client) {
    BOOST_REQUIRE(works(client));
    BOOST_CHECK(in_child([&] {
        return works(client, 3) && in_child([&] { return works(client, 4); }) && works(client, 5) &&
               counter(transport, "connects") == 1;
    }));
    check_undisturbed();
}

BOOST_AUTO_TEST_CASE(a_child_makes_a_client_of_its_own_and_destroys_the_inherited_one) {
    BOOST_CHECK(in_child([&] {
        client.reset();
        return works(connect_to(server));
    }));
    check_undisturbed();
}

BOOST_AUTO_TEST_CASE(registered_memory_stays_registered_and_is_the_childs_own) {
    const Data before = pattern(8 * kib, 1);
    Data memory = before;
    BOOST_REQUIRE_EQUAL(xprtrdma_register(transport, memory.data(), memory.size()), 0);
    const auto fill = [&](std::uint32_t length) {
        memory.resize(length);
        clnt_rdma_set_destination(client.get(), memory.data(), length);
        const Change change(transport);
        const clnt_stat status = call(
            client.get(), make,
            [&](XDR* xdr) {
                return put(xdr, {length, 0});
            },
            [&](XDR* xdr) { return get(xdr) == length && get_opaque(xdr, memory); });
        return status == RPC_SUCCESS && memory == pattern(length, length) &&
               change["copied_bytes"] == 0;
    };
    BOOST_CHECK(in_child([&] { return fill(8000); }));
    BOOST_CHECK(memory == before);
    BOOST_CHECK(fill(7000));
    BOOST_CHECK_EQUAL(xprtrdma_deregister(transport, memory.data()), 0);
}

BOOST_AUTO_TEST_CASE(a_plain_transport_refuses_a_child) {
    const Transport plain(xprtrdma_open(server.address().c_str(), site().options.c_str()));
    BOOST_REQUIRE(plain);
    BOOST_CHECK(in_child([&] {
        return xprtrdma_process(plain.get(), 0) == -EPERM &&
               contains(xprtrdma_last_error(), "fork");
    }));
    BOOST_CHECK_EQUAL(xprtrdma_process(plain.get(), 0), 0);
    BOOST_CHECK_EQUAL(status_of(plain.get()).connected, 1U);
}

BOOST_AUTO_TEST_CASE(a_client_goes_on_in_a_daemon) {
    BOOST_CHECK(in_daemon([&] {
        const Clnt own = connect_to(server);
        const bool before = works(own);
        become_daemon();
        return before && works(own, 2);
    }));
}

BOOST_AUTO_TEST_CASE(a_server_goes_on_in_a_daemon) {
    for (const auto loop : {svc_run, run_with_epoll}) {
        Site where = site(become_daemon);
        where.run = loop;
        const EchoServer daemon(where);
        BOOST_CHECK(works(connect_when_listening(daemon)));
    }
}

BOOST_AUTO_TEST_CASE(a_childs_xids_are_not_its_parents) {
    const std::uint32_t last = xprtrdma_next_xid(transport);
    BOOST_CHECK(in_child([&] { return xprtrdma_next_xid(transport) != last + 1; }));
}

BOOST_AUTO_TEST_SUITE_END()

// The sanitizers do not run this: their allocators may be locked when another thread forks.
BOOST_FIXTURE_TEST_CASE(a_fork_during_another_threads_calls_harms_neither_side, Connected) {
    std::atomic<bool> stop = false;
    std::atomic<int> wrong = 0;
    std::jthread busy([&] {
        for (std::uint32_t i = 0; i < 100'000 && !stop; ++i) {
            wrong += works(client, i) ? 0 : 1;
        }
    });
    for (int i = 0; i < 8; ++i) {
        BOOST_CHECK(in_child([&] { return works(client, 7); }));
    }
    stop = true;
    busy.join();
    BOOST_CHECK_EQUAL(wrong, 0);
    check_undisturbed();
}

// These need root.
BOOST_FIXTURE_TEST_SUITE(credentials, Connected)

BOOST_AUTO_TEST_CASE(a_client_outlives_a_change) {
    for (const char* resend : {"resend=on", "resend=off"}) {
        BOOST_CHECK(in_child([&] {
            const Clnt own(clnt_rdma_create(server.address().c_str(), undeclared_program, 1,
                                            (site().options + "," + resend).c_str()));
            return own && works(own) && change_credentials() && works(own, 2) &&
                   change_credentials() && works(own, 3) && works(connect_to(server));
        }));
    }
}

BOOST_AUTO_TEST_CASE(a_server_outlives_a_change) {
    const EchoServer changed(site([] {
        if (!change_credentials()) {
            _exit(1);
        }
    }));
    BOOST_CHECK(works(connect_when_listening(changed)));
}

BOOST_AUTO_TEST_SUITE_END()
