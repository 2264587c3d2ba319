// How a result reaches a dma-buf when the server sends it inside the reply.

#include "tests/xprt/mount.hpp"

namespace model::nfs_calls {

BOOST_AUTO_TEST_SUITE(dmabuf_results)

BOOST_AUTO_TEST_CASE(a_dmabuf_is_filled_by_every_server_and_only_what_comes_inline_is_copied) {
    // FreeBSD's 1024 bytes hold its own header of 28, the RPC header of 24 and 20 of results.
    constexpr std::uint32_t longest_inline = 952;
    for (const Habits& habits : all_servers) {
        for (const std::size_t pieces : {1, habits.most_write_segments > 1 ? 3 : 1}) {
            Mount mount(habits);
            std::size_t by_function = 0;
            mount.dmabuf_copy = {copy_and_count, &by_function};
            for (const std::uint32_t length :
                 {0U, 1U, 2U, 4U, longest_inline, longest_inline + 1, 1499U}) {
                BOOST_TEST_INFO_SCOPE(habits.name << ", " << length);
                by_function = 0;
                const std::uint64_t before = mount.copied();
                BOOST_CHECK_EQUAL(mount.call(read3(1500, length), {1500, pieces, true}), 0);
                const bool came_inline = habits.always_inline > 0 && length <= longest_inline;
                BOOST_CHECK_EQUAL(by_function, came_inline ? length : 0);
                BOOST_CHECK_EQUAL(mount.copied() - before, by_function);
            }
        }
    }
}

BOOST_AUTO_TEST_CASE(a_result_in_the_reply_chunk_reaches_a_dmabuf) {
    // The owner's name calls for a Reply chunk, and Ganesha then ignores the Write chunk.
    Mount mount(ganesha);
    std::size_t by_function = 0;
    mount.dmabuf_copy = {copy_and_count, &by_function};
    BOOST_CHECK_EQUAL(mount.call(read4(100'000, 99'999, true), {100'000, 2, true}), 0);
    BOOST_CHECK_EQUAL(by_function, 99'999U);
}

BOOST_AUTO_TEST_CASE(an_inline_result_fails_the_call_if_nothing_can_copy_it_to_the_dmabuf) {
    Mount mount(freebsd);
    BOOST_CHECK_EQUAL(mount.call(read3(5000, 100), {5000, 1, true}), EPROTO);
    BOOST_CHECK_MESSAGE(mount.says("with xprtrdma_set_dmabuf_copy"), mount.text);
    BOOST_CHECK_EQUAL(mount.call(read3(5000, 0), {5000, 1, true}), 0);
    mount.dmabuf_copy.function = [](void*, void*, const void*, std::size_t) { return 201; };
    BOOST_CHECK_EQUAL(mount.call(read3(5000, 100), {5000, 1, true}), EIO);
    BOOST_CHECK_MESSAGE(mount.says("returned 201"), mount.text);
    BOOST_CHECK_EQUAL(mount.copied(), 0U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace model::nfs_calls
