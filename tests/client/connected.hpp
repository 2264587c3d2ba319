#pragma once

// A server and a CLIENT on either provider. The arguments after "--" are the server's address and
// the options of both ends.

#include "tests/client/echo_server.hpp"

namespace test {

inline Site site(std::function<void()> before_serving = [] {}) {
    const auto& suite = boost::unit_test::framework::master_test_suite();
    Site site{.before_serving = std::move(before_serving)};
    if (suite.argc == 3) {
        site.host = suite.argv[1];
        site.options = suite.argv[2];
    }
    return site;
}

inline bool on_iwarp() {
    return contains(site().options, "iwarp");
}

/// On verbs, such a test is reported as skipped.
inline boost::unit_test::precondition only_on_iwarp() {
    return boost::unit_test::precondition([](auto) { return on_iwarp(); });
}

inline Clnt connect_to(const EchoServer& server, const std::string& more = "",
                       std::uint32_t program = declared_program) {
    const std::string options = site().options + "," + more;
    Clnt client(clnt_rdma_create(server.address().c_str(), program, 1, options.c_str()));
    BOOST_REQUIRE_MESSAGE(client, xprtrdma_last_error());
    return client;
}

inline bool works(const Clnt& client, std::uint32_t seed = 1) {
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

}  // namespace test
