// A CLIENT and an SVCXPRT in programs that fork, become daemons or change their credentials.

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>

#include <atomic>
#include <set>
#include <thread>

#include "tests/client/connected.hpp"
#include "tests/support/child.hpp"

using namespace test;

namespace {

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

/// A child process that does nothing but hold what it has inherited.
class IdleChild {
public:
    explicit IdleChild(pid_t (*start)()) : pid_(fork_bound(start)) {
        if (pid_ == 0) {
            idle_until_parent_ends();
        }
    }
    ~IdleChild() {
        kill(pid_, SIGKILL);
        waitpid(pid_, nullptr, 0);
    }

private:
    pid_t pid_;
};

std::set<int> descriptors_kept_by_exec() {
    std::set<int> kept;
    for (int fd = 0; fd < 256; ++fd) {
        if (fcntl(fd, F_GETFD) == 0) {
            kept.insert(fd);
        }
    }
    return kept;
}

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
    const Data before = pattern(16 * kib, 1);
    Data memory = before;
    BOOST_REQUIRE_EQUAL(xprtrdma_register(transport, memory.data(), memory.size()), 0);
    xprtrdma_status state{};
    state.size = sizeof state;
    BOOST_REQUIRE_EQUAL(xprtrdma_get_status(transport, XPRTRDMA_ALL, &state), 0);
    const bool copies = std::string_view(state.strategy) == "bounce";
    const auto fill = [&] {
        constexpr std::uint32_t length = 16 * kib;
        clnt_rdma_set_destination(client.get(), memory.data(), length);
        const Change change(transport);
        const clnt_stat status = call(
            client.get(), make,
            [&](XDR* xdr) {
                return put(xdr, {length, 0});
            },
            [&](XDR* xdr) { return get(xdr) == length && get_opaque(xdr, memory); });
        return status == RPC_SUCCESS && memory == pattern(length, length) &&
               change["copied_bytes"] == (copies ? length : 0);
    };
    BOOST_CHECK(in_child(fill));
    BOOST_CHECK(memory == before);
    BOOST_CHECK(fill());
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

BOOST_AUTO_TEST_CASE(a_helper_that_closes_every_descriptor_keeps_its_own_files_across_a_fork) {
    SVCXPRT* const service = svc_rdma_create((site().host + ":0").c_str(), site().options.c_str());
    BOOST_REQUIRE(service != nullptr);
    BOOST_CHECK(in_child(keeps_its_files_across_a_fork));
    svc_destroy(service);
}

BOOST_AUTO_TEST_CASE(a_childs_xids_are_not_its_parents) {
    const std::uint32_t last = xprtrdma_next_xid(transport);
    BOOST_CHECK(in_child([&] { return xprtrdma_next_xid(transport) != last + 1; }));
}

BOOST_AUTO_TEST_CASE(exec_keeps_no_descriptor_of_a_client_or_a_server) {
    const std::set<int> before = descriptors_kept_by_exec();
    const Clnt another = connect_to(server);
    BOOST_REQUIRE(works(another));
    SVCXPRT* const service = svc_rdma_create((site().host + ":0").c_str(), site().options.c_str());
    BOOST_REQUIRE(service != nullptr);
    BOOST_CHECK(descriptors_kept_by_exec() == before);
    svc_destroy(service);
}

BOOST_AUTO_TEST_CASE(on_iwarp_parent_and_child_both_accept_clients, *only_on_iwarp()) {
    const EchoServer shared(site([] {
        if (fork_bound() == 0) {
            svc_run();
        }
    }));
    shared.pause();
    const Clnt of_child = connect_to(shared);
    const auto child = static_cast<pid_t>(ask(of_child, process_id).word);
    BOOST_REQUIRE_GT(child, 0);
    kill(child, SIGSTOP);
    shared.resume();
    const Clnt of_parent = connect_to(shared);
    BOOST_CHECK_EQUAL(static_cast<pid_t>(ask(of_parent, process_id).word), shared.pid());
    kill(child, SIGCONT);
    BOOST_CHECK_NE(child, shared.pid());
    BOOST_CHECK(works(of_child) && works(of_parent));
}

BOOST_AUTO_TEST_SUITE_END()

// The sanitizers do not run the next four. They know nothing of _Fork(), which runs no atfork
// handlers, and their allocators may be locked when another thread forks.

BOOST_FIXTURE_TEST_CASE(an_idle_child_does_not_let_old_calls_undo_a_later_one, Connected) {
    for (const auto start : {fork, _Fork}) {
        const Clnt own = connect_to(server, "", undeclared_program);
        BOOST_REQUIRE(echoes(own, 10, 1));
        const IdleChild child(start);
        server.pause();
        for (int i = 0; i < 20; ++i) {
            ask(own, exchange_slowly, 1, {}, 0, {0, 0});
        }
        BOOST_REQUIRE_EQUAL(ask(own, exchange_slowly, 1, {}, 0, {0, 100'000}).status, RPC_TIMEDOUT);
        server.resume();
        BOOST_REQUIRE_EQUAL(ask(own, exchange_slowly, 2).status, RPC_SUCCESS);
        BOOST_CHECK_EQUAL(ask(own, exchange_slowly, 3).word, 2U);
    }
}

BOOST_FIXTURE_TEST_CASE(a_servers_idle_child_keeps_no_client_connected, Connected) {
    BOOST_REQUIRE_EQUAL(ask(client, fork_and_destroy).status, RPC_SUCCESS);
    await([&] {
        xprtrdma_process(transport, 0);
        return counter(transport, "connections_lost") == 1;
    });
}

BOOST_FIXTURE_TEST_CASE(a_child_logs_although_another_thread_was_logging_at_the_fork, Connected) {
    static std::atomic<int> messages;
    static std::atomic<bool> released;
    const auto block_once = [](void*, int, const char*) {
        if (messages++ == 0) {
            released.wait(false);
        }
    };
    const auto open = [&] {
        return Transport(xprtrdma_open(server.address().c_str(), site().options.c_str()));
    };
    xprtrdma_set_log(XPRTRDMA_LOG_INFO, block_once, nullptr);
    std::jthread logging(open);
    await([] { return messages > 0; });
    BOOST_CHECK(in_child([&] {
        alarm(60);
        const bool logged = open() && messages > 1;
        xprtrdma_set_log(0, nullptr, nullptr);
        return logged;
    }));
    released = true;
    released.notify_one();
    logging.join();
    xprtrdma_set_log(0, nullptr, nullptr);
}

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
