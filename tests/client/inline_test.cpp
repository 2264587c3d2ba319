// The inline threshold that is offered, and the buffers that go with what is agreed.

#include "tests/client/async_fixture.hpp"

using namespace test;

BOOST_FIXTURE_TEST_SUITE(inline_threshold, Async)

BOOST_AUTO_TEST_CASE(is_8_kib_by_default_so_that_4_kib_need_no_chunk) {
    const xprtrdma_status status = status_of(transport);
    BOOST_CHECK(status.call_threshold == 8 * kib && status.reply_threshold == 8 * kib);
    BOOST_CHECK(finish(start(4 * kib)).good());
    BOOST_CHECK_EQUAL(counter(transport, "read_chunks") + counter(transport, "write_chunks"), 0U);
}

BOOST_AUTO_TEST_CASE(costs_no_memory_if_the_server_offers_less) {
    server.stop();
    server.start("inline=4k");
    const auto pinned_at_depth_32 = [&](const char* options) {
        open(options);
        finish(start(1));
        server.pause();
        for (int i = 0; i < 32; ++i) {
            start(3000);
        }
        const std::uint64_t pinned = counter(transport, "pinned_bytes");
        server.resume();
        BOOST_CHECK(all_good());
        BOOST_CHECK_EQUAL(status_of(transport).call_threshold, 4 * kib);
        return pinned;
    };
    const std::uint64_t least = pinned_at_depth_32("inline=4k");
    BOOST_CHECK_GT(least, 256 * kib);
    BOOST_CHECK_EQUAL(pinned_at_depth_32(""), least);
    BOOST_CHECK_EQUAL(pinned_at_depth_32("inline=256k"), least);
}

BOOST_AUTO_TEST_CASE(follows_a_server_that_comes_back_with_another) {
    open("inline=64k");
    for (const std::size_t size : {4, 64, 1, 16}) {
        server.stop();
        server.start("inline=" + std::to_string(size) + "k");
        BOOST_CHECK(finish(start(size * kib - 200)).good());
        BOOST_CHECK_EQUAL(status_of(transport).reply_threshold, size * kib);
        BOOST_CHECK(finish(start(size * kib + 1)).good());
    }
}

BOOST_AUTO_TEST_SUITE_END()
