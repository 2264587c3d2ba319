#pragma once

// A server in a child process that can be made to misbehave, and calls to it.

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "tests/support/observe.hpp"

namespace test {

constexpr std::size_t kib = 1024;
constexpr std::size_t mib = kib * kib;

/// The same procedures, with and without a binding.
constexpr std::uint32_t declared_program = 0x20049010;
constexpr std::uint32_t undeclared_program = 0x20049011;

/// Each takes a word and an opaque<>, and returns a word and an opaque<>.
enum Procedure : std::uint32_t {
    /// Returns both.
    echo = 1,
    /// Returns a pattern of the given length.
    make,
    /// Returns the caller's uid, or all ones.
    who,
    /// From now on, cuts every connection instead of answering each n-th call.
    cut_every,
    /// Returns how many calls have come.
    count,
    ignore,
    refuse,
    /// Returns the server's.
    process_id,
    /// Keeps the word, and returns the one that it kept before. It outlasts a round of the server.
    exchange_slowly,
    /// As make, and then never returns.
    make_and_hang,
    /// As make, and then calls svc_destroy and exits.
    make_and_exit,
    /// Replies, starts an idle child by _Fork(), calls svc_destroy and never returns.
    fork_and_destroy,
};

inline bool makes(std::uint32_t procedure) {
    return procedure == make || procedure == make_and_hang || procedure == make_and_exit;
}

/// Forks by `start`. The child ends with its parent, even if that ends before the child has run.
inline pid_t fork_bound(pid_t (*start)() = fork) {
    const pid_t parent = getpid();
    const pid_t child = start();
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)) {
        _exit(1);
    }
    return child;
}

[[noreturn]] inline void idle_until_parent_ends() {
    sleep(300);
    _exit(1);
}

/// Where a server runs, and what it does between listening and serving.
struct Site {
    std::string host = "127.0.0.1";
    std::string options = "provider=iwarp";
    std::function<void()> before_serving = [] {};
    void (*run)() = svc_run;
};

class EchoServer {
public:
    explicit EchoServer(Site site = {}) : site_(std::move(site)) {
        static const int declared = declare();
        BOOST_REQUIRE_EQUAL(declared, 0);
        start();
    }
    ~EchoServer() { stop(); }

    /// On the same port as before, if there was one.
    void start(const std::string& options = "") {
        std::array<int, 2> port_pipe{};
        BOOST_REQUIRE_EQUAL(pipe(port_pipe.data()), 0);
        const pid_t child = fork();
        if (child == 0) {
            serve(port_pipe[1], site_.options + "," + options);
        }
        close(port_pipe[1]);
        Serving serving{};
        BOOST_REQUIRE_EQUAL(::read(port_pipe[0], &serving, sizeof serving), sizeof serving);
        close(port_pipe[0]);
        pid_ = serving.pid;
        port_ = static_cast<std::uint16_t>(serving.port);
        if (pid_ != child) {
            waitpid(child, nullptr, 0);
        }
    }
    void stop() {
        if (pid_ > 0) {
            kill(pid_, SIGKILL);
            waitpid(std::exchange(pid_, 0), nullptr, 0);
        }
    }
    void pause() const {
        kill(pid_, SIGSTOP);
        waitpid(pid_, nullptr, WUNTRACED);
    }
    void resume() const { kill(pid_, SIGCONT); }

    [[nodiscard]] pid_t pid() const { return pid_; }
    [[nodiscard]] std::uint16_t port() const { return port_; }
    [[nodiscard]] std::string address() const { return site_.host + ":" + std::to_string(port_); }

private:
    /// The process is another if the server has become a daemon.
    struct Serving {
        pid_t pid;
        unsigned port;
    };
    struct Message {
        std::uint32_t word = 0;
        char* data = nullptr;
        u_int length = 0;
    };
    static bool_t transfer(XDR* xdr, Message* message) {
        return xdr_uint32_t(xdr, &message->word) &&
               xdr_bytes(xdr, &message->data, &message->length, 8 * mib);
    }

    static int declare() {
        std::vector<xprtrdma_procedure> all;
        for (std::uint32_t number = 0; number <= fork_and_destroy; ++number) {
            const bool large = number == echo || makes(number);
            all.push_back({sizeof all[0], number,
                           large ? XPRTRDMA_ARGUMENT_ITEM | XPRTRDMA_RESULT_ITEM : 0, 8,
                           large ? 4U << 20 : 0, large ? 4U : 0, large ? 4U : 0});
        }
        return xprtrdma_declare(declared_program, 1, all.data(), all.size());
    }

    [[noreturn]] void serve(int port_pipe, const std::string& options) const {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        SVCXPRT* server = svc_rdma_create(address().c_str(), options.c_str());
        if (server != nullptr && svc_reg(server, declared_program, 1, dispatch, nullptr) != 0 &&
            svc_reg(server, undeclared_program, 1, dispatch, nullptr) != 0) {
            site_.before_serving();
            const Serving serving{getpid(), server->xp_port};
            if (::write(port_pipe, &serving, sizeof serving) > 0) {
                site_.run();
            }
        }
        _exit(1);
    }

    static void cut_connections() {
        for (int fd = 3; fd < 64; ++fd) {
            sockaddr_storage peer{};
            socklen_t size = sizeof peer;
            if (getpeername(fd, reinterpret_cast<sockaddr*>(&peer), &size) == 0) {
                shutdown(fd, SHUT_RDWR);
            }
        }
    }

    static void dispatch(svc_req* request, SVCXPRT* server) {
        static std::uint32_t calls = 0;
        static std::uint32_t period = 0;
        ++calls;
        if (period > 0 && calls % period == 0) {
            return cut_connections();
        }
        Message in;
        if (!svc_getargs(server, as_xdrproc(transfer), &in)) {
            return svcerr_decode(server);
        }
        Message out = in;
        Data made = pattern(makes(request->rq_proc) ? in.word : 0, in.word);
        if (makes(request->rq_proc)) {
            out = {in.word, made.data(), in.word};
        } else if (request->rq_proc == who) {
            const auto* caller = static_cast<const authunix_parms*>(request->rq_clntcred);
            out.word = request->rq_cred.oa_flavor == AUTH_SYS ? caller->aup_uid : ~0U;
        } else if (request->rq_proc == cut_every) {
            period = in.word;
            calls = 0;
        } else if (request->rq_proc == count) {
            out.word = calls;
        } else if (request->rq_proc == process_id) {
            out.word = static_cast<std::uint32_t>(getpid());
        } else if (request->rq_proc == exchange_slowly) {
            static std::uint32_t kept = 0;
            usleep(25'000);
            out.word = std::exchange(kept, in.word);
        }
        if (request->rq_proc == refuse) {
            svcerr_weakauth(server);
        } else if (request->rq_proc != ignore) {
            svc_sendreply(server, as_xdrproc(transfer), &out);
        }
        svc_freeargs(server, as_xdrproc(transfer), &in);
        after_replying(request->rq_proc, server);
    }

    static void after_replying(std::uint32_t procedure, SVCXPRT* server) {
        if (procedure == make_and_exit) {
            svc_destroy(server);
            _exit(0);
        }
        if (procedure == fork_and_destroy && fork_bound(_Fork) != 0) {
            svc_destroy(server);
        }
        if (procedure == make_and_hang || procedure == fork_and_destroy) {
            idle_until_parent_ends();
        }
    }

    Site site_;
    pid_t pid_ = 0;
    std::uint16_t port_ = 0;
};

struct Answer {
    clnt_stat status;
    std::uint32_t word;
    Data data;
};

/// `room` bytes are named as the destination.
inline Answer ask(const Clnt& client, Procedure procedure, std::uint32_t word = 0,
                  const Data& data = {}, std::size_t room = 0, timeval timeout = {60, 0}) {
    Answer answer{RPC_FAILED, 0, Data(room + 1)};
    clnt_rdma_set_destination(client.get(), answer.data.data(), room);
    answer.status = call(
        client.get(), procedure,
        [&](XDR* xdr) { return put(xdr, {word}) && put_opaque(xdr, data); },
        [&](XDR* xdr) {
            answer.word = get(xdr);
            return get_opaque(xdr, answer.data);
        },
        timeout);
    return answer;
}

inline bool echoes(const Clnt& client, std::size_t size, std::uint32_t seed) {
    const Data data = pattern(size, seed);
    const Answer answer = ask(client, echo, seed, data, std::max<std::size_t>(size, 1));
    return answer.status == RPC_SUCCESS && answer.word == seed && answer.data == data;
}

/// Waits for another thread. The limit only keeps a broken build from hanging.
inline void await(const std::function<bool()>& happened) {
    for (int i = 0; !happened(); ++i) {
        BOOST_REQUIRE_MESSAGE(i < 60'000, "it never happened");
        usleep(1000);
    }
}

}  // namespace test
