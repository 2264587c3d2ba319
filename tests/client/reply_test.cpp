// What a dispatch routine does after svc_sendreply does not hold up its reply.

#include "tests/client/connected.hpp"

using namespace test;

namespace {

/// Inline; by RDMA Write; and on iWARP, more than one turn gives to the socket.
std::vector<std::uint32_t> reply_sizes() {
    if (on_iwarp()) {
        return {8, 300'001, 4 * mib};
    }
    return {8, 300'001};
}

void check_replied(Procedure procedure, std::uint32_t size, const std::string& server_options) {
    Site where = site();
    where.options += ",maxmsg=4100k," + server_options;
    const EchoServer server(where);
    const Clnt client = connect_to(server, "maxpayload=4m");
    const Answer answer = ask(client, procedure, size, {}, size, {20, 0});
    BOOST_CHECK_MESSAGE(
        answer.status == RPC_SUCCESS && answer.data == pattern(size, size),
        size << " bytes with '" << server_options << "': " << xprtrdma_last_error());
}

}  // namespace

BOOST_AUTO_TEST_SUITE(replying)

BOOST_AUTO_TEST_CASE(a_reply_arrives_while_its_routine_goes_on) {
    for (const std::uint32_t size : reply_sizes()) {
        check_replied(make_and_hang, size, "");
    }
    check_replied(make_and_hang, reply_sizes().back(), "inplace");
}

BOOST_AUTO_TEST_CASE(a_reply_outlives_svc_destroy_and_exit) {
    for (const char* options : {"", "batch"}) {
        for (const std::uint32_t size : reply_sizes()) {
            check_replied(make_and_exit, size, options);
        }
    }
}

BOOST_AUTO_TEST_CASE(on_iwarp_the_server_goes_on_without_a_client_that_takes_no_replies,
                     *only_on_iwarp()) {
    Site where = site();
    where.options += ",maxmsg=4100k";
    const EchoServer server(where);
    const Clnt slow = connect_to(server, "maxreply=4100k,maxpayload=4m", undeclared_program);
    const Clnt other = connect_to(server);
    BOOST_REQUIRE(echoes(slow, 10, 1));
    server.pause();
    for (int i = 0; i < 2; ++i) {
        ask(slow, make, 4 * mib, {}, 0, {0, 0});
    }
    server.resume();
    BOOST_CHECK(works(other));
    BOOST_CHECK(echoes(slow, 10, 2));
    BOOST_CHECK_EQUAL(counter(clnt_rdma_transport(slow.get()), "replies"), 4U);
}

BOOST_AUTO_TEST_CASE(a_client_beyond_maxconn_is_told_that_it_was_rejected) {
    Site where = site();
    where.options += ",maxconn=1";
    const EchoServer server(where);
    const Clnt first = connect_to(server);
    const Transport second(xprtrdma_open(server.address().c_str(), site().options.c_str()));
    BOOST_CHECK(!second && errno == ECONNREFUSED);
    BOOST_CHECK_MESSAGE(!on_iwarp() || contains(xprtrdma_last_error(), "rejected the request"),
                        xprtrdma_last_error());
    BOOST_CHECK(works(first));
}

BOOST_AUTO_TEST_SUITE_END()
