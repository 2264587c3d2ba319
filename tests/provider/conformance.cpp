// The contract of xprt/queue_pair.hpp and mr/protection_domain.hpp, for any provider. The
// environment says which: XPRTRDMA_TEST_PROVIDER, _ADDRESS, _ADDRESS6, and _WINDOWS, which is yes,
// no or rxe. XPRTRDMA_TEST_READS is how many RDMA Reads the device holds, if it has a limit.

#include <dirent.h>

#include <cerrno>

#include "tests/provider/pair.hpp"

namespace xprtrdma::provider_test {
namespace {

constexpr Access lent_for_writing = Access::local_write | Access::remote_write;

bool same(Bytes a, Bytes b) {
    return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0);
}

bool zero(Bytes bytes) {
    return same(bytes, std::vector<std::byte>(bytes.size()));
}

xprt::Local part(const xprt::Local& whole, std::size_t offset, std::size_t length) {
    return {whole.memory.subspan(offset, length), whole.lkey};
}

int open_descriptors() {
    DIR* folder = opendir("/proc/self/fd");
    BOOST_REQUIRE(folder != nullptr);
    int count = 0;
    while (readdir(folder) != nullptr) {
        ++count;
    }
    closedir(folder);
    return count;
}

bool has_windows() {
    return environment("XPRTRDMA_TEST_WINDOWS") != "no";
}

bool on_rxe() {
    return environment("XPRTRDMA_TEST_WINDOWS") == "rxe";
}

struct Connected : Pair {
    Connected() { connect(); }

    /// False, having checked the refusal, on a device that has none.
    bool add_window() {
        mr::Window window;
        const int code = client->qp->protection_domain().allocate_window(window);
        BOOST_REQUIRE_EQUAL(code, has_windows() ? 0 : EOPNOTSUPP);
        if (code == 0) {
            client->windows.push_back(window);
        }
        return code == 0;
    }

    /// Binds the client's window under its next key, and tells the server in the same post.
    xprt::Remote lend(const mr::Region region, MutableBytes memory, Access access) {
        mr::Window& window = client->windows.back();
        window.key = (window.key & ~0xffU) | ((window.key + 1) & 0xffU);
        const std::size_t before = server->received.size();
        client->qp->bind({window, region, memory, access});
        client->qp->send({.message = client->local(4)});
        client->qp->flush();
        until([&] { return server->received.size() > before; });
        return {window.key, address_of(memory.data())};
    }

    void invalidate(std::uint32_t key) {
        client->finished.clear();
        client->qp->invalidate(key);
        client->post(77);
        until([&] { return !client->finished.empty(); });
        BOOST_TEST(client->finished == std::vector<std::uint64_t>{77});
    }

    /// Only a Send that follows it shows that a Write has been placed.
    void write(const xprt::Local& source, const xprt::Remote& sink,
               std::optional<std::uint32_t> key = {}) {
        const std::size_t before = client->received.size();
        server->qp->write(source, sink);
        server->qp->send({.message = server->local(4), .invalidate = key});
        server->post(1);
        until([&] { return client->received.size() > before && !server->finished.empty(); });
        server->finished.clear();
    }

    void read(const xprt::Local& sink, const xprt::Remote& source) {
        server->qp->read(sink, source);
        server->post(2);
        until([&] { return !server->finished.empty(); });
        server->finished.clear();
    }

    /// An iWARP adapter needs remote write on the sink of a Read.
    xprt::Local read_sink(std::size_t size) {
        const MutableBytes memory = server->allocate(size, lent_for_writing);
        return {memory, server->regions.back().lkey};
    }

    /// Checks that touching 64 bytes at `remote` ends the connection and moves no byte either way.
    void refuses(bool writing, const xprt::Remote& remote, Bytes lent) {
        const std::vector<std::byte> lent_before(lent.begin(), lent.end());
        const xprt::Local local = writing ? server->local(64, 9) : read_sink(64);
        if (writing) {
            server->qp->write(local, remote);
        } else {
            server->qp->read(local, remote);
        }
        server->post(3);
        until_both_break();
        BOOST_TEST(same(lent, lent_before));
        BOOST_TEST((writing || (zero(local.memory) && server->finished.empty())));
    }
};

enum class Misuse { wrong_key, stale_key, before_start, past_end, wrong_direction };

/// Runs `check` on a new connection for each misuse, by Write and by Read.
void each_misuse(const std::function<void(Connected&, Misuse, bool writing, Access)>& check) {
    for (const Misuse misuse : {Misuse::wrong_key, Misuse::stale_key, Misuse::before_start,
                                Misuse::past_end, Misuse::wrong_direction}) {
        for (const bool writing : {true, false}) {
            BOOST_TEST_CONTEXT("misuse " << static_cast<int>(misuse) << ", writing " << writing) {
                Connected pair;
                const bool writable = writing != (misuse == Misuse::wrong_direction);
                check(pair, misuse, writing, writable ? Access::remote_write : Access::remote_read);
            }
        }
    }
}

/// `remote` names 64 bytes.
xprt::Remote misused(xprt::Remote remote, Misuse misuse) {
    remote.key ^= misuse == Misuse::wrong_key ? 0x40U : 0U;
    remote.offset += misuse == Misuse::past_end ? 1 : 0;
    remote.offset -= misuse == Misuse::before_start ? 1 : 0;
    return remote;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(conformance)

BOOST_FIXTURE_TEST_CASE(private_data_travels_both_ways, Pair) {
    const Bytes request = std::as_bytes(std::span("request"));
    const Bytes reply = std::as_bytes(std::span("and a reply"));
    connect(request, reply);
    for (const auto& [got, sent] : {std::pair(server->qp->peer_private_data(), request),
                                    std::pair(client->qp->peer_private_data(), reply)}) {
        BOOST_REQUIRE_GE(got.size(), sent.size());
        BOOST_TEST(same(got.first(sent.size()), sent));
        BOOST_TEST(zero(got.subspan(sent.size())));  // InfiniBand pads it
    }
}

BOOST_AUTO_TEST_CASE(both_ends_agree_on_addresses_in_both_families) {
    for (const char* name : {"XPRTRDMA_TEST_ADDRESS", "XPRTRDMA_TEST_ADDRESS6"}) {
        Pair pair(environment(name), {.tos = 32});
        BOOST_TEST(pair.route.server.port() != 0);
        pair.route.source = resolve(environment(name), 0).front();
        pair.connect();
        BOOST_TEST(pair.client->qp->peer_address().text() == pair.route.server.text());
        BOOST_TEST(pair.server->qp->local_address().text() == pair.route.server.text());
        BOOST_TEST(pair.server->qp->peer_address().family() == pair.route.server.family());
    }
}

BOOST_FIXTURE_TEST_CASE(active_queue_pairs_share_a_device_and_passive_ones_do_not, Connected) {
    BOOST_TEST(&client->qp->protection_domain() != &server->qp->protection_domain());
    End second(provider->connect(route));
    while (second.is(State::resolving)) {
        poller.poll(100);
        second.poll(false);
    }
    BOOST_REQUIRE(second.is(State::resolved));
    BOOST_TEST(&client->qp->protection_domain() == &second.qp->protection_domain());
}

BOOST_FIXTURE_TEST_CASE(a_rejected_request_is_refused, Pair) {
    dial();
    await_request();
    server.reset();
    until([&] { return client->is(State::broken); });
    BOOST_TEST(client->qp->fault().code() == ECONNREFUSED, client->qp->fault().text());
}

BOOST_FIXTURE_TEST_CASE(a_port_with_no_listener_is_refused, Pair) {
    listener.reset();
    dial();
    until([&] { return client->is(State::broken); });
    BOOST_TEST(client->qp->fault().code() == ECONNREFUSED);
    BOOST_TEST(says(client->qp->fault(), route.server.text()));
}

BOOST_FIXTURE_TEST_CASE(sends_fill_receives_in_order_with_their_lengths, Connected) {
    const xprt::Local source = server->local(1024, 1);
    const auto message = [&](std::size_t i) { return part(source, i, i * End::receive_size / 40); };
    for (std::size_t i = 0; i <= 40; ++i) {
        server->qp->send({.message = message(i)});
    }
    server->qp->flush();
    until([&] { return client->received.size() > 40; });
    for (std::size_t i = 0; i <= 40; ++i) {
        BOOST_TEST(same(client->message(i, client->received[i].length), message(i).memory));
        BOOST_TEST(!client->received[i].invalidated);
    }
}

BOOST_FIXTURE_TEST_CASE(the_longest_inline_send_arrives, Connected) {
    BOOST_TEST(server->sizes.send >= 1024U);
    BOOST_TEST(server->sizes.receive >= 160U);
    const std::size_t size = std::min<std::size_t>(server->sizes.inline_data, End::receive_size);
    BOOST_TEST((size >= 64 || environment("XPRTRDMA_TEST_PROVIDER") == "iwarp"));
    // Some adapters ignore the flag, so the memory is registered and stays as it is.
    const xprt::Local message = part(server->local(size + 1, 7), 0, size);
    server->qp->send({.message = message, .inline_data = true});
    server->qp->flush();
    until([&] { return !client->received.empty(); });
    BOOST_TEST(same(client->message(0, client->received[0].length), message.memory));
}

BOOST_FIXTURE_TEST_CASE(a_write_from_elsewhere_is_taken_by_the_flush, Connected) {
    const Bytes expected = server->local(70001, 5).memory;
    std::vector<std::byte> original(expected.begin(), expected.end());
    const MutableBytes lent = client->allocate(expected.size(), lent_for_writing);
    server->qp->write_from(original.data(), server->local(expected.size()),
                           {client->regions.back().rkey, address_of(lent.data())});
    server->qp->send({.message = server->local(4)});
    server->post(1);
    std::ranges::fill(original, std::byte{0});
    until([&] { return !client->received.empty(); });
    BOOST_TEST(same(lent, expected));
}

BOOST_FIXTURE_TEST_CASE(only_signalled_requests_complete, Connected) {
    constexpr std::uint64_t largest = (std::uint64_t{1} << 63) - 1;
    const xprt::Local source = server->local(8, 1);
    for (const std::uint64_t id : {std::uint64_t{5}, largest}) {
        for (int i = 0; i < 3; ++i) {
            server->qp->send({.message = source});
        }
        server->qp->flush();
        server->qp->send({.message = source});
        server->post(id);
    }
    until([&] { return !server->finished.empty() && server->finished.back() == largest; });
    BOOST_TEST(server->finished == (std::vector<std::uint64_t>{5, largest}));
}

BOOST_FIXTURE_TEST_CASE(a_message_longer_than_its_receive_breaks_the_connection, Connected) {
    server->qp->send({.message = server->local(End::receive_size + 1, 1)});
    server->post(1);
    until([&] { return client->is(State::broken); });
    BOOST_TEST(client->received.empty());
    BOOST_TEST(zero(client->message(1, End::receive_size)));
}

BOOST_FIXTURE_TEST_CASE(write_and_read_move_exactly_the_bytes_named, Connected) {
    for (const std::size_t size : {1UL, 3UL, 4095UL, 4097UL, 65537UL, mib}) {
        BOOST_TEST_INFO_SCOPE("size " << size);
        const xprt::Local source = part(server->local(size + 1, 3), 1, size);
        const MutableBytes lent =
            client->allocate(size + 6, lent_for_writing | Access::remote_read);
        const xprt::Remote remote{client->regions.back().rkey, address_of(&lent[3])};
        write(source, remote);
        BOOST_TEST(same(lent.subspan(3, size), source.memory));
        BOOST_TEST((zero(lent.first(3)) && zero(lent.last(3))));

        const xprt::Local sink = read_sink(size + 2);
        read(part(sink, 1, size), remote);
        BOOST_TEST(same(sink.memory.subspan(1, size), source.memory));
        BOOST_TEST((zero(sink.memory.first(1)) && zero(sink.memory.last(1))));
    }
}

BOOST_FIXTURE_TEST_CASE(more_reads_than_the_peer_can_hold_wait_their_turn, Connected) {
    const char* limit = std::getenv("XPRTRDMA_TEST_READS");
    const std::size_t reads = limit != nullptr ? std::stoul(limit) : 200;
    const MutableBytes lent = client->allocate(reads * 8, Access::remote_read, 5);
    const xprt::Local sink = read_sink(lent.size());
    for (std::size_t at = 0; at < lent.size(); at += 8) {
        server->qp->read(part(sink, at, 8), {client->regions.back().rkey, address_of(&lent[at])});
    }
    server->post(1);
    until([&] { return !server->finished.empty(); });
    BOOST_TEST(same(sink.memory, lent));
}

BOOST_FIXTURE_TEST_CASE(a_window_serves_again_after_either_invalidation, Connected) {
    if (!add_window()) {
        client->qp->invalidate(client->regions.back().rkey);
        client->post(1);
        until([&] { return client->is(State::broken); });
        BOOST_TEST(client->qp->fault().code() == EOPNOTSUPP);
        BOOST_TEST(says(client->qp->fault(), "strategy=fmr"));
        return;
    }
    const MutableBytes memory = client->allocate(8192, Access::local_write | Access::bind);
    const mr::Region region = client->regions.back();
    const MutableBytes lent = memory.subspan(5, 4099);
    for (unsigned round = 1; round <= 2; ++round) {
        const xprt::Local source = server->local(lent.size(), round);
        const xprt::Remote sink = lend(region, lent, Access::remote_write);
        write(source, sink, sink.key);
        BOOST_TEST(client->received.back().invalidated);
        BOOST_TEST(client->received.back().key == sink.key);
        BOOST_TEST(same(lent, source.memory));

        const xprt::Local copy = read_sink(lent.size());
        const xprt::Remote readable = lend(region, lent, Access::remote_read);
        read(copy, readable);
        BOOST_TEST(same(copy.memory, source.memory));
        invalidate(readable.key);
    }
}

BOOST_FIXTURE_TEST_CASE(a_bind_that_fails_stops_the_send_behind_it, Connected) {
    if (add_window()) {
        const MutableBytes without_the_right = client->allocate(64, Access::local_write);
        mr::Window window = client->windows.back();
        window.key ^= 1;
        client->qp->bind({window, client->regions.back(), without_the_right, Access::remote_read});
        client->qp->send({.message = client->local(4)});
        client->post(1);
        until([&] { return client->is(State::broken); });
        // rxe flushes the bind, just as it would if the link had failed.
        BOOST_TEST(client->qp->fault().code() == (on_rxe() ? ECONNRESET : EOPNOTSUPP),
                   client->qp->fault().text());
        client->qp->disconnect();
        until_both_break();
        BOOST_TEST(server->received.size() == 1U);
    }
}

BOOST_AUTO_TEST_CASE(a_misused_region_moves_no_byte) {
    each_misuse([](Connected& pair, Misuse misuse, bool writing, Access access) {
        End& client = *pair.client;
        const MutableBytes memory = client.allocate(192, Access::local_write, 1);
        mr::Region region;
        BOOST_REQUIRE_EQUAL(client.qp->protection_domain().register_region(
                                memory.subspan(64, 64), access | Access::local_write, region),
                            0);
        if (misuse == Misuse::stale_key) {
            BOOST_REQUIRE_EQUAL(client.qp->protection_domain().deregister_region(region), 0);
        } else {
            client.regions.push_back(region);
        }
        pair.refuses(writing, misused({region.rkey, address_of(&memory[64])}, misuse), memory);
    });
}

BOOST_AUTO_TEST_CASE(a_misused_window_moves_no_byte) {
    each_misuse([](Connected& pair, Misuse misuse, bool writing, Access access) {
        if (!pair.add_window()) {
            return;
        }
        const MutableBytes memory =
            pair.client->allocate(192, Access::local_write | Access::bind, 1);
        if (on_rxe()) {
            // It checks an access against the bounds of the region, and ignores the window's.
            BOOST_REQUIRE_EQUAL(pair.client->qp->protection_domain().register_region(
                                    memory.subspan(64, 64), Access::local_write | Access::bind,
                                    pair.client->regions.emplace_back()),
                                0);
        }
        const xprt::Remote remote =
            pair.lend(pair.client->regions.back(), memory.subspan(64, 64), access);
        if (misuse == Misuse::stale_key && writing) {
            pair.write(pair.server->local(64, 2), remote, remote.key);
        } else if (misuse == Misuse::stale_key) {
            pair.invalidate(remote.key);
        }
        pair.refuses(writing, misused(remote, misuse), memory);
    });
}

BOOST_FIXTURE_TEST_CASE(a_message_sent_before_a_disconnect_is_delivered, Connected) {
    server->qp->send({.message = server->local(9, 1)});
    server->post(1);
    while (server->finished.empty() && server->is(State::established)) {
        poller.poll(100);
        server->poll(false);
    }
    server.reset();
    until([&] { return client->is(State::broken) && !client->qp->pending(); });
    BOOST_REQUIRE_EQUAL(client->received.size(), 1U);
    BOOST_TEST(client->received[0].length == 9U);
    BOOST_TEST(client->qp->fault().code() == ECONNRESET, client->qp->fault().text());
}

BOOST_AUTO_TEST_CASE(teardown_with_work_in_flight_leaves_no_descriptor) {
    const auto cycle = [] {
        Connected pair;
        const bool windows = pair.add_window();
        const MutableBytes memory = pair.client->allocate(
            mib, windows ? Access::local_write | Access::bind : lent_for_writing);
        const mr::Region region = pair.client->regions.back();
        const xprt::Remote sink = windows ? pair.lend(region, memory, Access::remote_write)
                                          : xprt::Remote{region.rkey, address_of(memory.data())};
        const xprt::Local source = pair.server->local(mib, 1);
        for (int i = 0; i < 4; ++i) {
            pair.server->qp->write(source, sink);
        }
        pair.server->post(1);
        pair.client.reset();
        pair.until([&] { return pair.server->is(State::broken); });
    };
    cycle();  // librdmacm keeps a device open once it has used it
    const int baseline = open_descriptors();
    cycle();
    BOOST_TEST(open_descriptors() == baseline);
}

BOOST_FIXTURE_TEST_CASE(the_poller_wakes_for_each_completion_and_is_otherwise_quiet, Connected) {
    const auto quiet = [&] {
        // An event may outlive the completion that it announced, but only once.
        for (int i = 0; i < 2; ++i) {
            poller.poll(20);
            run();
        }
        Poller::Events events;
        poller.wait(events, 20);
        return events.count == 0 && !client->qp->pending() && !server->qp->pending();
    };
    const xprt::Local source = server->local(8, 1);
    for (std::size_t i = 1; i <= 30; ++i) {
        server->qp->send({.message = source});
        server->post(i);
        // Every third is found by spinning, which must not cost the next its wake-up.
        while (i % 3 == 0 && client->received.size() < i && server->is(State::established)) {
            client->poll(true);
            server->poll(true);
        }
        until([&] { return client->received.size() == i && server->finished.size() == i; });
    }
    BOOST_TEST(quiet());

    client->qp->disconnect();
    client->qp->destroy();
    server->qp->disconnect();
    server->qp->destroy();
    Poller::Events events;
    poller.wait(events, 50);
    BOOST_TEST(events.count == 0);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace xprtrdma::provider_test
