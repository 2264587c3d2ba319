// Threads that are cancelled inside the library. The sanitizers do not run these, since they lose
// track of a thread that is cancelled in a system call.

#include <sys/mman.h>

#include "tests/client/connected.hpp"
#include "tests/support/thread.hpp"

using namespace test;

namespace {

constexpr std::uint32_t result_size = 300'000;

/// A call that lends the server a buffer, which its thread takes back as it unwinds.
class Borrower {
public:
    explicit Borrower(const Clnt& client) : thread([this, &client] { run(client); }) {}

    Data buffer = Data(result_size);
    clnt_stat status = RPC_FAILED;
    /// The transport's count, as the caller's frame ended.
    std::uint64_t cancels = 0;
    CancellableThread thread;

private:
    void run(const Clnt& client) {
        const std::shared_ptr<void> at_end(nullptr, [&](void*) {
            xprtrdma_get_counter(clnt_rdma_transport(client.get()), XPRTRDMA_ALL, "cancels",
                                 &cancels);
        });
        clnt_rdma_set_destination(client.get(), buffer.data(), buffer.size());
        status = call(
            client.get(), make,
            [](XDR* xdr) {
                return put(xdr, {result_size, 0});
            },
            [&](XDR* xdr) { return get(xdr) == result_size && get_opaque(xdr, buffer); });
    }
};

std::atomic<unsigned>* ended_servers = nullptr;

/// Serves in one thread after another, and cancels each.
void run_and_cancel() {
    for (int i = 0; i < 100'000; ++i) {
        CancellableThread thread(svc_run);
        usleep(2000);
        *ended_servers += thread.cancel() ? 1 : 0;
    }
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(cancelling, Connected)

BOOST_AUTO_TEST_CASE(a_leader_or_a_follower_ends_behind_the_fence_and_the_other_goes_on) {
    for (const bool leader : {true, false}) {
        BOOST_REQUIRE(works(client));
        const std::uint64_t before = counter(transport, "cancels");
        server.pause();
        Borrower first(client);
        await([&] { return status_of(transport).in_flight == 1; });
        Borrower second(client);
        await([&] { return status_of(transport).in_flight == 2; });
        Borrower& cancelled = leader ? first : second;
        Borrower& other = leader ? second : first;

        BOOST_CHECK(cancelled.thread.cancel());
        BOOST_CHECK_EQUAL(cancelled.cancels, before + 1);
        server.resume();
        BOOST_CHECK(!other.thread.join());
        BOOST_CHECK_EQUAL(other.status, RPC_SUCCESS);
        BOOST_CHECK(other.buffer == pattern(result_size, result_size));
        BOOST_CHECK(works(client));
        BOOST_CHECK(cancelled.buffer == Data(result_size));
    }
}

BOOST_AUTO_TEST_CASE(a_thread_that_waits_for_room_in_the_queue_ends) {
    const Clnt narrow = connect_to(server, "maxqueue=1");
    xprtrdma_transport* const own = clnt_rdma_transport(narrow.get());
    server.pause();
    Borrower first(narrow);
    await([&] { return status_of(own).in_flight == 1; });
    Borrower second(narrow);
    await([&] { return counter(own, "full_queues") > 0; });
    BOOST_CHECK(second.thread.cancel());
    server.resume();
    first.thread.join();
    BOOST_CHECK_EQUAL(first.status, RPC_SUCCESS);
    BOOST_CHECK_EQUAL(counter(own, "calls"), 1U);
}

BOOST_AUTO_TEST_CASE(a_busy_caller_ends_whether_it_sleeps_or_spins) {
    for (const char* options : {"", "busy_poll=1000000"}) {
        const Clnt busy = connect_to(server, options);
        for (int round = 0; round < 5; ++round) {
            std::atomic<int> echoed = 0;
            CancellableThread thread([&] {
                while (echoed < 1'000'000 && echoes(busy, 10, 1)) {
                    ++echoed;
                }
            });
            await([&] { return echoed > 2; });
            BOOST_CHECK(thread.cancel());
        }
        BOOST_CHECK(works(busy));
    }
}

BOOST_AUTO_TEST_CASE(a_thread_that_is_connecting_ends_and_leaves_nothing_open) {
    server.pause();
    const std::ptrdiff_t before = open_descriptors();
    CancellableThread thread([&] {
        clnt_rdma_create(server.address().c_str(), declared_program, 1,
                         (site().options + ",connect_timeout=60").c_str());
    });
    // The epoll set, the timer and the connection.
    await([&] { return open_descriptors() >= before + 3; });
    BOOST_CHECK(thread.cancel());
    // An iWARP driver cannot cancel an attempt. A later one frees it, once it has ended.
    if (contains(status_of(transport).device, "siw")) {
        server.resume();
        await([&] {
            connect_to(server);
            return open_descriptors() == before;
        });
    }
    BOOST_CHECK_EQUAL(open_descriptors(), before);
}

BOOST_AUTO_TEST_CASE(a_wait_on_the_non_blocking_interface_ends_and_the_transport_goes_on) {
    const Transport plain(xprtrdma_open(server.address().c_str(), site().options.c_str()));
    BOOST_REQUIRE(plain);
    for (xprtrdma_transport* const each : {plain.get(), transport}) {
        BOOST_CHECK(is_cancellation_point([&] { xprtrdma_process(each, -1); }));
        BOOST_CHECK_EQUAL(xprtrdma_process(each, 0), 0);
    }
    BOOST_CHECK(works(client));
}

BOOST_AUTO_TEST_CASE(functions_that_do_not_wait_finish_first) {
    Transport plain(xprtrdma_open(server.address().c_str(), site().options.c_str()));
    SVCXPRT* const service = svc_rdma_create((site().host + ":0").c_str(), site().options.c_str());
    BOOST_REQUIRE(plain && service != nullptr);
    Data message = encoded([](XDR* xdr) {
        return put(xdr, {7, CALL, 2, declared_program, 1, echo, 0, 0, 0, 0, 0, 0});
    });
    const iovec part{message.data(), message.size()};
    int error = 0;
    const auto done = [](void* context, const xprtrdma_reply* reply) {
        pthread_testcancel();
        *static_cast<int*>(context) = reply->error;
    };
    const xprtrdma_call given{sizeof given, &part, 1, nullptr, 0, 0, 0, done, &error};
    xprtrdma_set_log(
        XPRTRDMA_LOG_DEBUG, [](void*, int, const char*) { pthread_testcancel(); }, nullptr);
    server.pause();
    BOOST_CHECK(!is_cancellation_point([&] {
        xprtrdma_submit(plain.get(), &given);
        xprtrdma_list_devices([](void*, const xprtrdma_device*) { pthread_testcancel(); }, nullptr);
        plain.reset();
        client.reset();
        svc_getreq_common(service->xp_fd);
        svc_destroy(service);
    }));
    xprtrdma_set_log(0, nullptr, nullptr);
    BOOST_CHECK_EQUAL(error, ECANCELED);
}

BOOST_AUTO_TEST_CASE(a_busy_svc_run_ends_and_another_thread_serves_on) {
    void* const shared = mmap(nullptr, sizeof *ended_servers, PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    BOOST_REQUIRE(shared != MAP_FAILED);
    ended_servers = new (shared) std::atomic<unsigned>(0);
    Site where = site();
    where.run = run_and_cancel;
    const EchoServer restless(where);
    const Clnt busy = connect_to(restless);
    const unsigned enough = *ended_servers + 20;
    for (std::uint32_t i = 0; i < 100'000 && *ended_servers < enough; ++i) {
        BOOST_REQUIRE(echoes(busy, 5000, i));
    }
    BOOST_CHECK_GE(*ended_servers, enough);
    BOOST_CHECK_EQUAL(counter(clnt_rdma_transport(busy.get()), "connects"), 1U);
}

BOOST_AUTO_TEST_SUITE_END()
