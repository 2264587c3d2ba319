// RPC headers, NFSv3 and declared programs.

#include <thread>

#include "base/fault.hpp"
#include "rpc/binding/declared.hpp"
#include "tests/rpc/binding_messages.hpp"

using namespace xprtrdma;
using namespace xprtrdma::rpc;
using namespace xprtrdma::rpc::messages;

namespace {

const Xdr handle = opaque(32);
const Xdr post_op{1, filler(84)};
const Xdr wcc{1, filler(24), post_op};
const Xdr write_arguments{handle, u64, 5, 0, opaque(5)};

Xdr nfs3(std::uint32_t procedure, const Xdr& arguments, const Xdr& credential = auth_none) {
    return call(100003, 3, procedure, arguments, credential);
}

Xdr gss(std::uint32_t procedure, std::uint32_t service) {
    return {6, 28, 1, procedure, 77, service, opaque(8)};
}

/// The fields of each Procedure after its size.
using Listing = std::vector<std::array<std::uint32_t, 6>>;

int refusal(std::uint32_t program, std::uint32_t version, const Listing& listing) {
    std::vector<Procedure> list;
    for (const auto& f : listing) {
        list.push_back({sizeof(Procedure), f[0], f[1], f[2], f[3], f[4], f[5]});
    }
    try {
        declare(program, version, list);
    } catch (const Error& error) {
        return error.fault().code();
    }
    return 0;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(binding)

BOOST_AUTO_TEST_CASE(only_a_whole_call_header_is_described) {
    const Xdr header{9, 0, 2, 100003, 3, 0, 1, opaque(21), 6, opaque(7)};
    BOOST_CHECK_EQUAL(shape_of(header).xid, 9);
    for (std::size_t length = 0; length < header.size(); ++length) {
        BOOST_CHECK(!describe_part(header, 0, length));
    }
    for (const Xdr& bad : {Xdr{9, 1, 2, 100003, 3, 0, auth_none, auth_none},
                           Xdr{9, 0, 3, 100003, 3, 0, auth_none, auth_none},
                           Xdr{9, 0, 2, 100003, 3, 0, 1, opaque(401), auth_none},
                           Xdr{9, 0, 2, 100003, 3, 0, auth_none, 1, opaque(401)},
                           Xdr{9, 0, 2, 100003, 3, 0, auth_none, 1, 0xffffffff}}) {
        BOOST_CHECK(!describe_part(bad, 0, bad.size()));
    }
}

BOOST_AUTO_TEST_CASE(results_exist_only_if_the_call_ran) {
    BOOST_CHECK_EQUAL(find_results(Xdr{9, 1, 0, auth_none, 0}.bytes), 24);
    BOOST_CHECK_EQUAL(find_results(Xdr{9, 1, 0, 6, opaque(37), 0, u64}.bytes), 64);
    for (const Xdr& other :
         {Xdr{}, Xdr{9, 1, 0, auth_none}, Xdr{9, 1, 0, auth_none, 4}, Xdr{9, 1, 1, 0, 0, 0},
          Xdr{9, 0, 0, auth_none, 0}, Xdr{9, 1, 0, 6, opaque(404), 0}}) {
        BOOST_CHECK_EQUAL(find_results(other.bytes), 0);
    }
}

BOOST_AUTO_TEST_CASE(a_null_call_leaves_room_for_program_mismatch) {
    for (const std::uint32_t version : {3, 4}) {
        check_bound(shape_of(call(100003, version, 0, {})), {9, 1, 0, 6, opaque(400), 2, 3, 4}, 0);
    }
}

BOOST_AUTO_TEST_CASE(unknown_calls_have_no_binding_and_no_bound) {
    for (const Xdr& message : {call(100005, 3, 7, write_arguments), call(100003, 2, 7, {}),
                               call(0, 0, 0, {}), nfs3(22, {}), call(100003, 4, 2, {})}) {
        const CallShape shape = shape_of(message);
        BOOST_CHECK(!shape.binding && !shape.max_reply && shape.item.length == 0);
        BOOST_CHECK(!find_result(shape, reply({0, 0, 0, 0, 0}).bytes));
    }
}

BOOST_AUTO_TEST_CASE(gss_hides_items_unless_its_service_is_none) {
    BOOST_CHECK_EQUAL(shape_of(nfs3(7, write_arguments, gss(0, 1))).item.offset, 96 + 28);
    for (const Xdr& credential : {gss(0, 2), gss(0, 3), gss(1, 1), gss(3, 1), Xdr{6, 8, 1, 0}}) {
        for (const std::uint32_t procedure : {6, 7}) {
            const CallShape shape = shape_of(nfs3(procedure, write_arguments, credential));
            BOOST_CHECK(shape.binding && shape.gss_wrapped && !shape.max_reply);
            BOOST_CHECK_EQUAL(shape.item.length + shape.max_result, 0);
            BOOST_CHECK(!find_result(shape, reply({0, 0, 5, 1, 5}).bytes));
        }
    }
}

BOOST_AUTO_TEST_CASE(nfs3_bounds_are_the_longest_replies_of_rfc_1813) {
    const Xdr created{1, opaque(64), post_op, wcc};
    const std::vector<std::pair<std::uint32_t, Xdr>> longest{
        {1, filler(84)},
        {2, wcc},
        {3, {opaque(64), post_op, post_op}},
        {4, {post_op, u32}},
        {5, {post_op, u32}},
        {6, {post_op, u32, u32, u32}},
        {7, {wcc, u32, u32, u64}},
        {8, created},
        {9, created},
        {10, created},
        {11, created},
        {12, wcc},
        {13, wcc},
        {14, {wcc, wcc}},
        {15, {post_op, wcc}},
        {18, {post_op, u64, u64, u64, u64, u64, u64, u32}},
        {19, {post_op, u32, u32, u32, u32, u32, u32, u32, u64, u64, u32}},
        {20, {post_op, u32, u32, u32, u32, u32, u32}},
        {21, {wcc, u64}}};
    for (const auto& [procedure, results] : longest) {
        BOOST_TEST_CONTEXT("procedure " << procedure) {
            const CallShape shape = shape_of(nfs3(procedure, {handle, 0, 0, 0, 0, 0, 0, 0, 0}));
            check_bound(shape, reply({0, results}), 0);
            BOOST_CHECK_EQUAL(shape.max_result, procedure == 5 ? 16384 : 0);
            BOOST_CHECK_EQUAL(shape.result_requested, procedure == 6);
            BOOST_CHECK_EQUAL(find_result(shape, reply({0, results}).bytes).has_value(),
                              procedure == 5 || procedure == 6);
        }
    }
}

BOOST_AUTO_TEST_CASE(nfs3_listings_are_bounded_by_their_count) {
    const Xdr longest = reply({0, post_op, u64, filler(8191), 0, 1});
    check_bound(shape_of(nfs3(16, {handle, u64, u64, 8191})), longest, 0);
    check_bound(shape_of(nfs3(17, {handle, u64, u64, 512, 8191})), longest, 0);
    BOOST_CHECK_GT(shape_of(nfs3(16, {handle, u64, u64, 0xffffffff})).max_reply.value_or(0),
                   0xffffffff);
}

BOOST_AUTO_TEST_CASE(nfs3_write_data_and_symlink_path_are_eligible) {
    const CallShape write = shape_of(nfs3(7, write_arguments));
    BOOST_CHECK_EQUAL(write.item.offset, 96);
    BOOST_CHECK_EQUAL(write.item.length, 5);
    for (const Xdr& attributes :
         {Xdr{0, 0, 0, 0, 1, 0}, Xdr{1, u32, 1, u32, 1, u32, 1, u64, 2, u64, 2, u64}}) {
        const Xdr message = nfs3(10, {opaque(7), opaque(5), attributes, opaque(9)});
        const CallShape symlink = shape_of(message);
        BOOST_CHECK_EQUAL(symlink.item.offset, message.size() - 12);
        BOOST_CHECK_EQUAL(symlink.item.length, 9);
    }
    BOOST_CHECK_EQUAL(shape_of(nfs3(7, {0xfffffffd, u64, 5, 0, opaque(5)})).item.length, 0);
}

BOOST_AUTO_TEST_CASE(nfs3_read_data_and_link_text_are_found) {
    const CallShape read = shape_of(nfs3(6, {opaque(61), u64, 4097}));
    const CallShape readlink = shape_of(nfs3(5, handle));
    BOOST_CHECK_EQUAL(read.max_result, 4097);
    for (const Xdr& attributes : {Xdr(0), post_op}) {
        check_result_ends(read, reply({0, attributes, 4001, 1, 4001}), 4001);
        check_result_ends(readlink, reply({0, attributes, 4095}), 4095);
        BOOST_CHECK(!find_result(read, reply({70, attributes, 1, 1, 1}).bytes));
    }
}

BOOST_AUTO_TEST_CASE(a_declaration_reaches_those_who_had_found_none) {
    const Xdr message = call(0x20000001, 1, 9, {u64, opaque(7)});
    const iovec part = as_iovec(message.bytes);
    Bindings bindings;
    CallShape shape;
    BOOST_CHECK(bindings.describe(Scatter({&part, 1}), shape) && !shape.binding);
    BOOST_CHECK_EQUAL(refusal(0x20000001, 1, {{9, 7, 16, 1000, 8, 12}, {2, 2, 4, 50}, {4}}), 0);
    BOOST_CHECK(bindings.describe(Scatter({&part, 1}), shape) && same(shape, shape_of(message)));

    BOOST_CHECK_EQUAL(shape.item.offset, 52);
    BOOST_CHECK_EQUAL(shape.item.length, 7);
    BOOST_CHECK(shape.max_result == 1000 && !shape.result_requested);
    check_bound(shape, reply(filler(16)), 0);
    check_result_ends(shape, reply({0, u64, 999}), 999);
    BOOST_CHECK(!find_result(shape, reply({5, u64, 999}).bytes));
    check_result_ends(shape_of(call(0x20000001, 1, 2, {})), reply(49), 49);

    const CallShape plain = shape_of(call(0x20000001, 1, 4, opaque(7)));
    BOOST_CHECK(plain.binding && plain.item.length == 0 && !find_result(plain, reply(1).bytes));
    for (const std::uint32_t unlisted : {0, 3, 10}) {
        BOOST_CHECK(!shape_of(call(0x20000001, 1, unlisted, {})).binding);
    }
    BOOST_CHECK(!shape_of(call(0x20000001, 2, 9, {})).binding);
}

BOOST_AUTO_TEST_CASE(a_flawed_declaration_leaves_nothing_behind) {
    const std::vector<Listing> flawed{{},
                                      {{1}, {2}, {1}},
                                      {{1, 8}},
                                      {{1, 1, 0, 0, 2}},
                                      {{1, 2, 16, 9, 0, 6}},
                                      {{1, 0, 16, 9}},
                                      {{1, 2, 16, 0}},
                                      {{1, 2, 16, 9, 0, 16}},
                                      {{1, 2, 16, 9, 0, 0xfffffffc}},
                                      {{1, 6, 16, 9, 0, 0}}};
    for (const auto& procedures : flawed) {
        BOOST_CHECK_EQUAL(refusal(0x20000002, 1, procedures), EINVAL);
    }
    BOOST_CHECK_EQUAL(refusal(0x20000002, 1, {{1}}), 0);
    BOOST_CHECK_EQUAL(refusal(100003, 3, {{1}}), EEXIST);
    BOOST_CHECK_EQUAL(refusal(100003, 4, {{1}}), EEXIST);
}

BOOST_AUTO_TEST_CASE(racing_threads_declare_each_version_once) {
    const auto race = [](int& won, int& seen) {
        for (std::uint32_t version = 0; version < 100; ++version) {
            won += refusal(0x20000003, version, {{1}}) == 0 ? 1 : 0;
            seen += find_binding(0x20000003, version) != nullptr ? 1 : 0;
        }
    };
    int won[2] = {};
    int seen[2] = {};
    std::thread other([&] { race(won[0], seen[0]); });
    race(won[1], seen[1]);
    other.join();
    BOOST_CHECK_EQUAL(won[0] + won[1], 100);
    BOOST_CHECK_EQUAL(seen[0] + seen[1], 200);
}

BOOST_AUTO_TEST_SUITE_END()
