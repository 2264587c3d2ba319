// The provider on loopback, against a plain TCP socket that the test scripts.

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <boost/test/unit_test.hpp>
#include <functional>

#include "tests/iwarp/wire.hpp"
#include "xprt/iwarp/iwarp.hpp"
#include "xprt/iwarp/socket.hpp"

namespace xprtrdma::xprt::iwarp {
namespace {

using mr::Access;
using wire::hex;
using State = QueuePair::State;
using CrcWanted = ProviderSettings::Crc;

std::string request(std::string_view rest) {
    return "MPA ID Req Frame" + hex(rest);
}

std::string reply(std::string_view rest) {
    return "MPA ID Rep Frame" + hex(rest);
}

Address at(const char* host) {
    return resolve(host, 0).front();
}

struct Scene {
    explicit Scene(ProviderSettings settings = {}) : provider(open(settings, poller)) {}

    void step(int timeout_ms) {
        poller.poll(pair && pair->pending() ? 0 : timeout_ms);
        if (listener && !pair) {
            pair = listener->next();
        }
        if (pair) {
            std::array<Completion, 8> list;
            done.insert(done.end(), list.begin(), list.begin() + pair->poll(list, false));
        }
    }

    void until(const std::function<bool()>& condition) {
        for (int turn = 0; !condition(); ++turn) {
            BOOST_REQUIRE_LT(turn, 10'000);
            step(2);
        }
    }
    void until(State state) {
        until([&] { return pair && (pair->state() == state || pair->state() == State::broken); });
        BOOST_REQUIRE_MESSAGE(pair->state() == state, pair->fault().text());
    }

    void create() {
        pair->create({8, 8, 0});
        BOOST_REQUIRE(pair->protection_domain().register_region(
                          wire::bytes(memory), Access::local_write | Access::bind, region) == 0);
        pair->receive(local(8));
        pair->flush();
    }
    Local local(std::size_t size) { return {wire::bytes(memory).first(size), region.lkey}; }

    /// The provider connects to the script.
    void dial(const char* host = "127.0.0.1", const Address& source = {}, Bytes private_data = {}) {
        const Descriptor door = open_listening_socket(at(host), 0);
        pair = provider->connect({bound_address(door), source});
        create();
        pair->connect(private_data);
        until([&] {
            peer = Descriptor(accept4(door.get(), nullptr, nullptr, SOCK_NONBLOCK));
            return static_cast<bool>(peer);
        });
    }
    void establish() {
        dial();
        hear(24);
        say(reply("50 02 0004 0080 0080"));
        until(State::established);
    }

    /// The script connects to the provider.
    void call(const std::string& first) {
        listener = provider->listen(at("127.0.0.1"));
        const Address server = listener->address();
        peer = Descriptor(socket(AF_INET, SOCK_STREAM, 0));
        BOOST_REQUIRE(connect(peer.get(), server.get(), server.size()) == 0);
        const int on = 1;
        setsockopt(peer.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
        say(first);
    }
    void accept() {
        until(State::resolved);
        create();
        pair->connect({});
        until(State::established);
    }

    void say(const std::string& bytes) {
        BOOST_REQUIRE(::send(peer.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) ==
                      std::ssize(bytes));
    }
    /// Shorter only if the connection closed.
    std::string hear(std::size_t size) {
        std::string bytes(size, '\0');
        std::size_t count = 0;
        until([&] {
            const ssize_t got = recv(peer.get(), &bytes[count], size - count, MSG_DONTWAIT);
            count += got > 0 ? got : 0;
            return count == size || got == 0 || (got < 0 && errno != EAGAIN);
        });
        return bytes.substr(0, count);
    }

    void expect_fault(int code, std::string_view words) {
        until(State::broken);
        const std::string_view text = pair->fault().text();
        BOOST_CHECK_EQUAL(pair->fault().code(), code);
        BOOST_CHECK_MESSAGE(text.find(words) != text.npos, text);
        BOOST_CHECK_MESSAGE(text.find("127.0.0.1:") != text.npos, text);
    }

    std::string memory = "........";
    mr::Region region;
    Poller poller;
    std::unique_ptr<Provider> provider;
    std::unique_ptr<Listener> listener;
    std::unique_ptr<QueuePair> pair;
    Descriptor peer;
    std::vector<Completion> done;
};

/// The descriptor of this process's socket that has this address.
int socket_at(const Address& address) {
    for (int fd = 0; fd < 1024; ++fd) {
        if (bound_address(Descriptor(dup(fd))).text() == address.text()) {
            return fd;
        }
    }
    return -1;
}

int option(int fd, int level, int name) {
    int value = -1;
    socklen_t size = sizeof value;
    getsockopt(fd, level, name, &value, &size);
    return value;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(stream)

BOOST_AUTO_TEST_CASE(initiator_takes_a_reply_byte_by_byte) {
    Scene scene({CrcWanted::on});
    std::string ours = hex("f6ab0e18 01010303");
    scene.dial("127.0.0.1", {}, wire::bytes(ours));
    BOOST_CHECK(scene.hear(32) == request("50 02 000c 0080 0080 f6ab0e18 01010303"));
    for (const char byte : reply("50 02 000c 0000 0080 f6ab0e18 01000303")) {
        BOOST_REQUIRE(scene.pair->state() == State::connecting);
        scene.say({byte});
        scene.step(1000);
    }
    scene.until(State::established);
    BOOST_CHECK(wire::text(scene.pair->peer_private_data()) == hex("f6ab0e18 01000303"));

    scene.pair->read(scene.local(1), {1, 1});
    scene.pair->flush();
    BOOST_CHECK(scene.pair->pending());
    scene.expect_fault(EPROTO, "accepts no RDMA Reads");
}

BOOST_AUTO_TEST_CASE(crc_is_on_if_either_side_asks) {
    for (const CrcWanted ours : {CrcWanted::automatic, CrcWanted::on, CrcWanted::off}) {
        for (const bool theirs : {false, true}) {
            const bool on = ours == CrcWanted::on || theirs;
            std::string damaged = wire::send(1, "a");
            damaged.back() ^= 1;

            Scene active({ours});
            active.dial();
            BOOST_CHECK_EQUAL(active.hear(24)[16], ours == CrcWanted::on ? 0x50 : 0x10);
            active.say(reply(theirs ? "50 02 0004 0001 0001" : "10 02 0004 0001 0001") + damaged);

            Scene passive({ours});
            passive.call(request(theirs ? "50 02 0004 0001 0001" : "10 02 0004 0001 0001"));
            passive.accept();
            BOOST_CHECK_EQUAL(passive.hear(24)[16], on ? 0x50 : 0x10);
            passive.say(damaged);

            for (Scene* scene : {&active, &passive}) {
                scene->until([&] { return !scene->done.empty() || scene->pair->fault(); });
                BOOST_CHECK_EQUAL(scene->done.empty(), on);
                if (on) {
                    scene->expect_fault(EPROTO, "a bad CRC");
                    BOOST_CHECK(scene->hear(99) ==
                                wire::untagged(0x4147, 0, 2, 1, 0, hex("20020000")));
                }
            }
        }
    }
}

BOOST_AUTO_TEST_CASE(responder_answers_each_kind_of_request) {
    struct Case {
        const char* request;
        const char* reply;
        std::string ready;
        std::string answer;
        std::uint32_t msn;
    };
    const std::string empty_write = wire::tagged(0xc140, 1, 0, "");
    for (const Case& test : {
             Case{"40 01 0001 2a", "40 01 0000", "", "", 1},
             Case{"40 02 0001 2a", "40 02 0000", "", "", 1},
             Case{"50 02 0005 0010 0000 2a", "50 02 0004 0080 0010", "", "", 1},
             Case{"50 02 0005 3fff 3fff 2a", "50 02 0004 3fff 3fff", "", "", 1},
             Case{"50 02 0005 c100 c001 2a", "50 02 0004 8080 8080", empty_write, "", 1},
             Case{"50 02 0005 8001 4001 2a", "50 02 0004 8080 4001", wire::read_request(1, 1, 0, 0),
                  wire::tagged(0xc142, wire::sink_stag, wire::sink_offset, ""), 1},
             Case{"50 02 0005 c001 0001 2a", "50 02 0004 c080 0001", wire::send(1, ""), "", 2},
         }) {
        BOOST_TEST_INFO_SCOPE(test.request);
        Scene scene;
        scene.call(request(test.request));
        scene.accept();
        BOOST_CHECK_EQUAL(wire::text(scene.pair->peer_private_data()), "*");
        BOOST_CHECK(scene.hear(reply(test.reply).size()) == reply(test.reply));

        // This Send waits for the initiator's first FPDU.
        scene.pair->send({});
        scene.pair->signal(5);
        scene.pair->flush();
        scene.step(0);
        BOOST_CHECK(scene.done.empty());
        scene.say(test.ready + wire::send(test.msn, "call"));
        BOOST_CHECK(scene.hear(test.answer.size() + 24) == test.answer + wire::send(1, ""));
        BOOST_CHECK_EQUAL(scene.memory, "call....");
        BOOST_CHECK_EQUAL(scene.done.size(), 2U);
    }
}

BOOST_AUTO_TEST_CASE(responder_refuses_bad_requests) {
    const std::string rejection = reply("30 02 0004 0080 0001");
    for (const auto& [input, words, answer] : std::initializer_list<std::array<std::string, 3>>{
             {request("90 02 0004 0001 0001"), "markers", rejection},
             {request("10 02 0004 0001 0001") + "x", "before the MPA reply", rejection},
             {request("00 03 0000"), "revision", ""},
             {request("00 01 0201"), "length", ""},
             {request("10 02 0003"), "length", ""},
             {hex("80000028"), "plain TCP client", ""}}) {
        Scene scene;
        scene.call(input);
        scene.expect_fault(EPROTO, words);
        BOOST_CHECK(scene.hear(99) == answer);
    }
    Scene scene;
    scene.call(request("10 02 0004 0001 0001"));
    scene.until(State::resolved);
    scene.pair.reset();
    BOOST_CHECK(scene.hear(99) == rejection);
}

BOOST_AUTO_TEST_CASE(initiator_explains_a_failed_start) {
    struct Case {
        std::string answer;
        int code;
        const char* words;
    };
    for (const Case& test : {Case{"SSH-", EPROTO, "a plain TCP service answered"},
                             Case{"", ECONNRESET, "without an MPA reply"},
                             Case{reply("30 02 0004 0001 0001"), ECONNREFUSED, "rejected"},
                             Case{reply("90 02 0004 0001 0001"), EPROTO, "markers"},
                             Case{reply("10 02 0004 0001 0081"), EPROTO, "not offered"}}) {
        Scene scene;
        scene.dial();
        scene.hear(24);
        scene.say(test.answer);
        scene.peer.reset();
        scene.expect_fault(test.code, test.words);
    }
    Scene scene;
    const Descriptor not_listening = open_socket({at("127.0.0.1"), at("127.0.0.1")}, 0);
    scene.pair = scene.provider->connect({bound_address(not_listening), {}});
    scene.create();
    scene.pair->connect({});
    scene.expect_fault(ECONNREFUSED, "is the server listening for iWARP there?");
}

BOOST_AUTO_TEST_CASE(a_terminate_is_put_in_words_even_if_a_write_fails_first) {
    Scene scene;
    scene.establish();
    scene.say(wire::send(1, "last") + wire::untagged(0x4147, 0, 2, 1, 0, hex("12020000")));
    scene.peer.reset();
    for (int i = 0; i < 3; ++i) {
        scene.pair->send({});
        scene.pair->flush();
    }
    scene.expect_fault(ECONNABORTED, "no buffer to receive it (Terminate 1202)");
    scene.until([&] { return scene.done.size() == 1; });
    BOOST_CHECK_EQUAL(scene.memory, "last....");
}

BOOST_AUTO_TEST_CASE(an_unanswered_first_send_is_followed_by_an_empty_write) {
    Scene scene;
    scene.establish();
    scene.pair->send({});
    scene.pair->flush();
    BOOST_CHECK(scene.hear(44) == wire::send(1, "") + wire::tagged(0xc140, 1, 0, ""));
}

BOOST_AUTO_TEST_CASE(a_stalled_reader_cannot_delay_an_invalidation) {
    Scene scene;
    scene.memory.assign(32 * mib, '.');
    scene.dial();
    scene.hear(24);
    scene.say(reply("10 02 0004 0080 0080"));
    scene.until(State::established);
    mr::Window window;
    scene.pair->protection_domain().allocate_window(window);
    scene.pair->bind({window, scene.region, wire::bytes(scene.memory), Access::remote_read});
    scene.pair->flush();
    scene.say(wire::read_request(1, window.key, address_of(scene.memory.data()), 32 * mib));
    scene.hear(1);
    for (int i = 0; i < 20; ++i) {
        scene.step(0);
    }
    scene.pair->invalidate(window.key);
    scene.pair->signal(1);
    scene.pair->flush();
    scene.step(0);
    BOOST_CHECK_EQUAL(scene.done.size(), 1U);
    scene.expect_fault(EFAULT, "revoked");

    // The backlog is dropped, and not delivered behind a reconnection's back.
    std::string sink(64 * kib, '\0');
    ssize_t got = 0;
    scene.until([&] { return (got = recv(scene.peer.get(), sink.data(), sink.size(), 0)) <= 0; });
    BOOST_CHECK(got < 0 && errno == ECONNRESET);
}

BOOST_AUTO_TEST_CASE(the_socket_has_the_source_and_the_options_asked_for) {
    Scene scene({.tos = 0x28});
    scene.dial("127.0.0.1", at("127.0.0.2"));
    BOOST_CHECK(scene.pair->local_address().text().starts_with("127.0.0.2:"));
    const int fd = socket_at(scene.pair->local_address());
    BOOST_CHECK_EQUAL(option(fd, IPPROTO_IP, IP_TOS), 0x28);
    BOOST_CHECK_EQUAL(option(fd, IPPROTO_TCP, TCP_NODELAY), 1);
    BOOST_CHECK_EQUAL(fcntl(fd, F_GETFD), FD_CLOEXEC);
}

BOOST_AUTO_TEST_CASE(ipv6_connects, *boost::unit_test::precondition([](auto) {
                         const Address address = at("::1");
                         const Descriptor probe(socket(AF_INET6, SOCK_STREAM, 0));
                         return bind(probe.get(), address.get(), address.size()) == 0;
                     })) {
    Scene scene({.tos = 0x28});
    scene.dial("::1");
    BOOST_CHECK(scene.hear(24) == request("10 02 0004 0080 0080"));
    BOOST_CHECK_EQUAL(option(socket_at(scene.pair->local_address()), IPPROTO_IPV6, IPV6_TCLASS),
                      0x28);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace xprtrdma::xprt::iwarp
