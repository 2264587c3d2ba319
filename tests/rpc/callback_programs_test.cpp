#include "rpc/client/callback_programs.hpp"

#include <rpc/rpc.h>

#include <boost/test/unit_test.hpp>
#include <vector>

BOOST_AUTO_TEST_CASE(a_callback_that_nobody_serves_gets_the_rpc_error_that_fits) {
    using Words = std::vector<std::uint32_t>;
    const auto encoded = [](Words words) {
        for (std::uint32_t& word : words) {
            word = htonl(word);
        }
        return words;
    };
    xprtrdma::rpc::CallbackPrograms programs;
    const auto declines = [](void*, const void*, std::size_t, void*, std::size_t) {
        return std::size_t{0};
    };
    programs.add({7, 2, declines, nullptr});
    programs.add({7, 4, declines, nullptr});
    BOOST_CHECK_THROW(programs.add({7, 4, declines, nullptr}), std::exception);
    const auto answers = [&](std::uint32_t rpc, std::uint32_t program, std::uint32_t version,
                             Words expected) {
        const Words call = encoded({9, CALL, rpc, program, version, 0, 0, 0, 0, 0});
        Words reply(249);
        const std::size_t length = programs.answer(std::as_bytes(std::span(call)),
                                                   std::as_writable_bytes(std::span(reply)));
        expected.insert(expected.begin(), {9, REPLY});
        BOOST_REQUIRE_EQUAL(length, 4 * expected.size());
        reply.resize(expected.size());
        BOOST_CHECK(reply == encoded(expected));
    };
    answers(2, 7, 2, {MSG_ACCEPTED, 0, 0, SYSTEM_ERR});
    answers(2, 7, 3, {MSG_ACCEPTED, 0, 0, PROG_MISMATCH, 2, 4});
    answers(2, 8, 2, {MSG_ACCEPTED, 0, 0, PROG_UNAVAIL});
    answers(3, 7, 2, {MSG_DENIED, RPC_MISMATCH, 2, 2});
}
