// rpcgen's dispatch routine under svc_run. In the lab, the first argument after "--" is the address
// to serve on, and the next two are the server's and the clients' options.

#include <mirror.h>
#include <xprtrdma/tirpc.h>

#include <atomic>
#include <boost/test/unit_test.hpp>
#include <thread>

#include "base/xdrproc.hpp"
#include "tests/responder/rig.hpp"

extern "C" void mirror_program_1(svc_req* request, SVCXPRT* transport);

namespace {

/// The server's system calls, counted by the wrappers at the end of this file.
thread_local bool serving = false;
std::atomic<unsigned> system_calls;
std::atomic<unsigned> unanswered;
/// The latest result's bytes, and how many results the socket was given where they are.
thread_local const void* latest_result = nullptr;
std::atomic<unsigned> sent_in_place;

using xprtrdma::as_xdrproc;

std::string argument(int index, const char* otherwise) {
    const auto& suite = boost::unit_test::framework::master_test_suite();
    return index < suite.argc ? suite.argv[index] : otherwise;
}

struct Destroy {
    void operator()(CLIENT* client) const { clnt_destroy(client); }
};
using Client = std::unique_ptr<CLIENT, Destroy>;

bool echoes(const Client& client, decltype(mirror_whole_1) stub, std::size_t size) {
    auto bytes = test::pattern(size, size);
    blob sent{static_cast<u_int>(size), bytes.data()};
    blob got{};
    std::string destination(size, '\0');
    if (stub == mirror_placed_1 && clnt_rdma_transport(client.get()) != nullptr) {
        clnt_rdma_set_destination(client.get(), destination.data(), size);
    }
    const bool same =
        stub(&sent, &got, client.get()) == RPC_SUCCESS &&
        std::string_view(got.blob_val, got.blob_len) == std::string_view(sent.blob_val, size);
    xdr_free(as_xdrproc(xdr_blob), &got);
    return same;
}

clnt_stat act(const Client& client, outcome wanted) {
    tiny result{};
    return mirror_act_1(&wanted, &result, client.get());
}

clnt_stat ping(const Client& client, rpcproc_t procedure = MIRROR_NULL) {
    return clnt_call(client.get(), procedure, as_xdrproc(xdr_void), nullptr, as_xdrproc(xdr_void),
                     nullptr, (timeval{60, 0}));
}

/// One svc_run, with an RDMA transport and a TCP one.
class Server {
public:
    explicit Server(const std::string& more = "") {
        static const int declared = [] {
            xprtrdma_procedure placed{};
            placed.size = sizeof placed;
            placed.number = MIRROR_PLACED;
            placed.flags = XPRTRDMA_ARGUMENT_ITEM | XPRTRDMA_RESULT_ITEM;
            placed.max_results = 4;
            placed.max_result_item = 1 << 20;
            return xprtrdma_declare(MIRROR_PROGRAM, MIRROR_VERSION, &placed, 1);
        }();
        BOOST_REQUIRE_EQUAL(declared, 0);
        rdma_ = svc_rdma_create((host_ + ":0").c_str(),
                                (argument(2, "provider=iwarp") + "," + more).c_str());
        BOOST_REQUIRE_MESSAGE(rdma_ != nullptr, xprtrdma_last_error());
        BOOST_REQUIRE(svc_reg(rdma_, MIRROR_PROGRAM, MIRROR_VERSION, mirror_program_1, nullptr));

        const int listener = socket(AF_INET, SOCK_STREAM, 0);
        socklen_t size = sizeof tcp_address_;
        tcp_address_.sin_family = AF_INET;
        tcp_address_.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        auto* address = reinterpret_cast<sockaddr*>(&tcp_address_);
        BOOST_REQUIRE(bind(listener, address, size) == 0 && listen(listener, 8) == 0 &&
                      getsockname(listener, address, &size) == 0);
        tcp_ = svc_vc_create(listener, 0, 0);
        thread_ = std::thread([] {
            serving = true;
            svc_run();
        });
        int fd = RPC_ANYSOCK;
        tcp.reset(clnttcp_create(&tcp_address_, MIRROR_PROGRAM, MIRROR_VERSION, &fd, 0, 0));
    }
    ~Server() {
        BOOST_CHECK_EQUAL(act(tcp, STOP), RPC_SUCCESS);
        thread_.join();
        destroy_transports();
    }

    [[nodiscard]] std::string target() const {
        return host_ + ":" + std::to_string(rdma_->xp_port);
    }
    [[nodiscard]] static std::string options(const std::string& more = "") {
        return argument(3, "provider=iwarp") + "," + more;
    }
    [[nodiscard]] Client connect(const std::string& more = "", rpcprog_t program = MIRROR_PROGRAM,
                                 rpcvers_t version = MIRROR_VERSION) const {
        Client client(clnt_rdma_create(target().c_str(), program, version, options(more).c_str()));
        BOOST_REQUIRE_MESSAGE(client, xprtrdma_last_error());
        return client;
    }

    Client tcp;
    /// The server's end of `tcp`, once that has asked it to stop.
    static inline SVCXPRT* stopped_by = nullptr;

private:
    void destroy_transports() {
        for (SVCXPRT* transport : {stopped_by, tcp_, rdma_}) {
            svc_destroy(transport);
        }
    }

    std::string host_ = argument(1, "127.0.0.1");
    sockaddr_in tcp_address_{};
    SVCXPRT* rdma_ = nullptr;
    SVCXPRT* tcp_ = nullptr;
    std::thread thread_;
};

std::uint64_t counter(const Client& client, const char* name) {
    std::uint64_t value = 0;
    BOOST_REQUIRE_EQUAL(
        xprtrdma_get_counter(clnt_rdma_transport(client.get()), XPRTRDMA_ALL, name, &value), 0);
    return value;
}

}  // namespace

bool_t mirror_null_1_svc(void* /*none*/, void* /*result*/, svc_req* /*request*/) {
    return TRUE;
}

bool_t mirror_whole_1_svc(blob* bytes, blob* result, svc_req* /*request*/) {
    *result = std::exchange(*bytes, {});
    latest_result = result->blob_val;
    return TRUE;
}

bool_t mirror_placed_1_svc(blob* bytes, blob* result, svc_req* request) {
    return mirror_whole_1_svc(bytes, result, request);
}

bool_t mirror_caller_1_svc(void* /*none*/, caller* result, svc_req* request) {
    const netbuf* address = svc_getrpccaller(request->rq_xprt);
    const int flavor = request->rq_cred.oa_flavor;
    *result = {
        ntohs(static_cast<const sockaddr_in*>(address->buf)->sin_port), static_cast<u_int>(flavor),
        flavor == AUTH_SYS ? static_cast<authunix_parms*>(request->rq_clntcred)->aup_uid : 0};
    return TRUE;
}

bool_t mirror_act_1_svc(outcome* wanted, tiny* result, svc_req* request) {
    *result = {};
    switch (*wanted) {
    case SYSTEM_ERROR:
        svcerr_systemerr(request->rq_xprt);
        return FALSE;
    case WEAK_AUTH:
        svcerr_weakauth(request->rq_xprt);
        return FALSE;
    case NO_REPLY:
        ++unanswered;
        return FALSE;
    case BAD_RESULTS:
        *result = {5, strdup("12345")};
        return TRUE;
    case STOP:
        Server::stopped_by = request->rq_xprt;
        svc_exit();
        return TRUE;
    }
    return FALSE;
}

int mirror_program_1_freeresult(SVCXPRT* /*transport*/, xdrproc_t release, caddr_t result) {
    xdr_free(release, result);
    return TRUE;
}

BOOST_FIXTURE_TEST_SUITE(svc, Server)

BOOST_AUTO_TEST_CASE(echoes_exact_bytes_in_every_form) {
    const Client client = connect();
    std::vector<std::size_t> sizes{0, 1, 2, 3, 4, 5, 9, 1023, 4097, 65537, 1048575, 1048576};
    for (std::size_t near_threshold = 3960; near_threshold < 4080; near_threshold += 9) {
        sizes.push_back(near_threshold);
    }
    for (const std::size_t size : sizes) {
        BOOST_CHECK_MESSAGE(echoes(client, mirror_placed_1, size), "placed, " << size);
        BOOST_CHECK_MESSAGE(echoes(client, mirror_whole_1, size), "whole, " << size);
    }
    for (const char* form : {"read_chunks", "write_chunks", "long_calls", "long_replies"}) {
        BOOST_CHECK_MESSAGE(counter(client, form) > 0, form);
    }
    BOOST_CHECK_EQUAL(counter(client, "reconnects"), 0U);
}

struct InPlace : Server {
    InPlace() : Server("inplace") {}
};

// The dispatch routine frees each result as soon as svc_sendreply returns.
BOOST_FIXTURE_TEST_CASE(results_left_in_place_are_echoed_exactly, InPlace) {
    const Client client = connect();
    sent_in_place = 0;
    BOOST_CHECK(echoes(client, mirror_placed_1, 40000) && ping(client) == RPC_SUCCESS);
    BOOST_CHECK_EQUAL(sent_in_place, argument(2, "provider=iwarp") == "provider=iwarp" ? 1U : 0U);
    for (const std::size_t size : {5, 32767, 32768, 65537, 1048575}) {
        BOOST_CHECK_MESSAGE(echoes(client, mirror_placed_1, size), "placed, " << size);
        BOOST_CHECK_MESSAGE(echoes(client, mirror_whole_1, size), "whole, " << size);
    }
}

BOOST_AUTO_TEST_CASE(caller_and_credentials_are_the_current_clients) {
    const Client anonymous = connect();
    const Client known = connect();
    std::string machine = "test";
    known->cl_auth = authunix_create(machine.data(), 1234, 5, 0, nullptr);
    std::array<caller, 3> seen{};
    BOOST_CHECK_EQUAL(mirror_caller_1(nullptr, &seen[0], anonymous.get()), RPC_SUCCESS);
    BOOST_CHECK_EQUAL(mirror_caller_1(nullptr, &seen[1], known.get()), RPC_SUCCESS);
    BOOST_CHECK_EQUAL(mirror_caller_1(nullptr, &seen[2], anonymous.get()), RPC_SUCCESS);
    auth_destroy(known->cl_auth);
    BOOST_CHECK(seen[0].port != seen[1].port && seen[0].port == seen[2].port);
    BOOST_CHECK(seen[1].flavor == AUTH_SYS && seen[1].uid == 1234 && seen[2].flavor == AUTH_NONE);
}

BOOST_AUTO_TEST_CASE(errors_reach_the_client_and_the_connection_goes_on) {
    const Client client = connect("maxreply=8k");
    BOOST_CHECK_EQUAL(ping(client, 99), RPC_PROCUNAVAIL);
    BOOST_CHECK_EQUAL(ping(client, MIRROR_WHOLE), RPC_CANTDECODEARGS);
    BOOST_CHECK_EQUAL(act(client, SYSTEM_ERROR), RPC_SYSTEMERROR);
    BOOST_CHECK_EQUAL(act(client, BAD_RESULTS), RPC_SYSTEMERROR);
    BOOST_CHECK_EQUAL(act(client, WEAK_AUTH), RPC_AUTHERROR);
    BOOST_CHECK(!echoes(client, mirror_whole_1, 9000));
    BOOST_CHECK(!echoes(client, mirror_whole_1, 90000));
    BOOST_CHECK_EQUAL(counter(client, "rdma_errors"), 2U);
    BOOST_CHECK(echoes(client, mirror_whole_1, 8000));
    BOOST_CHECK_EQUAL(counter(client, "reconnects"), 0U);
    BOOST_CHECK_EQUAL(ping(connect("", MIRROR_PROGRAM + 1)), RPC_PROGUNAVAIL);
    BOOST_CHECK_EQUAL(ping(connect("", MIRROR_PROGRAM, 2)), RPC_PROGVERSMISMATCH);
}

BOOST_AUTO_TEST_CASE(call_without_a_reply_runs_before_the_next) {
    const Client client = connect();
    BOOST_REQUIRE_EQUAL(ping(client), RPC_SUCCESS);
    unanswered = 0;
    outcome wanted = NO_REPLY;
    for (int i = 0; i < 5; ++i) {
        BOOST_CHECK_EQUAL(clnt_call(client.get(), MIRROR_ACT, as_xdrproc(xdr_outcome), &wanted,
                                    nullptr, nullptr, timeval{}),
                          RPC_SUCCESS);
    }
    BOOST_CHECK_EQUAL(ping(client), RPC_SUCCESS);
    BOOST_CHECK_EQUAL(unanswered, 5U);
}

BOOST_AUTO_TEST_CASE(stalled_client_holds_up_neither_rdma_nor_tcp_clients) {
    // A transport that is never processed: on iWARP it answers no RDMA Read.
    std::vector<std::uint32_t> message{1, 0, 2, MIRROR_PROGRAM, 1, MIRROR_WHOLE, 0, 0, 0, 0, 65536};
    for (std::uint32_t& word : message) {
        word = htonl(word);
    }
    message.resize(message.size() + 65536 / 4);
    const iovec part{message.data(), message.size() * 4};
    xprtrdma_call call{};
    call.size = sizeof call;
    call.message = &part;
    call.message_count = 1;
    call.done = [](void* error, const xprtrdma_reply* reply) {
        *static_cast<int*>(error) = reply->error;
    };
    int error = -1;
    call.context = &error;
    xprtrdma_transport* stalled = xprtrdma_open(target().c_str(), options().c_str());
    BOOST_REQUIRE_MESSAGE(stalled != nullptr, xprtrdma_last_error());
    BOOST_CHECK_EQUAL(xprtrdma_submit(stalled, &call), 0);

    const std::array clients{connect(), connect(), connect()};
    std::atomic<int> echoed = 0;
    const auto work = [&](const Client& client) {
        // No pads: libtirpc decodes every thread's pad into one static buffer, which TSan reports.
        for (std::size_t size = 4; size < 30000; size += 3004) {
            echoed += echoes(client, mirror_placed_1, size) ? 1 : 0;
        }
    };
    {
        const std::jthread first(work, std::cref(clients[0]));
        const std::jthread second(work, std::cref(clients[1]));
        const std::jthread third(work, std::cref(clients[2]));
        work(tcp);
    }
    BOOST_CHECK_EQUAL(echoed, 40);

    for (int turn = 0; error < 0 && turn < 600; ++turn) {
        xprtrdma_process(stalled, 100);
    }
    BOOST_CHECK_EQUAL(error, 0);
    xprtrdma_close(stalled);
}

BOOST_AUTO_TEST_CASE(bad_address_or_option_says_what_is_wrong, *boost::unit_test::label("iwarp")) {
    BOOST_CHECK(svc_rdma_create(nullptr, "provider=iwarp") == nullptr && errno == EINVAL);
    BOOST_CHECK(svc_rdma_create("127.0.0.1:0", "provider=iwarp,maxconn=0") == nullptr);
    BOOST_CHECK(std::string_view(xprtrdma_last_error()).find("maxconn") != std::string::npos);
    BOOST_CHECK(svc_rdma_create(target().c_str(), "provider=iwarp") == nullptr &&
                errno == EADDRINUSE);
    BOOST_CHECK_EQUAL(rpc_createerr.cf_stat, RPC_SYSTEMERROR);
}

BOOST_AUTO_TEST_CASE(unreadable_call_gets_err_chunk_and_a_stray_reply_nothing,
                     *boost::unit_test::label("iwarp")) {
    using namespace xprtrdma::xprt::test;
    Rig rig;
    Requester& raw = rig.requesters.emplace_back(xprtrdma::resolve(target(), 0).front(),
                                                 xprtrdma::xprt::PrivateData{});
    rig.until([&] { return raw.connected(); });
    const Data header = Message{}.encode();
    const Data chunk_error = words({7, 1, 8, 4, 2});
    const Data call = words({7, 0, 2, MIRROR_PROGRAM, 1, 0, 0, 0, 0, 0});
    for (std::size_t size = 0; size < call.size(); ++size) {
        BOOST_CHECK(rig.ask(raw, header + Data(call.data(), call.data() + size)) == chunk_error);
    }
    BOOST_CHECK(rig.ask(raw, header + words({7, 0, 3, MIRROR_PROGRAM, 1, 0, 0, 0, 0, 0})) ==
                chunk_error);
    BOOST_CHECK(rig.ask(raw, header + words({7, 0, 2, MIRROR_PROGRAM, 1, 0, 1, ~0U, 0, 0})) ==
                chunk_error);
    raw.send(header + words({7, 1, 0, 0, 0, 0}));
    BOOST_CHECK(rig.ask(raw, header + call) == header + words({7, 1, 0, 0, 0, 0}));
}

// One to receive and one to send, beside the poll in svc_run. While one connection alone is busy,
// only every eighth call makes another to find it.
BOOST_AUTO_TEST_CASE(inline_call_takes_three_system_calls, *boost::unit_test::label("iwarp")) {
    const Client client = connect();
    // A TCP call returns only once the RDMA round before it has ended.
    BOOST_REQUIRE(ping(client) == RPC_SUCCESS && ping(tcp) == RPC_SUCCESS);
    system_calls = 0;
    for (int i = 0; i < 100; ++i) {
        BOOST_REQUIRE_EQUAL(ping(client), RPC_SUCCESS);
    }
    BOOST_REQUIRE_EQUAL(ping(tcp), RPC_SUCCESS);
    BOOST_CHECK_GE(system_calls, 300U);
    BOOST_CHECK_LE(system_calls, 300U + 4);
}

BOOST_AUTO_TEST_SUITE_END()

// The linker sends the library's calls through these. No argument is wider than a register.
#define COUNTED(name)                                                                 \
    extern "C" long __real_##name(long, long, long, long);                            \
    extern "C" long __wrap_##name(long first, long second, long third, long fourth) { \
        system_calls += serving ? 1 : 0;                                              \
        return __real_##name(first, second, third, fourth);                           \
    }
COUNTED(epoll_wait)
COUNTED(epoll_ctl)
COUNTED(timerfd_settime)
COUNTED(recv)
COUNTED(recvmsg)
COUNTED(send)

extern "C" ssize_t __real_sendmsg(int, const msghdr*, int);
extern "C" ssize_t __wrap_sendmsg(int fd, const msghdr* message, int flags) {
    system_calls += serving ? 1 : 0;
    for (const iovec& part : std::span(message->msg_iov, message->msg_iovlen)) {
        sent_in_place += part.iov_base == latest_result ? 1 : 0;
    }
    return __real_sendmsg(fd, message, flags);
}
