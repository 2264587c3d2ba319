// What the threads of one CLIENT do without its lock.

#include <dlfcn.h>

#include <future>

#include "tests/client/connected.hpp"

using namespace test;

namespace {

/// Runs in each of the two functions below, on the thread that has set it.
thread_local std::function<void()> in_driver;

template <typename Function>
Function* real(const char* name) {
    if (in_driver) {
        in_driver();
    }
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

/// Whether another thread can make a whole call now. If not, that thread is left to end later.
struct Bystander {
    bool gets_through(const Clnt& client) {
        calls.push_back(std::async(std::launch::async, [&] { return echoes(client, 10, 1); }));
        return calls.back().wait_for(std::chrono::seconds(20)) == std::future_status::ready &&
               calls.back().get();
    }
    std::vector<std::future<bool>> calls;
};

/// With no destination, the result goes through a pool buffer.
bool fetches(const Clnt& client, std::uint32_t size) {
    Data result(size);
    return call(
               client.get(), make,
               [&](XDR* xdr) {
                   return put(xdr, {size, 0});
               },
               [&](XDR* xdr) { return expect(xdr, {size}) && get_opaque(xdr, result); }) ==
               RPC_SUCCESS &&
           result == pattern(size, size);
}

}  // namespace

// The library finds these two before libibverbs's.
extern "C" XPRTRDMA_API void* ibv_reg_mr_iova2(void* domain, void* start, std::size_t length,
                                               std::uint64_t iova, unsigned access) {
    return real<decltype(ibv_reg_mr_iova2)>("ibv_reg_mr_iova2")(domain, start, length, iova,
                                                                access);
}

extern "C" XPRTRDMA_API int ibv_dereg_mr(void* region) {
    return real<decltype(ibv_dereg_mr)>("ibv_dereg_mr")(region);
}

BOOST_FIXTURE_TEST_SUITE(unlocked, Connected)

BOOST_AUTO_TEST_CASE(xdr_routines_run_on_their_own_thread_and_hold_up_no_other) {
    // The reply lies in a receive buffer, a Write chunk's buffer or the Reply chunk.
    for (const auto& [program, size] : {std::pair{declared_program, 100},
                                        {declared_program, 90'001},
                                        {undeclared_program, 90'001}}) {
        const Clnt own = connect_to(server, "maxpayload=128k", program);
        Bystander bystander;
        const auto alone = [&, caller = std::this_thread::get_id()] {
            return std::this_thread::get_id() == caller && bystander.gets_through(own);
        };
        const Data data = pattern(size, 7);
        Data back(size);
        BOOST_CHECK_EQUAL(
            call(
                own.get(), echo,
                [&](XDR* xdr) { return put(xdr, {7}) && alone() && put_opaque(xdr, data); },
                [&](XDR* xdr) { return expect(xdr, {7}) && alone() && get_opaque(xdr, back); }),
            RPC_SUCCESS);
        BOOST_CHECK(back == data);
    }
}

BOOST_AUTO_TEST_CASE(a_reply_outlasts_its_connection_while_it_is_decoded) {
    constexpr std::uint32_t size = 90'001;
    Data back(size);
    Bystander bystander;
    const Routine decode = [&](XDR* xdr) {
        server.stop();
        server.start();
        return bystander.gets_through(client) && fetches(client, size - 1) && expect(xdr, {size}) &&
               get_opaque(xdr, back);
    };
    BOOST_CHECK_EQUAL(call(
                          client.get(), make,
                          [&](XDR* xdr) {
                              return put(xdr, {size, 0});
                          },
                          decode),
                      RPC_SUCCESS);
    BOOST_CHECK(back == pattern(size, size));
    BOOST_CHECK_EQUAL(counter(transport, "reconnects"), 1U);
}

BOOST_AUTO_TEST_CASE(a_destination_stays_busy_until_its_reply_has_been_decoded) {
    for (const char* strategy :
         {"strategy=auto", "strategy=fmr", "strategy=prereg", "strategy=bounce"}) {
        const Clnt own = connect_to(server, strategy);
        xprtrdma_transport* const its = clnt_rdma_transport(own.get());
        // Inline, and in a Write chunk.
        for (const std::uint32_t size : {100, 90'001}) {
            BOOST_TEST_INFO_SCOPE(strategy << ", size " << size);
            Data into(size);
            const auto deregister = [&] { return xprtrdma_deregister(its, into.data()); };
            BOOST_REQUIRE_EQUAL(xprtrdma_register(its, into.data(), size), 0);
            BOOST_REQUIRE_EQUAL(clnt_rdma_set_destination(own.get(), into.data(), size), 0);
            int meanwhile = 0;
            const Routine encode = [&](XDR* xdr) { return put(xdr, {size, 0}); };
            const Routine decode = [&](XDR* xdr) {
                meanwhile = std::async(std::launch::async, deregister).get();
                return expect(xdr, {size}) && get_opaque(xdr, into);
            };
            BOOST_CHECK_EQUAL(call(own.get(), make, encode, decode), RPC_SUCCESS);
            BOOST_CHECK(into == pattern(size, size));
            BOOST_CHECK_EQUAL(meanwhile, -EBUSY);
            BOOST_CHECK_EQUAL(deregister(), 0);
        }
    }
}

BOOST_AUTO_TEST_CASE(threads_share_memory_that_is_enough_for_only_two) {
    for (const char* strategy :
         {"strategy=auto", "strategy=fmr", "strategy=prereg", "strategy=bounce"}) {
        const Clnt own =
            connect_to(server, std::string("maxpayload=256k,maxpinned=1m,") + strategy);
        std::vector<std::future<bool>> threads;
        for (std::uint32_t index = 0; index < 6; ++index) {
            threads.push_back(std::async(std::launch::async, [&, index] {
                return echoes(own, 200'001, index) && fetches(own, 200'000 + index) &&
                       echoes(own, 30'001, index);
            }));
        }
        for (std::future<bool>& thread : threads) {
            BOOST_CHECK_MESSAGE(thread.get(), strategy);
        }
    }
}

BOOST_AUTO_TEST_SUITE_END()

// Only on verbs: iWARP's registration is an entry in a table.
BOOST_FIXTURE_TEST_SUITE(driver_calls, Connected)

BOOST_AUTO_TEST_CASE(registering_and_deregistering_hold_up_no_other_thread) {
    for (const char* strategy :
         {"strategy=auto", "strategy=fmr", "strategy=prereg", "strategy=bounce"}) {
        BOOST_TEST_INFO_SCOPE(strategy);
        const Clnt own = connect_to(server, strategy);
        const bool pins_pool =
            status_of(clnt_rdma_transport(own.get())).strategy == std::string("fmr");
        const auto calls = [&] { return echoes(own, 300'001, 1) && fetches(own, 1000); };
        BOOST_REQUIRE(calls());
        // Asking for the descriptor takes the lock.
        std::vector<std::future<int>> asked;
        unsigned unlocked = 0;
        in_driver = [&] {
            asked.push_back(std::async(
                std::launch::async, [&] { return xprtrdma_fd(clnt_rdma_transport(own.get())); }));
            unlocked += asked.back().wait_for(std::chrono::seconds(5)) == std::future_status::ready;
        };
        const bool good = calls();
        in_driver = nullptr;
        BOOST_CHECK(good);
        // Both payloads of the echo are pinned and unpinned. So is the pool's buffer, by fmr.
        BOOST_CHECK_EQUAL(asked.size(), pins_pool ? 6U : 4U);
        BOOST_CHECK_EQUAL(unlocked, asked.size());
    }
}

BOOST_AUTO_TEST_SUITE_END()
