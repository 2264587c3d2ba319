// The CLIENT, as a libtirpc program uses it.

#include <malloc.h>
#include <sys/time.h>

#include <fstream>
#include <future>
#include <thread>

#include "tests/client/echo_server.hpp"

using namespace test;

// Only a sanitizer's runtime has this.
extern "C" [[gnu::weak]] std::size_t __sanitizer_get_current_allocated_bytes();

namespace {

struct Tirpc {
    Tirpc() { connect(declared_program); }
    void connect(std::uint32_t program, const std::string& options = "") {
        client.reset();
        client.reset(clnt_rdma_create(server.address().c_str(), program, 1,
                                      ("provider=iwarp," + options).c_str()));
        BOOST_REQUIRE_MESSAGE(client, xprtrdma_last_error());
        transport = clnt_rdma_transport(client.get());
    }

    EchoServer server;
    Clnt client;
    xprtrdma_transport* transport = nullptr;
};

struct Footprint {
    std::size_t heap = 0;
    /// In pages; not taken under a sanitizer, which keeps what is freed.
    std::size_t mapped = 0;
    std::ptrdiff_t descriptors = open_descriptors();

    Footprint() {
        if (__sanitizer_get_current_allocated_bytes != nullptr) {
            heap = __sanitizer_get_current_allocated_bytes();
        } else {
            std::ifstream("/proc/self/statm") >> mapped;
            BOOST_REQUIRE_GT(mapped, 0U);
            heap = mallinfo2().uordblks;
        }
        BOOST_REQUIRE_GT(heap, 0U);
    }
    /// The slack is well under one allocation for each of 1,000 rounds.
    void check_flat() const {
        const Footprint now;
        BOOST_CHECK_LE(now.heap, heap + 8 * kib);
        BOOST_CHECK_LE(now.mapped, mapped + 256);
        BOOST_CHECK_EQUAL(now.descriptors, descriptors);
    }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(tirpc, Tirpc)

BOOST_AUTO_TEST_CASE(declared_and_undeclared_programs_carry_every_size) {
    for (const char* strategy :
         {"strategy=frwr", "strategy=fmr", "strategy=prereg", "strategy=bounce"}) {
        for (const std::uint32_t program : {declared_program, undeclared_program}) {
            connect(program, strategy);
            for (const std::size_t size :
                 {0UL, 1UL, 511UL, 513UL, 3999UL, 4021UL, 5002UL, mib - 1, mib}) {
                BOOST_CHECK_MESSAGE(echoes(client, size, 1), size << ": " << xprtrdma_last_error());
            }
            const bool declared = program == declared_program;
            BOOST_CHECK_EQUAL(counter(transport, "long_calls") > 0, !declared);
            BOOST_CHECK_EQUAL(counter(transport, "read_chunks") > 0, declared);
            BOOST_CHECK_EQUAL(counter(transport, "reply_chunks"), declared ? 0U : 9U);
        }
    }
}

BOOST_AUTO_TEST_CASE(a_payload_of_4_mib_needs_maxpayload_and_is_one_key_each_way) {
    BOOST_CHECK_EQUAL(ask(client, echo, 0, Data(mib + 1), 4).status, RPC_CANTSEND);
    BOOST_CHECK(contains(xprtrdma_last_error(), "maxpayload is 1.0 MiB"));
    connect(declared_program, "maxpayload=4MiB");
    BOOST_CHECK(echoes(client, 4 * mib, 2));
    BOOST_CHECK_EQUAL(counter(transport, "registrations"), 2U);
    BOOST_CHECK_EQUAL(counter(transport, "copied_bytes"), 0U);
}

BOOST_AUTO_TEST_CASE(a_reply_beyond_maxreply_is_an_error_that_names_it) {
    for (const char* options : {"maxreply=16k", "maxreply=0"}) {
        connect(undeclared_program, options);
        BOOST_CHECK_EQUAL(ask(client, make, 17 * kib, {}, 17 * kib).status, RPC_CANTRECV);
        BOOST_CHECK(contains(xprtrdma_last_error(), "maxreply"));
        BOOST_CHECK(contains(status_of(transport).last_error, "maxreply"));
        BOOST_CHECK(ask(client, make, 1000, {}, 1000).data == pattern(1000, 1000));
        BOOST_CHECK_EQUAL(counter(transport, "rdma_errors"), 1U);
    }
    BOOST_CHECK_EQUAL(counter(transport, "registrations"), 0U);
}

BOOST_AUTO_TEST_CASE(a_result_longer_than_its_destination_is_refused) {
    for (const std::uint32_t room : {100, 10000}) {
        const Answer answer = ask(client, make, room + 1, {}, room);
        BOOST_CHECK_EQUAL(answer.status, RPC_CANTRECV);
        BOOST_CHECK_EQUAL(answer.data.back(), 0);
    }
}

BOOST_AUTO_TEST_CASE(credentials_and_refusals_are_as_over_tcp) {
    BOOST_CHECK_EQUAL(ask(client, who).word, ~0U);
    std::string machine = "test";
    client->cl_auth = authunix_create(machine.data(), 1234, 5, 0, nullptr);
    BOOST_CHECK_EQUAL(ask(client, who).word, 1234U);

    rpc_err error{};
    BOOST_CHECK_EQUAL(ask(client, refuse).status, RPC_AUTHERROR);
    clnt_geterr(client.get(), &error);
    BOOST_CHECK_EQUAL(error.re_why, AUTH_TOOWEAK);
    BOOST_CHECK_EQUAL(call(client.get(), count, {}, {}), RPC_CANTDECODEARGS);
    BOOST_CHECK(contains(xprtrdma_last_error(), "(GARBAGE_ARGS); check their XDR"));
    BOOST_CHECK_EQUAL(call(client.get(), count, [](XDR*) { return false; }, {}),
                      RPC_CANTENCODEARGS);
    BOOST_CHECK(contains(xprtrdma_last_error(), clnt_sperrno(RPC_CANTENCODEARGS)));
    BOOST_CHECK_EQUAL(call(
                          client.get(), count,
                          [](XDR* xdr) {
                              return put(xdr, {0, 0});
                          },
                          [](XDR* xdr) { return skip(xdr, 12); }),
                      RPC_CANTDECODERES);
    BOOST_CHECK(contains(xprtrdma_last_error(), clnt_sperrno(RPC_CANTDECODERES)));

    // Each thread reads its own last result.
    std::async(std::launch::async, [&] { ask(client, count); }).get();
    clnt_geterr(client.get(), &error);
    BOOST_CHECK_EQUAL(error.re_status, RPC_CANTDECODERES);
    clnt_abort(client.get());
    BOOST_CHECK(echoes(client, 10, 1));
}

BOOST_AUTO_TEST_CASE(an_encoder_may_seek_back_across_the_placed_item) {
    const Data data = pattern(9001, 3);
    Data back(data.size());
    clnt_rdma_set_destination(client.get(), back.data(), back.size());
    const Routine patched = [&](XDR* xdr) {
        const u_int start = xdr_getpos(xdr);
        const bool first = put(xdr, {0}) && put_opaque(xdr, data);
        const u_int end = xdr_getpos(xdr);
        return first && xdr_setpos(xdr, start) != 0 && put(xdr, {end - start}) &&
               xdr_setpos(xdr, end) != 0;
    };
    BOOST_CHECK_EQUAL(call(client.get(), echo, patched,
                           [&](XDR* xdr) { return expect(xdr, {9012}) && get_opaque(xdr, back); }),
                      RPC_SUCCESS);
    BOOST_CHECK(back == data);
}

BOOST_AUTO_TEST_CASE(clnt_control_answers_what_the_tcp_client_does) {
    CLIENT* raw = client.get();
    std::uint32_t value = 77;
    BOOST_CHECK(clnt_control(raw, CLSET_XID, &value));
    ask(client, count);
    ask(client, count);
    BOOST_CHECK(clnt_control(raw, CLGET_XID, &value) && value == 78);

    value = 9;
    BOOST_CHECK(clnt_control(raw, CLSET_VERS, &value));
    BOOST_CHECK_EQUAL(ask(client, count).status, RPC_PROGVERSMISMATCH);
    BOOST_CHECK(clnt_control(raw, CLGET_PROG, &value) && value == declared_program);
    value = 5;
    BOOST_CHECK(clnt_control(raw, CLSET_PROG, &value));
    BOOST_CHECK_EQUAL(ask(client, count).status, RPC_PROGUNAVAIL);
    BOOST_CHECK(clnt_control(raw, CLGET_VERS, &value) && value == 9);

    sockaddr_in address{};
    netbuf buffer{};
    int fd = -1;
    BOOST_CHECK(clnt_control(raw, CLGET_SERVER_ADDR, &address) &&
                ntohs(address.sin_port) == server.port());
    BOOST_CHECK(clnt_control(raw, CLGET_SVC_ADDR, &buffer) && buffer.len == sizeof address);
    BOOST_CHECK(clnt_control(raw, CLGET_FD, &fd) && fd == xprtrdma_fd(transport));
    BOOST_CHECK(clnt_control(raw, CLSET_FD_CLOSE, nullptr));
    BOOST_CHECK(!clnt_control(raw, CLGET_FD, nullptr));
    BOOST_CHECK_EQUAL(raw->cl_netid, "rdma");

    timeval timeout{-1, 0};
    BOOST_CHECK(!clnt_control(raw, CLSET_TIMEOUT, &timeout));
    BOOST_CHECK(!clnt_control(raw, CLSET_RETRY_TIMEOUT, &timeout));
    timeout = {0, 50'000};
    BOOST_CHECK(clnt_control(raw, CLSET_TIMEOUT, &timeout));
    server.pause();
    BOOST_CHECK_EQUAL(ask(client, count, 0, {}, 0, {100'000, 0}).status, RPC_TIMEDOUT);
    BOOST_CHECK(clnt_control(raw, CLGET_TIMEOUT, &timeout) && timeout.tv_usec == 50'000);
}

BOOST_AUTO_TEST_CASE(a_zero_timeout_sends_without_waiting) {
    for (std::uint32_t i = 0; i < 20; ++i) {
        // Freed before the server can have read it.
        BOOST_CHECK_EQUAL(ask(client, count, 0, {}, 0, {0, 0}).status, RPC_TIMEDOUT);
        const Data data(10000);
        Routine encode = [&](XDR* xdr) { return put(xdr, {0}) && put_opaque(xdr, data); };
        bool_t (*const run)(XDR*, Routine*) = [](XDR* xdr, Routine* routine) -> bool_t {
            return (*routine)(xdr);
        };
        BOOST_CHECK_EQUAL(
            clnt_call(client.get(), ignore, as_xdrproc(run), &encode, nullptr, nullptr, timeval{}),
            RPC_SUCCESS);
    }
    BOOST_CHECK_EQUAL(ask(client, count).word, 41U);
}

BOOST_AUTO_TEST_CASE(an_undeclared_call_is_resent_only_when_asked) {
    connect(undeclared_program);
    ask(client, cut_every, 3);
    BOOST_CHECK(echoes(client, 8, 1) && echoes(client, 8, 2));
    BOOST_CHECK_EQUAL(ask(client, count).status, RPC_CANTRECV);
    BOOST_CHECK(contains(xprtrdma_last_error(), "may have run"));
    BOOST_CHECK_EQUAL(ask(client, count).word, 4U);
    connect(undeclared_program, "resend");
    BOOST_CHECK_EQUAL(ask(client, count).word, 5U);
    BOOST_CHECK_EQUAL(ask(client, count).word, 7U);
}

BOOST_AUTO_TEST_CASE(a_connection_that_died_while_idle_costs_no_call) {
    connect(undeclared_program);
    BOOST_CHECK(echoes(client, 8, 1));
    server.stop();
    server.start();
    usleep(150'000);
    BOOST_CHECK(echoes(client, 8, 2));
    BOOST_CHECK_EQUAL(counter(transport, "reconnects"), 1U);
}

BOOST_AUTO_TEST_CASE(threads_have_their_calls_in_flight_together) {
    for (const std::uint32_t queue : {4096, 4}) {
        connect(declared_program, "maxqueue=" + std::to_string(queue));
        BOOST_CHECK(echoes(client, 1, 0));
        server.pause();
        std::atomic<int> good = 0;
        std::vector<std::jthread> threads;
        for (std::uint32_t i = 0; i < 16; ++i) {
            threads.emplace_back([&, i] { good += echoes(client, 5000 + i, i); });
        }
        await([&] { return status_of(transport).in_flight == std::min(queue, 16U); });
        server.resume();
        threads.clear();
        BOOST_CHECK_EQUAL(good, 16);
    }
}

BOOST_AUTO_TEST_CASE(sixteen_threads_lose_nothing_while_connections_drop) {
    for (const char* options : {"strategy=frwr", "strategy=fmr,nconnect=3",
                                "strategy=prereg,nconnect=2", "strategy=bounce"}) {
        connect(declared_program, options);
        ask(client, cut_every, 61);
        std::atomic<int> good = 0;
        std::vector<std::jthread> threads;
        for (std::uint32_t i = 0; i < 16; ++i) {
            threads.emplace_back([&, i] {
                for (std::uint32_t round = 0; round < 40; ++round) {
                    good += echoes(client, (i * 40 + round) * 37 % 12000, i * 40 + round);
                }
            });
        }
        threads.clear();
        BOOST_CHECK_EQUAL(good, 640);
        BOOST_CHECK_GE(counter(transport, "reconnects"), 5U);
    }
}

// An invalidation must not race with a disconnect.
BOOST_AUTO_TEST_CASE(another_thread_may_cancel_while_connections_drop) {
    connect(declared_program, "frwr_copy=0,noremoteinv");
    ask(client, cut_every, 7);
    std::atomic<bool> stop = false;
    std::atomic<int> wrong = 0;
    std::vector<std::jthread> threads;
    for (std::uint32_t i = 0; i < 4; ++i) {
        threads.emplace_back([&, i] {
            while (!stop) {
                rpc_err error{};
                const bool good = echoes(client, 9000, i);
                clnt_geterr(client.get(), &error);
                wrong += !good && error.re_errno != ECANCELED;
            }
        });
    }
    await([&] {
        std::uint32_t xid = 0;
        clnt_control(client.get(), CLGET_XID, &xid);
        xprtrdma_cancel(transport, xid);
        return counter(transport, "cancels") >= 50 && counter(transport, "connections_lost") >= 5;
    });
    stop = true;
    threads.clear();
    BOOST_CHECK_EQUAL(wrong, 0);
}

BOOST_AUTO_TEST_CASE(signals_do_not_break_a_call) {
    static std::atomic<int> signals;
    struct sigaction action {};
    struct sigaction old {};
    action.sa_handler = [](int) { ++signals; };
    sigaction(SIGUSR1, &action, &old);
    server.pause();
    std::array<bool, 2> good{};
    std::jthread leader([&] { good[0] = echoes(client, mib, 1); });
    std::jthread follower([&] { good[1] = echoes(client, mib, 2); });
    await([&] {
        pthread_kill(leader.native_handle(), SIGUSR1);
        pthread_kill(follower.native_handle(), SIGUSR1);
        return signals > 40 && status_of(transport).queued == 1;
    });
    server.resume();
    leader.join();
    follower.join();
    sigaction(SIGUSR1, &old, nullptr);
    BOOST_CHECK(good[0] && good[1]);
    BOOST_CHECK_EQUAL(counter(transport, "reconnects"), 0U);
}

BOOST_AUTO_TEST_CASE(a_thousand_reconnects_leave_memory_flat) {
    ask(client, cut_every, 2);
    const auto reconnect_until = [&](std::uint64_t target) {
        for (std::uint32_t i = 0; counter(transport, "reconnects") < target; ++i) {
            BOOST_REQUIRE(echoes(client, 5000, i));
        }
    };
    reconnect_until(20);
    const std::uint64_t pinned = counter(transport, "pinned_bytes");
    const Footprint before;
    reconnect_until(1020);
    before.check_flat();
    BOOST_CHECK_EQUAL(counter(transport, "pinned_bytes"), pinned);
}

BOOST_AUTO_TEST_CASE(a_thousand_clients_leave_memory_flat) {
    const auto cycle = [&](std::uint32_t times) {
        for (std::uint32_t i = 0; i < times; ++i) {
            connect(declared_program, i % 2 == 0 ? "strategy=frwr" : "strategy=fmr");
            BOOST_REQUIRE(echoes(client, 5000, i));
        }
    };
    cycle(20);
    const Footprint before;
    cycle(1000);
    before.check_flat();
}

BOOST_AUTO_TEST_CASE(failures_to_create_set_rpc_createerr_and_say_why) {
    const auto fails = [&](const char* host, const char* options, int code, const char* words) {
        BOOST_CHECK(clnt_rdma_create(host, declared_program, 1, options) == nullptr);
        BOOST_CHECK_EQUAL(rpc_createerr.cf_stat, RPC_SYSTEMERROR);
        BOOST_CHECK_EQUAL(rpc_createerr.cf_error.re_errno, code);
        BOOST_CHECK_MESSAGE(contains(xprtrdma_last_error(), words), xprtrdma_last_error());
    };
    const std::string address = server.address();
    fails(address.c_str(), "provider=iwarp,stratgy=fmr", EINVAL, "strategy");
    fails(nullptr, "provider=iwarp", EINVAL, "host");
    fails("127.0.0.1:99999", "provider=iwarp", EINVAL, "host:port");
    fails(address.c_str(), "provider=iwarp,srcaddr=::1", EINVAL, "same IP version");
    server.pause();
    fails(address.c_str(), "provider=iwarp,connect_timeout=0.05", ETIMEDOUT, "connect_timeout");
    server.stop();
    fails(address.c_str(), "provider=iwarp", ECONNREFUSED, address.c_str());
}

BOOST_AUTO_TEST_CASE(any_one_address_that_works_is_enough) {
    EchoServer absent;
    absent.stop();
    connect(declared_program, "addr=" + absent.address() + "+" + server.address());
    BOOST_CHECK(echoes(client, 9000, 1));
    BOOST_CHECK_EQUAL(status_of(transport).server, server.address());
    absent.start();
    await([&] { return echoes(client, 8, 1) && counter(transport, "replies", 0) > 0; });
    BOOST_CHECK_EQUAL(status_of(transport).connected, 2U);
}

BOOST_AUTO_TEST_SUITE_END()
