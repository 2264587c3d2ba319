// How the non-blocking interface is opened, and how it tells of connections that come and go.

#include "tests/client/async_fixture.hpp"

using namespace test;

BOOST_FIXTURE_TEST_SUITE(opening, Async)

BOOST_AUTO_TEST_CASE(open_takes_the_form_that_rpcbench_serve_prints) {
    const std::string port = std::to_string(server.port());
    for (const std::string& name :
         {"rdma://127.0.0.1:" + port, " RDMA://127.0.0.%31:" + port + "/"}) {
        owner.reset(transport = xprtrdma_open(name.c_str(), "provider=iwarp"));
        BOOST_REQUIRE_MESSAGE(owner, xprtrdma_last_error());
        BOOST_CHECK_EQUAL(status_of(transport).server, server.address());
    }
    BOOST_CHECK(xprtrdma_open(("tcp://127.0.0.1:" + port).c_str(), "provider=iwarp") == nullptr);
    BOOST_CHECK(errno == EINVAL && contains(xprtrdma_last_error(), "is not an address"));
}

BOOST_AUTO_TEST_CASE(open_refuses_the_options_for_tcp) {
    for (const std::string option : {"proto=tcp", "fallback=tcp"}) {
        const std::string options = "provider=iwarp," + option;
        BOOST_CHECK(xprtrdma_open(server.address().c_str(), options.c_str()) == nullptr);
        BOOST_CHECK(errno == EINVAL && contains(xprtrdma_last_error(), "leave out " + option));
    }
}

BOOST_AUTO_TEST_CASE(with_bg_calls_queue_until_the_server_is_there) {
    owner.reset();
    server.stop();
    open("bg");
    const Echo& patient = start(5001);
    BOOST_CHECK_EQUAL(finish(start(10, 0, 50)).reply.error, ETIMEDOUT);
    BOOST_CHECK_GE(counter(transport, "connect_failures"), 1U);
    BOOST_CHECK(patient.ends == 0 && status_of(transport).connected == 0);
    server.start();
    BOOST_CHECK(finish(patient).good());
    BOOST_CHECK_EQUAL(counter(transport, "reconnects"), 0U);
}

BOOST_AUTO_TEST_CASE(the_watcher_hears_of_each_connection_and_its_call_goes_first) {
    open("bg,nconnect=2");
    std::array<std::string, 2> heard;
    std::vector<const Echo*> binds;
    std::function<void(int, int)> changed = [&](int connection, int up) {
        heard.at(connection) += up != 0 ? '+' : '-';
        BOOST_CHECK_EQUAL(status_of(transport, connection).connected, up);
        if (up != 0) {
            binds.push_back(&start(9000));
        }
    };
    const auto forward = [](void* context, int connection, int up) {
        (*static_cast<std::function<void(int, int)>*>(context))(connection, up);
    };
    BOOST_REQUIRE_EQUAL(xprtrdma_watch_connections(transport, forward, &changed), 0);
    const auto until_heard = [&](const std::string& wanted) {
        await([&] {
            xprtrdma_process(transport, 0);
            return heard[0] == wanted && heard[1] == wanted;
        });
    };
    until_heard("+");
    BOOST_CHECK(all_good());
    server.stop();
    until_heard("+-");
    // These wait ahead of the watcher's calls. The new server answers in order.
    std::vector<bool> bound_first;
    for (int i = 0; i < 8; ++i) {
        start(10).then = [&] {
            bound_first.push_back(std::ranges::count(binds, 1, &Echo::ends) > 2);
        };
    }
    server.start();
    until_heard("+-+");
    BOOST_CHECK(all_good());
    BOOST_CHECK(bound_first.size() == 8 && bound_first.front());
    // Only the watcher's calls are large enough for a Read chunk.
    BOOST_CHECK_EQUAL(counter(transport, "read_chunks", 0), 2U);
    BOOST_CHECK_EQUAL(counter(transport, "read_chunks", 1), 2U);
    owner.reset();
    BOOST_CHECK_EQUAL(heard[0], "+-+");
}

BOOST_AUTO_TEST_SUITE_END()
