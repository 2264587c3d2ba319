// What is offered to each real server, and which of its replies are accepted.

#include "tests/xprt/mount.hpp"

namespace model::nfs_calls {

BOOST_AUTO_TEST_SUITE(other_servers)

BOOST_AUTO_TEST_CASE(every_length_is_read_from_every_server) {
    for (const Habits& habits : all_servers) {
        for (const char* strategy :
             {"strategy=frwr", "strategy=fmr", "strategy=prereg", "strategy=bounce"}) {
            Mount mount(habits, strategy);
            for (const std::uint32_t length :
                 {0, 1, 2, 3, 4, 101, 102, 103, 9000, 9001, 9002, 9003}) {
                // The whole file, and then a READ that the end of the file cuts short.
                for (const std::uint32_t asked : {length, length + 100, 16384U}) {
                    BOOST_TEST_INFO_SCOPE(habits.name << ", " << length << " of " << asked);
                    for (const Rpc& rpc :
                         {read3(asked, length), read4(asked, length), read4(asked, length, true)}) {
                        BOOST_CHECK_MESSAGE(mount.call(rpc) == 0, mount.text);
                        BOOST_CHECK_MESSAGE(mount.call(rpc, {asked}) == 0, mount.text);
                    }
                }
            }
            BOOST_CHECK_EQUAL(mount.transport->counters().rdma_errors, 0);
        }
    }
}

BOOST_AUTO_TEST_CASE(any_pad_up_to_three_bytes_is_accepted_wherever_it_is) {
    Mount mount(linux_nfsd);
    for (std::uint32_t pad = 0; pad < 4; ++pad) {
        for (const std::uint32_t length : {100, 101, 102, 103}) {
            for (const std::size_t room : {0, 16384}) {
                const Rpc rpc = read4(16384, length);
                const auto tail = static_cast<std::ptrdiff_t>(rpc.results.tail.size());
                const auto add_inline = [&](Message& reply, const Data& bytes) {
                    const Data all = bytes + Data(pad, std::byte{0xee});
                    reply.body.insert(reply.body.end() - tail, all.begin(), all.end());
                };
                for (const auto& change : std::vector<std::function<void(Message&)>>{
                         [&](Message& reply) { reply.writes[0][0].length += pad; },
                         [&](Message& reply) { add_inline(reply, {}); },
                         [&](Message& reply) {
                             reply.writes[0][0].length = 0;
                             add_inline(reply, rpc.results.item);
                         }}) {
                    mount.change = change;
                    BOOST_CHECK_MESSAGE(mount.call(rpc, {room}) == 0, mount.text);
                }
            }
        }
    }
}

BOOST_AUTO_TEST_CASE(data_that_is_short_or_too_long_is_an_error_that_says_which) {
    Mount mount(linux_nfsd);
    for (const bool has_destination : {false, true}) {
        const auto fails = [&](std::uint32_t asked, const char* words, void (*change)(Message&)) {
            mount.change = change;
            BOOST_CHECK_EQUAL(mount.call(read3(asked, 100), {has_destination ? asked : 0}), EPROTO);
            BOOST_CHECK_MESSAGE(mount.says(words), mount.text);
        };
        const char* const shorter = "shorter than its length word";
        fails(9000, shorter, [](Message& reply) { reply.writes[0][0].length = 99; });
        fails(9000, shorter, [](Message& reply) { reply.writes[0][0].length = 0; });
        fails(100, shorter, [](Message& reply) { reply.body.pop_back(); });
        fails(100, shorter, [](Message& reply) { reply.body.resize(reply.body.size() - 4); });
        const char* const beyond = "beyond what was offered";
        fails(9000, beyond, [](Message& reply) { reply.writes[0][0].length = 9001; });
        fails(9000, beyond, [](Message& reply) { store32(&reply.body[40], 9001); });
        fails(9000, "longer than its length word",
              [](Message& reply) { reply.writes[0][0].length = 104; });
    }
    mount.change = nullptr;
    BOOST_CHECK_EQUAL(mount.call(read3(100, 101), {100}), EPROTO);
    BOOST_CHECK_MESSAGE(mount.says("beyond what was offered"), mount.text);
}

BOOST_AUTO_TEST_CASE(read_with_no_destination_gets_a_write_chunk_and_is_not_copied) {
    for (const Habits& habits : all_servers) {
        Mount mount(habits);
        for (const Rpc& rpc : {read3(mib, mib), read4(mib, mib), read3(mib - 1, 70003)}) {
            BOOST_CHECK_EQUAL(mount.call(rpc), 0);
            const Message& call = mount.sent.at(0);
            BOOST_CHECK(!call.reply && call.writes.at(0).size() == 1);
            BOOST_CHECK_EQUAL(total(call.writes[0]), mib);
        }
        BOOST_CHECK_EQUAL(mount.copied(), 0);
    }
}

BOOST_AUTO_TEST_CASE(reply_beyond_its_bound_is_still_joined_with_its_data_if_it_fits) {
    Mount mount(linux_nfsd);
    Rpc rpc = read4(mib, mib);
    rpc.results.tail = rpc.results.tail + pattern<Data>(3700);
    BOOST_CHECK_MESSAGE(mount.call(rpc) == 0, mount.text);
    // The buffer is a page longer than the data. A larger page has room for both these replies.
    const bool tight = page_size() == 4 * kib;
    BOOST_CHECK_EQUAL(mount.copied(), tight ? mib : 0);
    Mount roomy(vitastor, "inline=8k");
    rpc.results.tail = rpc.results.tail + pattern<Data>(1000);
    BOOST_CHECK_EQUAL(roomy.call(rpc), tight ? EPROTO : 0);
}

BOOST_AUTO_TEST_CASE(pad_has_room_wherever_that_costs_no_copy) {
    const auto offered = [](const Habits& habits, Destination destination) {
        Mount mount(habits);
        BOOST_CHECK_EQUAL(mount.call(read3(9001, 9001), destination), 0);
        BOOST_CHECK_EQUAL(mount.copied(), destination.pieces > 16 ? 9001 : 0);
        std::string lengths;
        for (const Piece& piece : mount.sent.at(0).writes.at(0)) {
            lengths += std::to_string(piece.length) + " ";
        }
        return lengths;
    };
    for (const Habits& habits : all_servers) {
        BOOST_CHECK_EQUAL(offered(habits, {}), "9004 ");
        BOOST_CHECK_EQUAL(offered(habits, {10000}), "9004 ");
        BOOST_CHECK_EQUAL(offered(habits, {9001, 17}), "9004 ");
        BOOST_CHECK_EQUAL(offered(habits, {9001}), habits.announced_kib > 0 ? "9001 " : "9001 4 ");
    }
}

BOOST_AUTO_TEST_CASE(longest_default_reply_fits_with_no_segment_over_1_mib) {
    constexpr std::uint32_t longest = mib + 4 * kib - 28;
    Mount mount(ganesha);
    BOOST_CHECK_EQUAL(mount.call(unbounded(0, longest)), 0);
    const Pieces chunk = mount.sent.at(0).pieces();
    BOOST_CHECK(chunk.size() == 2 && chunk[0].length == mib && chunk[0].handle == chunk[1].handle);

    // A reply that is too long teaches nothing about segments.
    BOOST_CHECK_EQUAL(mount.call(unbounded(0, longest + 1)), EMSGSIZE);
    BOOST_CHECK_EQUAL(Mount(ganesha, "resend").call(unbounded(0, longest + 1)), EMSGSIZE);
    BOOST_CHECK_EQUAL(mount.call(unbounded(0, longest)), 0);
    BOOST_CHECK_EQUAL(Mount(ganesha, "maxreply=4100k").call(unbounded(0, 4 * mib)), 0);

    Mount raised(linux_nfsd, "maxpayload=2m");
    BOOST_CHECK_EQUAL(raised.call(unbounded(0, longest)), 0);
    BOOST_CHECK_EQUAL(raised.sent.at(0).pieces().size(), 1);
}

BOOST_AUTO_TEST_CASE(long_call_is_one_segment) {
    for (const char* options :
         {"strategy=frwr", "strategy=fmr", "strategy=prereg", "strategy=bounce"}) {
        Mount mount(illumos, options);
        for (const std::uint32_t length : {2000U, 300001U, 1U << 20}) {
            BOOST_CHECK_EQUAL(mount.call(unbounded(length, 0)), 0);
            BOOST_CHECK(mount.sent.at(0).proc == rdma_nomsg && mount.sent[0].reads.size() == 1);
        }
    }
}

BOOST_AUTO_TEST_CASE(refused_segments_are_tried_once_more_as_one_and_that_is_remembered) {
    Mount mount(vitastor);
    BOOST_CHECK_EQUAL(mount.call(read3(9000, 9000), {9000, 3}), 0);
    BOOST_REQUIRE_EQUAL(mount.sent.size(), 2);
    BOOST_CHECK(mount.sent[0].writes.at(0).size() == 3 && mount.sent[1].writes.at(0).size() == 1);
    BOOST_CHECK_EQUAL(mount.call(read3(9000, 9000), {9000, 3}), 0);
    BOOST_CHECK_EQUAL(mount.sent.size(), 1);
    const Counters counters = mount.transport->counters();
    BOOST_CHECK(counters.rdma_errors == 1 && counters.resends == 1 && counters.connects == 1);

    Habits one_of_each = linux_nfsd;
    one_of_each.most_other_segments = 1;
    BOOST_CHECK_EQUAL(Mount(one_of_each, "resend").call(unbounded(0, 9000)), 0);
}

BOOST_AUTO_TEST_CASE(one_false_refusal_does_not_keep_later_replies_to_one_segment) {
    for (const auto resend : {xprt::Resend::transport, xprt::Resend::nobody}) {
        Habits fickle = linux_nfsd;
        fickle.most_write_segments = 1;
        Mount mount(fickle, "resend");
        BOOST_CHECK_EQUAL(mount.call(read3(9000, 9000), {9000, 3}), 0);
        mount.server.habits = linux_nfsd;

        // Only a call that gets no second try fails, and only once.
        const Rpc long_reply = unbounded(0, mib + 100);
        BOOST_CHECK_EQUAL(mount.call(long_reply, {}, resend),
                          resend == xprt::Resend::nobody ? EMSGSIZE : 0);
        BOOST_CHECK_EQUAL(mount.call(long_reply, {}, resend), 0);
        BOOST_CHECK_EQUAL(mount.sent.size(), 1);
    }
}

BOOST_AUTO_TEST_CASE(reply_too_long_for_a_server_of_single_segments_is_tried_twice) {
    Habits one_of_each = linux_nfsd;
    one_of_each.most_other_segments = 1;
    Mount mount(one_of_each, "resend");
    BOOST_CHECK_EQUAL(mount.call(unbounded(0, 9000)), 0);
    BOOST_CHECK_EQUAL(mount.call(unbounded(0, mib + 100)), EMSGSIZE);
    BOOST_CHECK_EQUAL(mount.sent.size(), 2);
    BOOST_CHECK_EQUAL(mount.call(unbounded(0, 9000)), 0);
    BOOST_CHECK_EQUAL(mount.sent.size(), 1);
}

BOOST_AUTO_TEST_CASE(second_refusal_ends_the_call_and_is_not_remembered) {
    Habits refuses_all = linux_nfsd;
    refuses_all.most_write_segments = 0;
    Mount mount(refuses_all);
    for (int call = 0; call < 2; ++call) {
        BOOST_CHECK_EQUAL(mount.call(read3(9000, 9000), {9000, 3}), EMSGSIZE);
        BOOST_CHECK_EQUAL(mount.sent.size(), 2);
    }
}

BOOST_AUTO_TEST_CASE(refused_call_is_tried_again_only_by_whoever_may_resend_it) {
    Mount mount(vitastor);
    const Rpc rpc = read3(9000, 9000);
    BOOST_CHECK_EQUAL(mount.call(rpc, {9000, 3}, xprt::Resend::nobody), EMSGSIZE);
    BOOST_CHECK(mount.sent.size() == 1 && mount.says("in one piece"));
    mount.call(rpc, {9000, 3}, xprt::Resend::upper);
    BOOST_CHECK(mount.sent.size() == 1 && mount.submission.handed_back());
    const xprt::History history = mount.submission.history;
    BOOST_CHECK_EQUAL(mount.call(rpc, {9000, 3}, xprt::Resend::upper, history), 0);
}

BOOST_AUTO_TEST_CASE(unanswered_long_call_names_the_option_that_avoids_it) {
    const Rpc long_name{nfs, 3, 8, opaque(8) + opaque(2000), {words({0}), {}, {}}};
    Mount mount(chimera, "soft");
    BOOST_CHECK_EQUAL(mount.call(long_name), ETIMEDOUT);
    BOOST_CHECK_MESSAGE(mount.says("peer_inline=4k"), mount.text);
    BOOST_CHECK_EQUAL(Mount(chimera, "peer_inline=4k").call(long_name), 0);

    // What a server says of itself overrides the option.
    Mount small({.announced_kib = 1}, "peer_inline=4k");
    BOOST_CHECK_EQUAL(small.call(long_name), 0);
    BOOST_CHECK_EQUAL(small.sent.at(0).proc, rdma_nomsg);
}

BOOST_AUTO_TEST_CASE(peer_inline_makes_room_for_the_replies_of_a_server_that_announces_nothing) {
    Mount mount({.announced_kib = 0, .unannounced_size = 16 * kib}, "inline=16k,peer_inline=16k");
    BOOST_CHECK_EQUAL(mount.call(read3(12'000, 12'000), {12'000}), 0);
    BOOST_CHECK(mount.sent.at(0).pieces().empty());
}

BOOST_AUTO_TEST_CASE(freebsd_takes_the_longest_write_and_drops_a_longer_read_list) {
    Mount mount(freebsd);
    BOOST_CHECK_EQUAL(mount.call(write3(mib)), 0);
    BOOST_CHECK_EQUAL(mount.call(write3(mib - 1)), 0);
    BOOST_CHECK_EQUAL(mount.transport->counters().connects, 1);
    BOOST_CHECK_EQUAL(mount.call(unbounded(mib, 0)), ECONNRESET);
    BOOST_CHECK_EQUAL(mount.call(write3(mib)), 0);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace model::nfs_calls
