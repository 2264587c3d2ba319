// What only the verbs provider does. The suite verbs_lab changes the guest's devices as root.

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "tests/provider/pair.hpp"
#include "xprt/verbs/protection_domain.hpp"
#include "xprt/verbs/verbs.hpp"

namespace xprtrdma::provider_test {
namespace {

Fault fault_of(const std::function<void()>& action) {
    try {
        action();
    } catch (const Error& error) {
        return error.fault();
    }
    return {};
}

void open_verbs() {
    Poller poller;
    xprt::verbs::open({}, poller);
}

/// Runs in the background until `wait`.
class Command : Immovable {
public:
    explicit Command(const char* line) : pipe_(popen(line, "w")) {}
    ~Command() { wait(); }
    int wait() { return pipe_ != nullptr ? pclose(std::exchange(pipe_, nullptr)) : -1; }

private:
    FILE* pipe_;
};

/// Counts the calls into a device's driver.
struct DriverCalls : Immovable {
    explicit DriverCalls(mr::ProtectionDomain& device)
        : context(static_cast<xprt::verbs::ProtectionDomain&>(device).pd()->context) {
        real = context->ops;
        context->ops.post_send = [](ibv_qp* qp, ibv_send_wr* first, ibv_send_wr** refused) {
            ++sends;
            return real.post_send(qp, first, refused);
        };
        context->ops.post_recv = [](ibv_qp* qp, ibv_recv_wr* first, ibv_recv_wr** refused) {
            ++receives;
            return real.post_recv(qp, first, refused);
        };
        context->ops.req_notify_cq = [](ibv_cq* cq, int solicited) {
            ++arms;
            return real.req_notify_cq(cq, solicited);
        };
    }
    ~DriverCalls() { context->ops = real; }

    ibv_context* context;
    static inline ibv_context_ops real{};
    static inline int sends = 0;
    static inline int receives = 0;
    static inline int arms = 0;
};

boost::test_tools::assertion_result no_device(boost::unit_test::test_unit_id /*unit*/) {
    return access("/sys/class/infiniband_verbs/uverbs0", F_OK) != 0;
}

}  // namespace

BOOST_AUTO_TEST_CASE(verbs_without_a_device_names_both_remedies,
                     *boost::unit_test::precondition(no_device)) {
    const Fault fault = fault_of(open_verbs);
    BOOST_TEST(fault.code() == ENODEV);
    BOOST_TEST(says(fault, "provider=iwarp"));
    BOOST_TEST(says(fault, "rdma link add"));
    BOOST_TEST(xprt::verbs::devices().empty());
}

BOOST_AUTO_TEST_SUITE(verbs_lab, *boost::unit_test::disabled())

BOOST_AUTO_TEST_CASE(the_device_list_says_where_windows_work) {
    std::string found;
    for (const auto& [provider, info] : xprt::list_devices()) {
        if (info.name == "rxe0" || info.name == "siw0") {
            BOOST_TEST((provider == xprt::ProviderKind::verbs && info.active && info.regions));
            BOOST_TEST(info.windows == (info.name == "rxe0"), info.note);
            BOOST_TEST(info.note.empty() == info.windows);
            BOOST_TEST(info.link == std::string(info.windows ? "RoCE" : "iWARP"));
            found += info.name;
        }
    }
    BOOST_TEST(found.size() == 8U);
}

BOOST_FIXTURE_TEST_CASE(a_flush_is_one_post_for_each_queue_and_spinning_never_arms, Pair) {
    connect();
    const xprt::Local memory = client->local(8);
    const DriverCalls calls(client->qp->protection_domain());
    client->qp->flush();
    for (int i = 0; i < 8; ++i) {
        client->qp->receive(memory);
        client->qp->send({.message = memory});
    }
    client->post(1);
    while (client->finished.empty() && client->is(State::established)) {
        poller.poll(100);
        client->poll(true);
    }
    BOOST_TEST(calls.sends == 1);
    BOOST_TEST(calls.receives == 1);
    BOOST_TEST(calls.arms == 0);
    poller.poll(20'000);
    client->poll(false);
    client->poll(false);
    BOOST_TEST(calls.arms == 1);
}

BOOST_FIXTURE_TEST_CASE(queues_are_clamped_to_the_device, Pair) {
    route.server = resolve("10.0.2.15", 1).front();
    client.emplace(provider->connect(route));
    until([&] { return client->is(State::resolved); });
    const xprt::QueueSizes sizes = client->qp->create({1U << 30, 4, 1U << 30});
    BOOST_TEST(sizes.send == 32768U);  // siw's limits
    BOOST_TEST(sizes.inline_data == 80U);
}

BOOST_FIXTURE_TEST_CASE(giving_up_on_an_iwarp_connect_does_not_wait_for_the_driver, Pair) {
    // A TCP listener that takes each request, and answers none.
    const Descriptor mute(socket(AF_INET, SOCK_STREAM, 0));
    route.server = resolve("10.0.2.15", 20153).front();
    const int yes = 1;
    BOOST_REQUIRE(setsockopt(mute.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) == 0);
    BOOST_REQUIRE(bind(mute.get(), route.server.get(), sizeof(sockaddr_in)) == 0);
    BOOST_REQUIRE(::listen(mute.get(), 4) == 0);
    dial();
    BOOST_REQUIRE(client->is(State::connecting));
    Descriptor request(accept(mute.get(), nullptr, nullptr));
    client.reset();
    listener.reset();
    provider.reset();
    // Had that waited, the driver would have timed out and closed its socket.
    pollfd closed{request.get(), POLLRDHUP, 0};
    BOOST_TEST(::poll(&closed, 1, 0) == 0);

    // Once the attempt has ended, a later one frees it.
    const auto open_descriptors = [] {
        return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
    };
    request.reset();
    const auto with_attempt = open_descriptors();
    for (int turn = 0; open_descriptors() >= with_attempt; ++turn) {
        BOOST_REQUIRE_LT(turn, 1000);
        usleep(10'000);
        xprt::verbs::open({}, poller)->connect(route);
    }
}

BOOST_FIXTURE_TEST_CASE(an_iwarp_port_that_tcp_holds_is_passed_over, Pair) {
    // The kernel may pick one of eight ports, and TCP has every other one.
    struct FewPorts {
        FewPorts() {
            std::getline(std::ifstream(path), before);
            std::ofstream(path) << "21000 21007";
        }
        ~FewPorts() { std::ofstream(path) << before; }
        const char* path = "/proc/sys/net/ipv4/ip_local_port_range";
        std::string before;
    } const few_ports;
    std::vector<Descriptor> held;
    for (std::uint16_t port = 21000; port < 21008; port += 2) {
        const int tcp = held.emplace_back(socket(AF_INET, SOCK_STREAM, 0)).get();
        const Address address = resolve("10.0.2.15", port).front();
        BOOST_REQUIRE(bind(tcp, address.get(), address.size()) == 0 && ::listen(tcp, 1) == 0);
    }
    for (int round = 0; round < 24; ++round) {
        BOOST_TEST(provider->listen(resolve("10.0.2.15", 0).front())->address().port() % 2 == 1);
    }

    route.server = resolve("10.0.2.15", 20049).front();
    for (int round = 0; !client || client->qp->fault().code() != EADDRINUSE; ++round) {
        BOOST_REQUIRE_LT(round, 40);
        dial();
        until([&] { return !client->is(State::connecting); });
    }
    BOOST_TEST((client->qp->break_kind() == xprt::QueuePair::Break::stale_connection));
}

BOOST_FIXTURE_TEST_CASE(staging_more_than_the_queue_holds_breaks_it, Pair) {
    connect();
    for (std::uint32_t i = 0; i < client->sizes.receive + 2; ++i) {
        client->qp->receive(client->inbox);
    }
    client->qp->flush();
    BOOST_TEST(client->qp->fault().code() == ENOBUFS);
    BOOST_TEST(client->qp->pending());
}

BOOST_FIXTURE_TEST_CASE(nfsd_accepts_and_a_closed_port_names_the_portlist, Pair) {
    for (const char* host : {"192.0.2.1", "10.0.2.15", "2001:db8::1", "2001:db8:1::15"}) {
        route.server = resolve(host, 20049).front();
        dial();
        until([&] { return !client->is(State::connecting); });
        BOOST_TEST(client->is(State::established), client->qp->fault().text());
        route.server = resolve(host, 20050).front();
        dial();
        until([&] { return client->is(State::broken); });
        BOOST_TEST(says(client->qp->fault(), "echo rdma 20050 > /proc/fs/nfsd/portlist"));
    }
}

BOOST_AUTO_TEST_CASE(a_loopback_listener_refuses_other_addresses) {
    Pair pair("127.0.0.1");
    pair.route.server = resolve("192.0.2.1", pair.route.server.port()).front();
    pair.dial();
    pair.until([&] { return pair.client->is(State::broken) || pair.server; });
    BOOST_TEST(pair.client->qp->fault().code() == ECONNREFUSED);
}

BOOST_AUTO_TEST_CASE(no_permission_names_the_device_files) {
    constexpr const char* path = "/dev/infiniband/rdma_cm";
    BOOST_REQUIRE(chmod(path, 0600) == 0 && seteuid(65534) == 0);
    const Fault fault = fault_of(open_verbs);
    BOOST_REQUIRE(seteuid(0) == 0 && chmod(path, 0666) == 0);
    BOOST_TEST(fault.code() == EACCES);
    BOOST_TEST(says(fault, "access to the files in /dev/infiniband"));
}

BOOST_AUTO_TEST_CASE(both_ends_and_the_listener_outlive_their_device) {
    constexpr const char* add = "rdma link add rxe_gone type rxe netdev gone";
    BOOST_REQUIRE_EQUAL(Command("ip link add gone up type dummy && "
                                "ip addr add 203.0.113.1/24 dev gone")
                            .wait(),
                        0);
    BOOST_REQUIRE_EQUAL(Command(add).wait(), 0);
    // Declared first, because a removal waits for the pair to let go.
    std::optional<Command> removal;
    Pair pair("203.0.113.1");
    const auto turn = [&] {
        pair.poller.poll(20'000);
        pair.run();
    };
    const auto connect_and_remove = [&] {
        pair.connect();
        removal.emplace("rdma link delete rxe_gone");
        pair.until([&] {
            return pair.client->qp->fault().code() == ENODEV &&
                   pair.server->qp->fault().code() == ENODEV;
        });
        BOOST_TEST(says(pair.client->qp->fault(), "rxe_gone"));
        pair.client.reset();
        pair.server.reset();
        // The listener may hear of it last, and lets go of the device by its next try.
        turn();
        turn();
        BOOST_REQUIRE_EQUAL(removal->wait(), 0);
    };
    connect_and_remove();
    pair.dial();
    BOOST_TEST(says(pair.client->qp->fault(), "no RDMA route to 203.0.113.1"));
    pair.client.reset();

    BOOST_REQUIRE_EQUAL(Command(add).wait(), 0);
    turn();
    connect_and_remove();
    BOOST_TEST(Command("ip link delete gone").wait() == 0);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace xprtrdma::provider_test
