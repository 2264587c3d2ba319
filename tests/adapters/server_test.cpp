// Our responder, where a real adapter differs from the software devices. It runs in a child
// process, so that it can have another adapter than its clients, and counts of its own.

#include <infiniband/verbs.h>
#include <poll.h>
#include <sys/mman.h>

#include <set>

#include "tests/adapters/regions.hpp"
#include "tests/client/echo_server.hpp"

using namespace test;

namespace {

constexpr const char* rxe = "192.0.2.1";
constexpr const char* siw = "10.0.2.15";

/// What the model in the server's process has seen.
struct Seen {
    adapter_counts counts;
    std::size_t region_count;
    std::array<adapter_region, 64> regions;

    [[nodiscard]] std::vector<adapter_region> used_for(unsigned use) const {
        return only_used_for({regions.begin(), regions.begin() + region_count}, use);
    }
};

Seen& shared_report() {
    static void* const memory =
        mmap(nullptr, sizeof(Seen), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return *static_cast<Seen*>(memory);
}

/// As svc_run, with a report before each wait.
void serve_and_report() {
    for (;;) {
        Seen& report = shared_report();
        report.counts = adapter_get_counts();
        report.region_count = adapter_get_regions(report.regions.data(), report.regions.size());
        std::vector<pollfd> waiting(svc_pollfd, svc_pollfd + svc_max_pollfd);
        if (const int ready = poll(waiting.data(), waiting.size(), -1); ready > 0) {
            svc_getreq_poll(waiting.data(), ready);
        }
    }
}

/// The server starts with the profile that is in force.
class Reporting {
public:
    explicit Reporting(const char* host, const std::string& options = "")
        : server_({.host = host, .options = "provider=verbs," + options, .run = serve_and_report}) {
    }

    [[nodiscard]] Clnt connect(const char* options = "") const {
        CLIENT* client = clnt_rdma_create(server_.address().c_str(), declared_program, 1, options);
        BOOST_REQUIRE_MESSAGE(client != nullptr, xprtrdma_last_error());
        return Clnt(client);
    }

    /// The report covers every earlier call, because the server makes it before it takes another.
    [[nodiscard]] Seen seen(const Clnt& client) const {
        BOOST_REQUIRE_EQUAL(ask(client, count).status, RPC_SUCCESS);
        server_.pause();
        const Seen copy = report_;
        server_.resume();
        BOOST_REQUIRE_LE(copy.region_count, copy.regions.size());
        return copy;
    }

private:
    const Seen& report_ = shared_report();
    EchoServer server_;
};

/// Each call has one key, so a server may invalidate it. False at the first that goes wrong.
bool single_key_calls_work(const Clnt& client) {
    for (int i = 0; i < 5; ++i) {
        const Answer answer = ask(client, make, 9000, {}, 9000, {10, 0});
        if (answer.status != RPC_SUCCESS || answer.data != pattern(9000, 9000)) {
            return false;
        }
    }
    return counter(clnt_rdma_transport(client.get()), "reconnects") == 0;
}

/// Two clients with windows, one after the other. Returns the server's counts.
adapter_counts serve_clients_that_allow_invalidation() {
    const Reporting server(rxe);
    adapter_reset("mlx5");
    BOOST_REQUIRE(single_key_calls_work(server.connect("strategy=frwr")));
    const Clnt second = server.connect("strategy=frwr");
    BOOST_REQUIRE(single_key_calls_work(second));
    return server.seen(second).counts;
}

}  // namespace

BOOST_AUTO_TEST_CASE(on_iwarp_only_each_clients_own_read_sinks_are_remotely_writable) {
    for (const char* adapter : {"cxgb4", "irdma"}) {
        BOOST_TEST_INFO_SCOPE(adapter);
        adapter_reset(adapter);
        const Reporting server(siw);
        const std::array clients{server.connect("soft,timeo=100,retrans=0"),
                                 server.connect("soft,timeo=100,retrans=0")};
        // A buffer that is given back could serve the next call in another role.
        for (const Clnt& client : clients) {
            BOOST_REQUIRE(single_key_calls_work(client));
            BOOST_REQUIRE(echoes(client, 9000, 1) && echoes(client, 9000, 2));
            BOOST_REQUIRE(single_key_calls_work(client));
        }
        const Seen seen = server.seen(clients[0]);
        std::set<const void*> domains;
        for (const adapter_region& sink : seen.used_for(ADAPTER_USE_READ_SINK)) {
            BOOST_CHECK_EQUAL(sink.uses, ADAPTER_USE_READ_SINK);
            domains.insert(sink.domain);
        }
        BOOST_CHECK_EQUAL(domains.size(), clients.size());
        const std::vector others = seen.used_for(ADAPTER_USE_MESSAGE | ADAPTER_USE_WRITE_SOURCE);
        BOOST_REQUIRE(!others.empty());
        BOOST_CHECK_EQUAL(count_with(others, IBV_ACCESS_REMOTE_WRITE), 0U);
        BOOST_CHECK_EQUAL(count_with(seen.used_for(~0U), IBV_ACCESS_REMOTE_READ), 0U);
    }
}

BOOST_AUTO_TEST_CASE(on_roce_no_memory_of_the_server_is_remotely_writable) {
    adapter_reset("irdma");
    const Reporting server(rxe);
    const Clnt client = server.connect();
    BOOST_REQUIRE(echoes(client, 9000, 1));
    const Seen seen = server.seen(client);
    BOOST_CHECK(!seen.used_for(ADAPTER_USE_READ_SINK).empty());
    BOOST_CHECK_EQUAL(count_with(seen.used_for(~0U), IBV_ACCESS_REMOTE_WRITE), 0U);
}

BOOST_AUTO_TEST_CASE(a_server_on_mlx5_sends_with_invalidate) {
    adapter_reset("mlx5");
    BOOST_CHECK_EQUAL(serve_clients_that_allow_invalidation().sends_with_invalidate, 10U);
}

BOOST_AUTO_TEST_CASE(a_refused_send_with_invalidate_is_sent_plain_and_not_tried_again) {
    adapter_reset("mlx5");
    adapter_profile_in_force()->send_with_invalidate = ADAPTER_SEND_WITH_INVALIDATE_REFUSED;
    const Reporting server(rxe);
    adapter_reset("mlx5");
    const std::array clients{server.connect("strategy=frwr"), server.connect("strategy=frwr")};
    for (const Clnt& client : clients) {
        BOOST_REQUIRE(single_key_calls_work(client));
        BOOST_CHECK_EQUAL(counter(clnt_rdma_transport(client.get()), "local_invalidations"), 5U);
    }
    BOOST_CHECK_EQUAL(server.seen(clients[0]).counts.refused_posts, 1U);
}

BOOST_AUTO_TEST_CASE(servers_on_mana_and_bnxt_re_serve_clients_that_allow_invalidation) {
    for (const char* adapter : {"mana", "bnxt_re"}) {
        BOOST_TEST_INFO_SCOPE(adapter);
        adapter_reset(adapter);
        BOOST_CHECK_EQUAL(serve_clients_that_allow_invalidation().sends_with_invalidate, 0U);
    }
}

BOOST_AUTO_TEST_CASE(the_servers_payloads_have_relaxed_ordering_unless_it_is_turned_off) {
    for (const bool relaxed : {true, false}) {
        adapter_reset("mlx5");
        const Reporting server(rxe, relaxed ? "" : "norelaxed_ordering");
        const Clnt client = server.connect();
        BOOST_REQUIRE(echoes(client, 9000, 1));
        const Seen seen = server.seen(client);
        const std::vector payloads =
            seen.used_for(ADAPTER_USE_READ_SINK | ADAPTER_USE_WRITE_SOURCE);
        BOOST_REQUIRE(!payloads.empty());
        BOOST_CHECK_EQUAL(count_with(payloads, IBV_ACCESS_RELAXED_ORDERING),
                          relaxed ? payloads.size() : 0);
        BOOST_CHECK_EQUAL(
            count_with(seen.used_for(ADAPTER_USE_MESSAGE), IBV_ACCESS_RELAXED_ORDERING), 0U);
    }
}

BOOST_AUTO_TEST_CASE(the_servers_queue_pairs_get_its_ack_timeout) {
    adapter_reset("mlx5");
    const Reporting server(rxe, "ack_timeout=21");
    BOOST_CHECK_EQUAL(server.seen(server.connect()).counts.ack_timeout, 21U);
}
