// FPDUs in and out, and the keys that guard memory, with no socket.

#include <functional>
#include <set>

#include "base/scatter.hpp"
#include "tests/iwarp/engine.hpp"
#include "tests/support/pattern.hpp"

namespace xprtrdma::xprt::iwarp {

using mr::Access;
using test::pattern;
using wire::be;
using wire::hex;
using wire::read_request;
using wire::sink_offset;
using wire::sink_stag;
using wire::tagged;
using wire::untagged;
using Kind = WorkRequest::Kind;

BOOST_AUTO_TEST_SUITE(framing)

BOOST_AUTO_TEST_CASE(crc_matches_the_published_vectors) {
    for (auto [input, expected] :
         {std::pair<std::string, const char*>{"123456789", "839206e3"},
          {std::string(32, '\0'), "aa36918a"},
          // RFC 5044, figure 5.
          {hex("00000000 002a4143 00000000 00000000 00000001 00000000") + std::string(24, '\0'),
           "52239983"}}) {
        Crc crc;
        crc.add(wire::bytes(input).first(5));
        crc.add(wire::bytes(input).subspan(5));
        BOOST_CHECK(be(crc.field(), 4) == hex(expected));
        BOOST_CHECK(wire::crc32c(input) == hex(expected));
    }
}

BOOST_AUTO_TEST_CASE(null_call_is_the_fpdu_that_tshark_accepts) {
    const std::string call = hex("00000001 00000001 00000020") + std::string(16, '\0') +
                             hex("00000001 00000000 00000002 000186a3 00000003") +
                             std::string(20, '\0');
    const std::string fpdu =
        hex("00564143 00000000 00000000 00000001 00000000") + call + hex("ca93297d");
    Engine engine;
    engine.expect(0, 100);
    engine.feed(fpdu);
    BOOST_CHECK(engine.memory.starts_with(call + "."));
    engine.post(Kind::send, engine.local(0, call.size()));
    BOOST_CHECK(engine.take() == fpdu);
    BOOST_CHECK_EQUAL(engine.completions(), "#1 68");
}

BOOST_AUTO_TEST_CASE(input_cut_anywhere_gives_the_same_result) {
    // Cut 0 stands for cutting everywhere.
    for (std::size_t round = 0, size = 1; round < 2 * size; ++round) {
        const std::size_t cut = round / 2;
        Engine engine(40, {.crc = round % 2 == 0, .reads = 1});
        const std::uint32_t key = engine.lend(1, 7).key;
        const std::uint32_t source = engine.lend(1, 3).key;
        engine.expect(10, 6);
        engine.expect(17, 1);
        engine.expect(20, 4);
        engine.expect(25, 3);
        engine.post(Kind::read, engine.local(30, 5), {9, 9});
        engine.take();
        const std::uint32_t sink = engine.region.lkey;
        const std::string input =
            tagged(0x8140, key, engine.at(1), "abc") + tagged(0xc140, key, engine.at(4), "defg") +
            tagged(0xc140, 0, 0, "") + untagged(0x0143, 0, 0, 1, 0, "h") +
            untagged(0x4143, 0, 0, 1, 1, "ijklm") + wire::send(2, "") +
            read_request(1, source, engine.at(1), 3) + read_request(2, 0, 0, 0) +
            tagged(0x8142, sink, engine.at(30), "no") + tagged(0xc142, sink, engine.at(32), "pqr") +
            untagged(0x4146, key, 0, 3, 0, "st") + wire::send(4, "uvw") +
            tagged(0xc140, key, engine.at(1), "late");
        size = input.size();
        if (cut == 0) {
            for (const char& byte : input) {
                engine.feed({&byte, 1});
            }
        } else {
            engine.feed(input.substr(0, cut));
            engine.feed(input.substr(cut));
        }
        BOOST_REQUIRE_EQUAL(engine.memory, ".abcdefg..hijklm....st...uvw..nopqr.....");
        BOOST_REQUIRE_EQUAL(engine.completions(), "#1 6 0 2! 3");
        BOOST_REQUIRE_EQUAL(engine.refusal(), 0x1100);
        BOOST_REQUIRE_EQUAL(engine.take().substr(0, 19),
                            tagged(0xc142, sink_stag, sink_offset, "abc").substr(0, 19));
    }
}

BOOST_AUTO_TEST_CASE(output_cut_anywhere_gives_the_same_bytes) {
    const std::string data = pattern<std::string>(300);
    const std::string expected =
        tagged(0xc140, 7, 8, data) + untagged(0x4144, 9, 0, 1, 0, "..") + wire::send(2, "");
    for (std::size_t cut = 1; cut < expected.size(); ++cut) {
        Engine engine;
        data.copy(engine.memory.data(), data.size());
        engine.post(Kind::write, engine.local(0, 300), {7, 8});
        engine.post(Kind::send_invalidate, engine.local(300, 2), {9});
        engine.post(Kind::send);
        const std::string first = engine.take(cut);
        BOOST_REQUIRE_EQUAL(engine.completions(), cut < 320 ? "" : cut < 348 ? "#1" : "#1 #2");
        BOOST_REQUIRE(first + engine.take() == expected);
    }
}

BOOST_AUTO_TEST_CASE(a_mebibyte_takes_one_write_and_is_not_copied) {
    Engine from(mib, {});
    Engine to(mib + 8, {});
    pattern<std::string>(mib).copy(from.memory.data(), mib);
    to.expect(mib, 8);
    from.post(Kind::write, from.local(0, mib), {to.lend(0, mib).key, to.at(0)});
    from.post(Kind::send, from.local(0, 8));
    const iovec first = from.transmitter.batch()[1];
    BOOST_CHECK(first.iov_base == from.memory.data() && first.iov_len == 64752);
    BOOST_CHECK_EQUAL(to.feed(from.take()), 1 + 17);
    BOOST_CHECK_LT(to.staged, 2 * kib);
    BOOST_CHECK_EQUAL(to.completions(), "8");
    BOOST_CHECK(to.memory.starts_with(from.memory));
}

BOOST_AUTO_TEST_CASE(many_small_sends_share_a_write_and_few_reads) {
    Engine engine;
    std::string expected;
    for (std::uint32_t msn = 1; msn <= 64; ++msn) {
        engine.post(Kind::send, engine.local(0, 99));
        engine.expect(100, 99);
        expected += wire::send(msn, std::string(99, '.'));
    }
    BOOST_CHECK(engine.take() == expected);
    BOOST_CHECK_EQUAL(engine.feed(expected), 3);
    BOOST_CHECK_EQUAL(engine.refusal(), -1);
}

BOOST_AUTO_TEST_CASE(odd_bytes_lead_a_batch_when_the_crc_is_on) {
    Engine engine;
    engine.post(Kind::send);
    engine.post(Kind::write, engine.local(0, 1003), {7, 0});
    BOOST_CHECK(engine.take() == wire::send(1, ""));
    BOOST_CHECK(engine.take() ==
                tagged(0x8140, 7, 0, "...") + tagged(0xc140, 7, 3, std::string(1000, '.')));
}

BOOST_AUTO_TEST_CASE(bad_keys_place_and_reveal_nothing) {
    struct Case {
        const char* name;
        int write;
        int read;
        std::function<Remote(Engine&, Access wanted)> aim;
    };
    const auto lent = [](std::size_t offset) {
        return [=](Engine& e, Access) { return Remote{e.lend(8, 8).key, e.at(offset)}; };
    };
    const Case cases[] = {
        {"unknown", 0x1100, 0x0100,
         [](Engine& e, Access) {
             return Remote{e.lend(8, 8).key ^ 1U << 31, e.at(8)};
         }},
        {"other low byte", 0x1100, 0x0100,
         [](Engine& e, Access) {
             return Remote{e.lend(8, 8).key ^ 1, e.at(8)};
         }},
        {"invalidated", 0x1100, 0x0100,
         [](Engine& e, Access) {
             const std::uint32_t key = e.lend(8, 8).key;
             e.device.invalidate_locally(key, 1);
             return Remote{key, e.at(8)};
         }},
        {"deregistered", 0x1100, 0x0100,
         [](Engine& e, Access) {
             mr::Region region;
             e.device.register_region(e.local(8, 8).memory, Engine::remote | Access::local_write,
                                      region);
             e.device.deregister_region(region);
             return Remote{region.rkey, e.at(8)};
         }},
        {"before", 0x1101, 0x0101, lent(7)},
        {"across the end", 0x1101, 0x0101, lent(13)},
        {"beyond", 0x1101, 0x0101, lent(17)},
        {"wrapping", 0x1103, 0x0104,
         [](Engine& e, Access) {
             return Remote{e.lend(8, 8).key, UINT64_MAX - 1};
         }},
        {"other connection", 0x1102, 0x0103,
         [](Engine& e, Access) {
             return Remote{e.lend(8, 8, Engine::remote, 2).key, e.at(8)};
         }},
        {"local only", 0x0102, 0x0102,
         [](Engine& e, Access) {
             return Remote{e.region.rkey, e.at(8)};
         }},
        {"wrong direction", 0x0102, 0x0102,
         [](Engine& e, Access wanted) {
             const bool read = wanted == Access::remote_read;
             return Remote{e.lend(8, 8, read ? Access::remote_write : Access::remote_read).key,
                           e.at(8)};
         }},
    };
    for (const Case& test : cases) {
        for (const bool write : {true, false}) {
            BOOST_TEST_INFO_SCOPE(test.name << (write ? ", Write" : ", Read"));
            Engine engine;
            const auto [key, offset] =
                test.aim(engine, write ? Access::remote_write : Access::remote_read);
            const std::string input =
                write ? tagged(0xc140, key, offset, "data") : read_request(1, key, offset, 4);
            engine.feed(input);
            BOOST_CHECK(engine.untouched() && engine.take().empty());
            const auto& ended = engine.receiver.ended();
            BOOST_REQUIRE(ended);
            const std::string body = write ? be(test.write, 2) + hex("c000") + input.substr(0, 16)
                                           : be(test.read, 2) + hex("e000") + input.substr(0, 48);
            BOOST_CHECK(Engine::joined(engine.transmitter.last_batch(
                            ended.value_or(Termination{}))) == untagged(0x4147, 0, 2, 1, 0, body));
        }
    }
}

BOOST_AUTO_TEST_CASE(bad_messages_deliver_nothing) {
    const std::pair<std::string, int> cases[] = {
        {wire::send(0, "a"), 0x1203},
        {wire::send(2, "a"), 0x1203},
        {wire::send(1, "123456789"), 0x1205},
        {untagged(0x4143, 0, 0, 1, 1, "a"), 0x1204},
        {untagged(0x0143, 0, 0, 1, 0, "....") + untagged(0x4143, 0, 0, 1, 4, "12345"), 0x1205},
        {untagged(0x0143, 0, 0, 1, 0, "....") + wire::send(1, "a"), 0x1204},
        {untagged(0x4143, 0, 3, 1, 0, "a"), 0x1201},
        {untagged(0x4243, 0, 0, 1, 0, "a"), 0x1206},
        {tagged(0xc040, 0, 0, ""), 0x1104},
        {untagged(0x4183, 0, 0, 1, 0, "a"), 0x0205},
        {untagged(0x4148, 0, 0, 1, 0, "a"), 0x0206},
        {untagged(0x4140, 0, 0, 1, 0, "a"), 0x0206},
        {untagged(0x4143, 0, 1, 1, 0, "a"), 0x0206},
        {tagged(0xc143, 0, 0, "a"), 0x0206},
        {tagged(0xc142, 0, 0, ""), 0x0206},
        {untagged(0x4141, 0, 1, 1, 0, std::string(27, '\0')), 0x02ff},
        {untagged(0x4141, 0, 1, 1, 0, std::string(29, '\0')), 0x1205},
        {wire::fpdu(hex("4143") + std::string(15, '\0')), 0x02ff},
        {untagged(0x4144, 0x1234, 0, 1, 0, ""), 0x0109},
    };
    for (const auto& [input, code] : cases) {
        Engine engine;
        engine.expect(0, 8);
        engine.feed(input + wire::send(1, "next"));
        BOOST_CHECK_EQUAL(engine.refusal(), code);
        BOOST_CHECK(engine.untouched() && engine.completions().empty());
    }
}

BOOST_AUTO_TEST_CASE(a_flipped_bit_delivers_and_invalidates_nothing) {
    for (std::size_t round = 0; round < std::size_t{2} * 32 * 8; ++round) {
        const std::size_t bit = round / 2;
        Engine engine;
        const std::uint32_t key = engine.lend(8, 8).key;
        engine.expect(0, 8);
        std::string input = untagged(round % 2 == 0 ? 0x4143 : 0x4144, key, 0, 1, 0, "hello");
        input.at(bit / 8) = static_cast<char>(input.at(bit / 8) ^ 1 << bit % 8);
        engine.feed(input + std::string(8, '\0'));
        BOOST_REQUIRE(bit / 8 < 20 ? engine.refusal() != -1 : engine.refusal() == 0x2002);
        BOOST_REQUIRE(engine.completions().empty() && engine.device.invalidate_remotely(key, 1));
    }
}

BOOST_AUTO_TEST_CASE(a_send_needs_a_posted_buffer_in_a_writable_region) {
    Engine unposted;
    unposted.receiver.stage(unposted.local(0, 8));
    unposted.feed(wire::send(1, "a"));
    BOOST_CHECK_EQUAL(unposted.refusal(), 0x1202);

    Engine engine;
    mr::Region read_only;
    engine.device.register_region(engine.local(0, 8).memory, Access::none, read_only);
    engine.receiver.stage({engine.local(0, 8).memory, read_only.lkey});
    engine.receiver.post();
    engine.feed(wire::send(1, "a"));
    BOOST_CHECK(engine.refusal() == 0 && engine.untouched());
}

BOOST_AUTO_TEST_CASE(only_our_own_windows_can_be_invalidated) {
    for (const bool region : {true, false}) {
        Engine engine;
        engine.expect(0, 8);
        const auto key = region ? engine.region.rkey : engine.lend(8, 8, Engine::remote, 2).key;
        engine.feed(untagged(0x4144, key, 0, 1, 0, ""));
        BOOST_CHECK_EQUAL(engine.refusal(), 0x0109);
        engine.post(Kind::invalidate, {}, {key});
        engine.take();
        BOOST_CHECK(engine.transmitter.ended() && engine.completions().empty());
    }
}

BOOST_AUTO_TEST_CASE(reads_are_limited_in_both_directions) {
    Engine engine;
    for (std::uint32_t msn = 1; msn <= 129; ++msn) {
        BOOST_REQUIRE_EQUAL(engine.refusal(), -1);
        engine.feed(read_request(msn, 0, 0, 0));
    }
    BOOST_CHECK_EQUAL(engine.refusal(), 0x1202);

    Engine reader;
    for (std::size_t i = 0; i < 3; ++i) {
        reader.post(Kind::read, reader.local(i, 1), {7, 8});
    }
    BOOST_CHECK_EQUAL(reader.take().size(), 2 * 52U);
    BOOST_CHECK(reader.take().empty() && reader.completions().empty());
    reader.feed(tagged(0xc142, reader.region.lkey, reader.at(0), "a"));
    BOOST_CHECK_EQUAL(reader.completions(), "#1");
    BOOST_CHECK(reader.take() == untagged(0x4141, 0, 1, 3, 0,
                                          be(reader.region.lkey, 4) + be(reader.at(2), 8) +
                                              be(1, 4) + be(7, 4) + be(8, 8)));
}

BOOST_AUTO_TEST_CASE(a_response_must_match_its_read) {
    struct Case {
        std::uint32_t key_error;
        std::size_t offset;
        const char* data;
        int code;
    };
    for (const Case& test : {Case{1, 8, "1234", 0x1100}, Case{0, 9, "1234", 0x1101},
                             Case{0, 8, "12345", 0x1101}, Case{0, 8, "123", 0x02ff}}) {
        Engine engine;
        engine.post(Kind::read, engine.local(8, 4), {7, 8});
        engine.take();
        engine.feed(
            tagged(0xc142, engine.region.lkey ^ test.key_error, engine.at(test.offset), test.data));
        BOOST_CHECK_EQUAL(engine.refusal(), test.code);
        BOOST_CHECK(engine.untouched() && engine.completions().empty());
    }
}

BOOST_AUTO_TEST_CASE(revoking_stops_a_half_placed_segment) {
    enum How { invalidate, rebind, free_window, deregister_sink, deregister_receive };
    for (const How how : {invalidate, rebind, free_window, deregister_sink, deregister_receive}) {
        Engine engine(8);
        mr::Window window;
        std::string input = wire::send(1, "abcdefgh");
        engine.expect(0, 8);
        if (how == deregister_sink) {
            engine.post(Kind::read, engine.local(0, 8), {7, 8});
            engine.take();
            input = tagged(0xc142, engine.region.lkey, engine.at(0), "abcdefgh");
        } else if (how != deregister_receive) {
            window = engine.lend(0, 8);
            input = tagged(0xc140, window.key, engine.at(0), "abcdefgh");
        }
        const std::size_t cut = input.size() - 9;
        engine.feed(input.substr(0, cut));
        if (how == invalidate || how == rebind) {
            BOOST_CHECK(engine.device.invalidate_locally(window.key, 1));
        } else if (how == free_window) {
            engine.device.free_window(window);
        } else {
            BOOST_CHECK_EQUAL(engine.device.deregister_region(engine.region), 0);
        }
        if (how == rebind) {
            BOOST_CHECK(!engine.device.bind(
                {window, engine.region, engine.local(0, 8).memory, Engine::remote}, 1));
        }
        engine.feed(input.substr(cut));
        BOOST_CHECK_EQUAL(engine.memory, "abc.....");
        BOOST_CHECK(engine.receiver.ended() && engine.completions().empty());
    }
}

BOOST_AUTO_TEST_CASE(revoking_stops_a_read_response) {
    // Queued, half sent, and between two batches.
    for (const std::size_t sent : {std::size_t{0}, std::size_t{100}, SIZE_MAX}) {
        Engine engine(2 * mib, {});
        const std::uint32_t key = engine.lend(0, 2 * mib).key;
        engine.feed(read_request(1, key, engine.at(0), 2 * mib));
        if (sent != 0) {
            BOOST_CHECK(!engine.take(sent).empty());
        }
        engine.post(Kind::invalidate, {}, {key});
        BOOST_CHECK(engine.take().empty() && engine.transmitter.ended());
        BOOST_CHECK_EQUAL(engine.completions(), "#1");
        // A Terminate cannot follow half an FPDU.
        BOOST_CHECK_EQUAL(Engine::joined(engine.transmitter.last_batch({})).size(),
                          sent == 100 ? 0U : 28U);
    }
}

BOOST_AUTO_TEST_CASE(revoking_what_has_left_does_not_disturb_its_batch) {
    Engine engine;
    const mr::Window window = engine.lend(0, 400);
    engine.feed(read_request(1, window.key, engine.at(0), 400));
    engine.post(Kind::send);
    engine.take(420);
    engine.device.free_window(window);
    BOOST_CHECK(engine.take() == wire::send(1, ""));
}

BOOST_AUTO_TEST_CASE(local_buffers_are_checked_against_their_keys) {
    for (const Kind kind : {Kind::send, Kind::write, Kind::read}) {
        Engine engine;
        mr::Region small;
        engine.device.register_region(engine.local(0, 8).memory, Access::none, small);
        engine.post(kind, {engine.local(0, kind == Kind::read ? 8 : 9).memory, small.lkey});
        BOOST_CHECK(engine.take().empty() && engine.transmitter.ended());
        BOOST_CHECK_EQUAL(engine.completions(), "");
    }
}

BOOST_AUTO_TEST_CASE(a_write_from_elsewhere_is_copied_only_if_its_flush_leaves_some_unsent) {
    const std::string data = pattern<std::string>(2 * mib);
    const auto drain = [](Engine& engine) {
        std::string output;
        while (!engine.transmitter.idle()) {
            output += engine.take();
        }
        return output;
    };
    // One Write of two batches, and a short one behind it.
    const auto post = [](Engine& engine, const std::string* from) {
        for (const Extent& run : {Extent{0, 2 * mib - 1000}, Extent{2 * mib - 1000, 1000}}) {
            engine.post(Kind::write, engine.local(run.offset, run.length), {7, run.offset})
                .original = from != nullptr
                                ? reinterpret_cast<const std::byte*>(from->data()) + run.offset
                                : nullptr;
        }
    };
    Engine plain(data.size());
    data.copy(plain.memory.data(), data.size());
    post(plain, nullptr);
    const std::string expected = drain(plain);

    for (const std::size_t cut :
         {0UL, 1UL, 17UL, 64768UL, mib, expected.size() - 500, expected.size()}) {
        Engine engine(data.size());
        std::string original = data;
        post(engine, &original);
        std::string output;
        while (output.size() < cut) {
            output += engine.take(cut - output.size());
        }
        engine.transmitter.keep_unsent();
        std::ranges::fill(original, '!');
        BOOST_CHECK(output + drain(engine) == expected);
        BOOST_CHECK_EQUAL(engine.untouched(), cut == expected.size());
    }
}

BOOST_AUTO_TEST_CASE(a_waiting_inline_send_keeps_its_bytes) {
    Engine engine;
    std::string message = "first";
    engine.post(Kind::send, {wire::bytes(message), 0}).inline_data = true;
    engine.transmitter.keep_unsent();
    message = "later";
    BOOST_CHECK(engine.take() == wire::send(1, "first"));
}

BOOST_AUTO_TEST_CASE(windows_obey_their_regions) {
    Engine engine;
    ProtectionDomain& device = engine.device;
    const MutableBytes eight = engine.local(0, 8).memory;
    mr::Region plain;
    mr::Region read_only;
    mr::Window window;
    BOOST_CHECK_EQUAL(device.register_region(eight, Access::remote_write, plain), EINVAL);
    device.register_region(eight, Access::local_write, plain);
    device.register_region(eight, Access::bind, read_only);
    device.allocate_window(window);
    BOOST_CHECK(device.bind({window, plain, eight, Access::remote_read}, 1));
    BOOST_CHECK(device.bind({window, read_only, eight, Access::remote_write}, 1));
    BOOST_CHECK(
        device.bind({window, read_only, engine.local(1, 8).memory, Access::remote_read}, 1));
    BOOST_CHECK(!device.bind({window, read_only, eight, Access::remote_read}, 1));
    BOOST_CHECK(device.bind({window, read_only, eight, Access::remote_read}, 1));
    BOOST_CHECK_EQUAL(device.deregister_region(read_only), EBUSY);
    device.free_window(window);
    BOOST_CHECK_EQUAL(device.deregister_region(read_only), 0);
}

BOOST_AUTO_TEST_CASE(keys_are_scattered_and_survive_the_table_growing) {
    Engine engine;
    std::vector<std::uint32_t> keys;
    std::set<std::uint32_t> top_bytes;
    for (std::size_t i = 0; i < 1000; ++i) {
        keys.push_back(engine.lend(i, 1).key);
        top_bytes.insert(keys.back() >> 24);
    }
    // The top bit tells shared regions apart.
    BOOST_CHECK_GT(top_bytes.size(), 120U);
    for (std::size_t i = 0; i < keys.size(); ++i) {
        engine.feed(tagged(0xc140, keys[i], engine.at(i), "x"));
    }
    BOOST_CHECK_EQUAL(engine.memory.find('.'), keys.size());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace xprtrdma::xprt::iwarp
