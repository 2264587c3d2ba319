// Which bytes of a reply the server's XDR stream leaves in place.

#include <boost/test/unit_test.hpp>

#include "rpc/binding/nfs/nfs.hpp"
#include "rpc/tirpc/reply_encoder.hpp"

namespace xprtrdma::rpc::tirpc {
namespace {

/// A reply to an NFSv3 READ, up to its data.
struct ReadReply {
    explicit ReadReply(bool in_place = true) {
        if (in_place) {
            encoder.leave_item_in_place(shape);
        }
        // The RPC header; the status, no attributes, the count, eof and the data's length.
        for (u_int word : {9U, 1U, 0U, 0U, 0U, 0U, 0U, 0U, size, 0U, size}) {
            xdr_u_int(encoder.stream(), &word);
        }
    }
    void put_data() { BOOST_REQUIRE(xdr_opaque(encoder.stream(), data.data(), size)); }
    const void* original() { return encoder.original_of(find_result(shape, encoder.message())); }
    [[nodiscard]] bool copied() const { return room.compare(data_at, size, data) == 0; }

    static constexpr u_int size = 40000;
    static constexpr u_int data_at = 44;
    CallShape shape{.procedure = 6, .binding = &nfs::version3(), .item = {}, .max_reply = {}};
    std::string data = std::string(size, 'd');
    std::string room = std::string(3UL * size, '.');
    ReplyEncoder encoder{std::as_writable_bytes(std::span(room))};
};

}  // namespace

BOOST_AUTO_TEST_SUITE(reply_encoder)

BOOST_AUTO_TEST_CASE(item_is_copied_unless_the_option_says_that_it_lasts) {
    for (const bool in_place : {false, true}) {
        ReadReply reply(in_place);
        reply.put_data();
        BOOST_CHECK_EQUAL(reply.original(), in_place ? reply.data.data() : nullptr);
        BOOST_CHECK_EQUAL(reply.copied(), !in_place);
        BOOST_CHECK_EQUAL(reply.encoder.message().size(), ReadReply::data_at + ReadReply::size);
    }
}

BOOST_FIXTURE_TEST_CASE(item_that_comes_in_pieces_is_copied, ReadReply) {
    BOOST_REQUIRE(xdr_opaque(encoder.stream(), data.data(), size - 4) &&
                  xdr_opaque(encoder.stream(), data.data(), 4));
    BOOST_CHECK(original() == nullptr && copied());
}

BOOST_FIXTURE_TEST_CASE(routine_that_seeks_has_its_item_copied_first, ReadReply) {
    put_data();
    BOOST_REQUIRE(XDR_SETPOS(encoder.stream(), data_at + size));
    BOOST_CHECK(original() == nullptr && copied());
}

BOOST_FIXTURE_TEST_CASE(item_whose_length_is_changed_afterwards_is_copied, ReadReply) {
    put_data();
    store32(reinterpret_cast<std::byte*>(&room[data_at - 4]), size + 4);
    BOOST_CHECK(original() == nullptr && copied());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace xprtrdma::rpc::tirpc
