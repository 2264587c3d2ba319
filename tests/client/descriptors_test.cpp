// What the transports of a process share on verbs, and what they do not. These run inside the
// guest.

#include <sys/epoll.h>

#include "base/descriptor.hpp"
#include "tests/client/connected.hpp"
#include "tests/support/child.hpp"

using namespace test;

namespace {

/// How many of a kind of resource this process has on any device.
int own(const std::string& kind) {
    const std::string command = "rdma resource show " + kind + " pid " + std::to_string(getpid());
    FILE* const lines = popen(command.c_str(), "r");
    BOOST_REQUIRE(lines != nullptr);
    int count = 0;
    for (int letter = 0; (letter = fgetc(lines)) != EOF;) {
        count += letter == '\n' ? 1 : 0;
    }
    BOOST_REQUIRE_EQUAL(pclose(lines), 0);
    return count;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(sharing_a_device, Connected, *boost::unit_test::disabled())

BOOST_AUTO_TEST_CASE(a_child_that_has_closed_librdmacms_descriptors_is_refused) {
    BOOST_REQUIRE(works(client));
    BOOST_CHECK(in_child([&] {
        return keeps_its_files_across_a_fork() &&
               xprtrdma_open(server.address().c_str(), site().options.c_str()) == nullptr &&
               errno == EBADF;
    }));
}

BOOST_AUTO_TEST_CASE(each_further_transport_takes_four_descriptors_and_a_domain_of_its_own) {
    const EchoServer other_server(site());
    BOOST_REQUIRE(works(client));
    const auto descriptors = open_descriptors();
    const int domains = own("pd");
    {
        std::vector<Transport> further;
        for (const EchoServer* each : {&other_server, &std::as_const(server), &other_server}) {
            further.emplace_back(xprtrdma_open(each->address().c_str(), site().options.c_str()));
            BOOST_REQUIRE_MESSAGE(further.back(), xprtrdma_last_error());
            BOOST_CHECK_EQUAL(open_descriptors() - descriptors, 4 * std::ssize(further));
        }
        BOOST_CHECK_EQUAL(own("pd") - domains, 3);
        further.emplace_back(xprtrdma_clone(transport));
        BOOST_CHECK_EQUAL(open_descriptors() - descriptors, 16);
    }
    BOOST_CHECK_EQUAL(open_descriptors(), descriptors);
    check_undisturbed();
}

// Linux would refuse the 101st, if they all watched the same descriptor of the device.
BOOST_AUTO_TEST_CASE(many_transports_fit_into_nested_epoll_sets) {
    const xprtrdma::Descriptor inner(epoll_create1(0));
    const xprtrdma::Descriptor outer(epoll_create1(0));
    epoll_event readable{EPOLLIN, {}};
    BOOST_REQUIRE_EQUAL(epoll_ctl(outer.get(), EPOLL_CTL_ADD, inner.get(), &readable), 0);
    const auto descriptors = open_descriptors();
    const std::string options = site().options + ",strategy=fmr";
    std::vector<Transport> all;
    while (all.size() < 101) {
        all.emplace_back(xprtrdma_open(server.address().c_str(), options.c_str()));
        BOOST_REQUIRE_MESSAGE(all.back(), xprtrdma_last_error());
        const int fd = xprtrdma_fd(all.back().get());
        BOOST_REQUIRE_EQUAL(epoll_ctl(inner.get(), EPOLL_CTL_ADD, fd, &readable), 0);
    }
    BOOST_CHECK_EQUAL(open_descriptors() - descriptors, 4 * 101 + 2 * 4);
}

BOOST_AUTO_TEST_CASE(all_that_share_a_device_outlive_a_change_of_credentials) {
    BOOST_CHECK(in_child([&] {
        const std::array clients{connect_to(server), connect_to(server)};
        const auto both_work = [&] { return works(clients[0]) && works(clients[1]); };
        BOOST_REQUIRE(both_work());
        const auto descriptors = open_descriptors();
        return change_credentials() && both_work() && open_descriptors() == descriptors;
    }));
    check_undisturbed();
}

BOOST_AUTO_TEST_SUITE_END()
