// NFSv4 COMPOUNDs, spelled out field by field from RFC 7531, RFC 5662, RFC 7863 and RFC 8276.

#include "tests/rpc/binding_messages.hpp"

using namespace xprtrdma;
using namespace xprtrdma::rpc;
using namespace xprtrdma::rpc::messages;

namespace {

const Xdr stateid{u32, filler(12)};
const Xdr id16 = filler(16);
const Xdr nfstime{u64, u32};
const Xdr name = opaque(5);
const Xdr owner{u64, opaque(9)};
const Xdr bitmap{3, u32, u32, u32};
const Xdr fattr{bitmap, opaque(12)};
const Xdr cinfo{u32, u64, u64};
const Xdr ace{u32, u32, u32, opaque(1024)};
const Xdr putfh{22, opaque(27)};
const Xdr write_op{38, stateid, u64, u32, opaque(3)};
const Xdr write_done{38, 0, u32, u32, u64};

Xdr read_op(std::uint32_t count) {
    return {25, stateid, u64, count};
}

Xdr compound(std::uint32_t count, const Xdr& operations) {
    return call(100003, 4, 1, {opaque(6), 2, count, operations});
}

Xdr compound_reply(std::uint32_t count, const Xdr& results, std::uint32_t status = 0) {
    return reply({status, opaque(6), count, results});
}

Xdr open_arguments(const Xdr& how, const Xdr& claim) {
    return {u32, u32, u32, owner, how, claim};
}

Xdr opened(const Xdr& delegation) {
    return {stateid, cinfo, u32, bitmap, delegation};
}

struct Sample {
    std::uint32_t number;
    Xdr arguments{};
    Xdr results{};
    /// By how much the bound may exceed these results, beyond a longer bitmap.
    std::size_t slack = 0;
};

std::vector<Sample> bounded_operations() {
    const Xdr write_response{1, stateid, u64, u32, u64};
    return {
        {3, u32, {u32, u32}},
        {4, {u32, stateid}, stateid},
        {5, {u64, u32}, u64},
        {6, {2, name, fattr}, {cinfo, bitmap}},
        {6, {3, u32, u32, name, fattr}, {cinfo, bitmap}},
        {6, {4, u32, u32, name, fattr}, {cinfo, bitmap}},
        {7, u64},
        {8, stateid},
        {9, {1, 1 << 4}, {bitmap, opaque(8)}},
        {10, {}, opaque(128)},
        {11, name, cinfo},
        {12, {u32, u32, u64, u64, 1, u32, stateid, u32, owner}, stateid, 1056},
        {12, {u32, u32, u64, u64, 0, stateid, u32}, stateid, 1056},
        {13, {u32, u64, u64, owner}, {}, 1056},
        {14, {u32, u32, stateid, u64, u64}, stateid},
        {15, name},
        {16},
        {17, fattr},
        {18, open_arguments(0, {0, name}), opened({2, stateid, u32, 1, u64, ace})},
        {18, open_arguments({1, 0, fattr}, {1, u32}), opened({1, stateid, u32, ace}), 12},
        {18, open_arguments({1, 1, fattr}, {2, stateid, name}), opened(0), 1072},
        {18, open_arguments({1, 2, u64}, {3, name}), opened({3, 0}), 1072},
        {18, open_arguments({1, 3, u64, fattr}, 4), opened({3, 1, u32}), 1072},
        {18, open_arguments(0, {5, stateid}), opened({3, 2, u32}), 1072},
        {18, open_arguments(0, 6), opened({5, stateid, u32, 2, u32, u32, ace})},
        {19, u32},
        {20, {stateid, u32}, stateid},
        {21, {stateid, u32, u32, u32}, stateid},
        {22, opaque(128)},
        {23},
        {24},
        {28, name, cinfo},
        {29, {name, name}, {cinfo, cinfo}},
        {30, u64},
        {31},
        {32},
        {34, {stateid, fattr}, bitmap},
        {35, {u64, name, u32, name, name, u32}, {u64, u64}, 264},
        {36, {u64, u64}},
        {37, fattr},
        {39, owner},
        {40, {u32, 3, 0, 1, u32, name, u32, u32, 2, u32, u32, 6, u32, name, name}},
        {41, {id16, u32, u32}, {id16, u32, u32}},
        {44, id16},
        {45, stateid},
        {49, {u64, u64, u32, stateid, 1, u64, 1, nfstime, u32, name}, {1, u64}},
        {49, {u64, u64, u32, stateid, 0, 0, u32, name}, 0, 8},
        {51, {u32, u32, u32, 1, u64, u64, stateid, name}, {1, stateid}},
        {51, {u32, u32, u32, 3}, 0, 16},
        {53, {id16, u32, u32, u32, u32}, {id16, u32, u32, u32, u32, u32}},
        {54, {name, name}, opaque(1024)},
        {55, {12, filler(192)}, {12, filler(48)}, 32},
        {56, {u32, 1, u32}, {2, stateid, u32, 1, u64, ace}},
        {56, {u32, 4}, 0, 1072},
        {57, u64},
        {58, u32},
        {59, {stateid, u64, u64}},
        {60,
         {stateid, stateid, u64, u64, u64, u32, u32, 2, 1, name, 3, name, name},
         {write_response, u32, u32}},
        {62, {stateid, u64, u64}},
        {63, {stateid, u64, u64, bitmap}, bitmap},
        {64, {u64, u64, stateid, 1, id16, u32, u32}},
        {65, {u64, u64, stateid, u64, u64, u64, u64, id16, u32, name}},
        {66, stateid},
        {67, stateid, {u64, 1, u32}},
        {69, {stateid, u64, u32}, {u32, u64}},
        {70, {stateid, u32, u64, u64, u64, u64, u32, u64, name}, write_response},
        {71, {stateid, stateid, u64, u64, u64}},
        {73, {u32, name, name}, cinfo},
        {75, name, cinfo},
    };
}

constexpr std::size_t bitmap_slack = 24;

}  // namespace

BOOST_AUTO_TEST_SUITE(binding_nfs4)

BOOST_AUTO_TEST_CASE(write_and_read_are_found_behind_each_bounded_operation) {
    for (const auto& [number, arguments, results, slack] : bounded_operations()) {
        BOOST_TEST_INFO_SCOPE("operation " << number);
        const Xdr message = compound(3, {number, arguments, write_op, read_op(4097)});
        const CallShape shape = shape_of(message);
        BOOST_CHECK_EQUAL(shape.item.offset, message.size() - read_op(0).size() - 4);
        BOOST_CHECK_EQUAL(shape.item.length, 3);
        BOOST_CHECK(shape.max_result == 4097 && shape.result_requested);
        const Xdr answer = compound_reply(3, {number, 0, results, write_done, 25, 0, 1, 4001});
        check_bound(shape, answer, slack + bitmap_slack);
        check_result_ends(shape, answer, 4001);
    }
}

BOOST_AUTO_TEST_CASE(a_denied_lock_fits) {
    const Xdr denied{10010, u64, u64, u32, u64, opaque(1024)};
    check_bound(shape_of(compound(1, {12, u32, u32, u64, u64, 0, stateid, u32})),
                compound_reply(1, {12, denied}), 16);
    check_bound(shape_of(compound(1, {13, u32, u64, u64, owner})), compound_reply(1, {13, denied}),
                0);
}

BOOST_AUTO_TEST_CASE(setclientid_has_an_inline_reply_at_the_lowest_threshold) {
    const CallShape shape = shape_of(compound(1, {35, u64, name, u32, name, name, u32}));
    check_bound(shape, compound_reply(1, {35, 10017, opaque(128), opaque(128)}), 16);
    BOOST_CHECK_LE(shape.max_reply.value_or(1024) + 28, 1024);
}

BOOST_AUTO_TEST_CASE(results_that_are_not_walked_have_their_natural_bound) {
    const auto times = [](std::uint32_t count, const Xdr& each) {
        Xdr all(count);
        while (count-- > 0) {
            all = {all, each};
        }
        return all;
    };
    const Xdr flavors = times(32, {6, opaque(32), u32, u32});
    const Xdr channel{filler(24), 1, u32};
    const Xdr identity{u64, opaque(1024), opaque(1024), 1, opaque(1024), opaque(1024), nfstime};
    const Xdr client{u64, name, u32};
    for (const auto& [number, arguments, results, slack] : std::vector<Sample>{
             {33, name, flavors},
             {42, {client, 0, 0}, {u64, u32, u32, 0, identity}, 92},
             {42,
              {client, 1, bitmap, bitmap, 1, name, name, nfstime},
              {u64, u32, u32, 1, bitmap, bitmap, identity},
              60},
             {42,
              {client, 2, bitmap, bitmap, 2, name, name, 1, name, u32, 3, 0},
              {u64, u32, u32, 2, bitmap, bitmap, id16, times(3, opaque(400)), identity},
              40},
             {43,
              {u64, u32, u32, channel, filler(24), 0, u32, 1, 0},
              {id16, u32, u32, channel, channel}},
             {46,
              {u32, bitmap, nfstime, nfstime, bitmap, bitmap},
              {0, u64, stateid, bitmap, bitmap, bitmap},
              60},
             {47, {id16, u32, 512, bitmap}, {u32, opaque(512), bitmap}, 20},
             {48, {u32, 5, u64, u64}, {u64, u64, times(5, id16), u32}},
             {52, u32, flavors},
             {68, {stateid, u64, 9}, {u32, times(9, {0, u64, opaque(1)})}}}) {
        BOOST_TEST_INFO_SCOPE("operation " << number);
        const Xdr message = compound(2, {number, arguments, write_op});
        const CallShape shape = shape_of(message);
        BOOST_CHECK_EQUAL(shape.item.offset, message.size() - 4);
        check_bound(shape, compound_reply(2, {number, 0, results, write_done}), slack);
    }
}

BOOST_AUTO_TEST_CASE(an_unbounded_result_keeps_the_item_but_no_write_chunk) {
    for (const Xdr& operation : {Xdr{72, name}, Xdr{9, 1, 1 << 12 | 1 << 19}, Xdr{9, 1, 1 << 24},
                                 Xdr{9, 3, 0, 0, 1 << 16}, Xdr{9, 4, 0, 0, 0, 1}}) {
        const Xdr message = compound(3, {read_op(9), operation, write_op});
        const CallShape shape = shape_of(message);
        BOOST_CHECK_EQUAL(shape.item.offset, message.size() - 4);
        BOOST_CHECK(shape.binding && !shape.max_reply && shape.max_result == 0);
    }
}

BOOST_AUTO_TEST_CASE(the_walk_stops_at_what_it_cannot_read) {
    for (const Xdr& operation :
         {Xdr(0), Xdr(61), Xdr(76), Xdr(10044), Xdr{15, 0xffffffff}, Xdr{18, open_arguments(0, 7)},
          Xdr{9, 0xffffffff}, Xdr{55, 0x10000000}, Xdr{60, filler(64), 0xffffffff}}) {
        const CallShape shape = shape_of(compound(3, {write_op, operation, read_op(9)}));
        BOOST_CHECK(shape.item.length == 3 && !shape.max_reply && shape.max_result == 0);
        BOOST_CHECK_EQUAL(shape_of(compound(2, {operation, write_op})).item.length, 0);
    }
    BOOST_CHECK(!shape_of(compound(0xffffffff, putfh)).max_reply);
    BOOST_CHECK(!shape_of(call(100003, 4, 1, {0, 3, 1, putfh})).max_reply);
}

BOOST_AUTO_TEST_CASE(the_first_write_or_link_is_the_item) {
    const Xdr message = compound(2, {6, 5, opaque(11), name, fattr, write_op});
    const CallShape shape = shape_of(message);
    BOOST_CHECK_EQUAL(shape.item.offset, compound(2, {6, 5, 11}).size());
    BOOST_CHECK_EQUAL(shape.item.length, 11);
}

BOOST_AUTO_TEST_CASE(reads_that_cannot_be_placed_count_towards_the_reply) {
    const Xdr data{25, 0, 1, opaque(1001)};
    const std::vector<std::pair<Xdr, Xdr>> before{
        {read_op(77), {25, 0, 0, opaque(77)}},
        {27, {27, 0, opaque(16384)}},
        {{26, u64, u64, u32, 512, bitmap}, {26, 0, filler(512)}},
        {{50, u32, u32, u32, u64, u64, u64, stateid, 512}, {50, 0, u32, stateid, opaque(512)}},
        {{74, u64, 512}, {74, 0, filler(512)}}};
    for (const auto& [operation, result] : before) {
        const CallShape shape = shape_of(compound(2, {operation, read_op(1001)}));
        BOOST_CHECK(shape.max_result == 0 && !shape.result_requested);
        check_bound(shape, compound_reply(2, {result, data}), 16);
    }
    BOOST_CHECK_EQUAL(shape_of(compound(2, {read_op(9), 27})).max_result, 0);
    BOOST_CHECK_EQUAL(shape_of(compound(2, {read_op(9), 74, u64, 512})).max_result, 9);
    const CallShape huge = shape_of(compound(2, {read_op(0xffffffff), read_op(0xffffffff)}));
    BOOST_CHECK_GT(huge.max_reply.value_or(0), 0x200000000);
}

BOOST_AUTO_TEST_CASE(a_read_is_found_only_if_it_ran) {
    const CallShape shape = shape_of(compound(3, {putfh, read_op(9), 10}));
    check_result_ends(shape, compound_reply(3, {22, 0, 25, 0, 1, 9}, 70), 9);
    for (const Xdr& answer :
         {compound_reply(2, {22, 70, 25, 0, 1, 9}), compound_reply(2, {22, 0, 25, 5, 1, 9}),
          compound_reply(1, {22, 0, 25, 0, 1, 9}), compound_reply(2, {26, 0, 25, 0, 1, 9}),
          compound_reply(2, {99, 0, 25, 0, 1, 9}), compound_reply(0xffffffff, {22, 0})}) {
        BOOST_CHECK(!find_result(shape, answer.bytes));
    }
    check_result_ends(shape_of(compound(1, 27)), compound_reply(1, {27, 0, 300}), 300);
}

BOOST_AUTO_TEST_CASE(each_attribute_has_the_size_of_its_type) {
    // By number: b a bitmap, h a handle, o an owner, - no bound, otherwise a count of words.
    const std::string_view types =
        "b112211141"
        "11-111111h"
        "2222-11211"
        "22-111oo22"
        "2222221343"
        "33334233--"
        "4----11--6"
        "46422b1121"
        "-21-";
    const auto bound = [](std::size_t number) {
        Xdr words = filler(0);
        for (std::size_t word = 0; word < 3; ++word) {
            words = {words, number / 32 == word ? 1U << number % 32 : 0};
        }
        return shape_of(compound(1, {9, 3, words})).max_reply;
    };
    const std::size_t bare = bound(96).value_or(0);
    for (std::size_t number = 0; number < types.size(); ++number) {
        const char type = types[number];
        const int size = type == 'b'   ? 36
                         : type == 'h' ? 132
                         : type == 'o' ? 1028
                                       : 4 * (type - '0');
        BOOST_TEST_INFO("attribute " << number);
        BOOST_CHECK_EQUAL(bound(number).value_or(0), type == '-' ? 0 : bare + size);
    }
}

BOOST_AUTO_TEST_CASE(a_write_with_the_usual_attributes_has_an_inline_reply) {
    // What Linux's client asks for to fill a struct stat.
    const CallShape shape = shape_of(compound(3, {putfh, write_op, 9, 2, 0x0010011a, 0x00b0a23a}));
    const Xdr values{u32,          u64, u64, id16,    u64,     u32,     u32, opaque(1024),
                     opaque(1024), u64, u64, nfstime, nfstime, nfstime, u64};
    check_bound(shape, compound_reply(3, {22, 0, write_done, 9, 0, bitmap, u32, values}), 32);
    BOOST_CHECK_LE(shape.max_reply.value_or(0) + 28, 4096);
}

BOOST_AUTO_TEST_SUITE_END()
