// What NFS calls would do, and the limits in NFS replies (RFC 1813, RFC 7530, RFC 8881).

#include "rpc/binding/nfs/outline.hpp"

#include <set>

#include "rpc/binding/nfs/limits.hpp"
#include "tests/rpc/binding_messages.hpp"

namespace xprtrdma::rpc::messages::outlines {
namespace {

using nfs::Effect;
using nfs::Io;

const Xdr any_stateid = filler(16);
const Xdr put_handle{22, opaque(13)};

Xdr compound_of(std::initializer_list<Xdr> operations) {
    const auto count = static_cast<std::uint32_t>(operations.size());
    return call(100003, 4, 1, {opaque(3), 2, count, Xdr(operations)});
}

nfs::Outline outline_of(const Xdr& message, bool stabilise = false) {
    const iovec part = as_iovec(message.bytes);
    const Scatter bytes({&part, 1});
    const CallHeader header(bytes);
    if (stabilise) {
        nfs::make_stable(header, arguments_of(header, bytes), bytes);
    }
    return nfs::outline(header, arguments_of(header, bytes));
}

Xdr lowered(std::uint32_t version, std::uint32_t procedure, Xdr results) {
    nfs::lower_limits(version, procedure, results.bytes, {1000, 2000, 3000});
    return results;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(outline)

BOOST_AUTO_TEST_CASE(the_procedures_that_change_files_are_those_that_rfc_1813_lets_fail_with_rofs) {
    const std::set<std::uint32_t> changing{2, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    for (std::uint32_t procedure = 0; procedure < 40; ++procedure) {
        const bool changes = changing.contains(procedure) || procedure > 21;
        BOOST_CHECK_MESSAGE(outline_of(call(100003, 3, procedure, {})).effect ==
                                (changes ? Effect::files : Effect::none),
                            procedure);
    }
    BOOST_CHECK(outline_of(call(100227, 3, 2, {})).effect == Effect::files);  // SETACL
    BOOST_CHECK(outline_of(call(100227, 3, 1, {})).effect == Effect::none);   // GETACL
    BOOST_CHECK(outline_of(call(100003, 2, 8, {})).effect == Effect::files);  // NFSv2's WRITE
    BOOST_CHECK(outline_of(call(100005, 3, 2, {})).effect == Effect::none);   // MOUNT's DUMP
}

BOOST_AUTO_TEST_CASE(each_operation_that_changes_files_is_found_wherever_it_stands) {
    const Xdr name = opaque(5);
    const Xdr attributes{1, 0, 0};
    const auto open = [&](std::uint32_t access, const Xdr& how) {
        return Xdr{18, u32, access, 0, u64, opaque(4), how, 0, name};
    };
    const auto layoutget = [&](std::uint32_t mode) {
        return Xdr{50, 0, 1, mode, u64, u64, u64, any_stateid, 100};
    };
    const auto effect = [](const Xdr& operation) {
        return outline_of(compound_of({put_handle, {9, 1, 2}, operation, {10}})).effect;
    };
    for (const Xdr& operation :
         std::vector<Xdr>{{6, 2, name, attributes},  // CREATE
                          {11, name},                // LINK
                          open(2, 0),
                          open(3, 0),
                          open(1, {1, 0, attributes}),                             // OPEN
                          {19, 1},                                                 // OPENATTR
                          {28, name},                                              // REMOVE
                          {29, name, name},                                        // RENAME
                          {34, any_stateid, attributes},                           // SETATTR
                          {38, any_stateid, u64, 2, opaque(3)},                    // WRITE
                          {49, u64, u64, 0, any_stateid, 0, 0, 1, opaque(0)},      // LAYOUTCOMMIT
                          layoutget(2),                                            // LAYOUTGET
                          {59, any_stateid, u64, u64},                             // ALLOCATE
                          {60, any_stateid, any_stateid, u64, u64, u64, 0, 0, 0},  // COPY
                          {62, any_stateid, u64, u64},                             // DEALLOCATE
                          {70, any_stateid, filler(48), opaque(4)},                // WRITE_SAME
                          {71, any_stateid, any_stateid, u64, u64, u64},           // CLONE
                          {73, 0, name, name},                                     // SETXATTR
                          {75, name},                                              // REMOVEXATTR
                          {99}}) {
        BOOST_CHECK_MESSAGE(effect(operation) == Effect::files, load32(operation.bytes.data()));
    }
    for (const Xdr& operation :
         std::vector<Xdr>{open(1, 0), {4, u32, any_stateid}, {53, filler(32)}, layoutget(1)}) {
        BOOST_CHECK_MESSAGE(effect(operation) == Effect::state, load32(operation.bytes.data()));
    }
    for (const Xdr& operation : std::vector<Xdr>{
             {15, name}, {19, 0}, {25, any_stateid, u64, 9}, {26, u64, u64, 1, 9, 1, 2}, {27}}) {
        BOOST_CHECK_MESSAGE(effect(operation) == Effect::none, load32(operation.bytes.data()));
    }
}

BOOST_AUTO_TEST_CASE(every_unstable_write_becomes_file_sync_and_no_other_byte_changes) {
    const auto write3 = [](std::uint32_t how) {
        return call(100003, 3, 7, {opaque(13), 1, 2, 5, how, opaque(5)});
    };
    const auto writes4 = [](std::uint32_t first, std::uint32_t second) {
        return compound_of({put_handle,
                            {38, any_stateid, u64, first, opaque(5)},
                            {38, any_stateid, u64, second, opaque(2)}});
    };
    for (const auto& [before, after] :
         std::vector<std::pair<Xdr, Xdr>>{{write3(0), write3(2)},
                                          {writes4(0, 0), writes4(2, 2)},
                                          {writes4(1, 0), writes4(1, 2)}}) {
        BOOST_CHECK(outline_of(before).unstable);
        BOOST_CHECK(!outline_of(before, true).unstable && before.bytes == after.bytes);
    }
    const Io io = outline_of(write3(1)).io;
    BOOST_CHECK(io.kind == Io::Kind::write && io.offset == 0x100000002 && io.count == 5 &&
                io.handle.length == 13);
}

BOOST_AUTO_TEST_CASE(a_compound_is_divided_only_if_repeating_the_rest_of_it_is_harmless) {
    const Xdr read{25, any_stateid, u64, 9};
    BOOST_CHECK(outline_of(compound_of({put_handle, read})).divisible);
    BOOST_CHECK(outline_of(compound_of({{24}, {15, opaque(5)}, read})).divisible);
    BOOST_CHECK(outline_of(compound_of({{53, filler(32)}, put_handle, read})).divisible);
    BOOST_CHECK(!outline_of(compound_of({put_handle, {28, opaque(5)}, read})).divisible);
    BOOST_CHECK(!outline_of(compound_of({put_handle, read, {4, u32, any_stateid}})).divisible);
    BOOST_CHECK(!outline_of(compound_of({put_handle, read, read})).divisible);
}

BOOST_AUTO_TEST_CASE(the_servers_limits_are_lowered_and_never_raised) {
    constexpr std::uint32_t big = 4 << 20;
    const Xdr before{0, 1, filler(84)};
    BOOST_CHECK(lowered(3, 19, {before, big, big, 512, big, 1500, 4096, big, u64}).bytes ==
                (Xdr{before, 1000, 1000, 512, 2000, 1500, 2000, 3000, u64}.bytes));

    // supported_attrs, size, acl, filehandle, maxname, and then maxread and maxwrite.
    const Xdr earlier{2, u32, u32, u64, 1, filler(12), opaque(5), opaque(9), u32};
    const auto session = [](std::uint32_t longest) {
        return Xdr{0, 0, 1, 43, 0, filler(28), longest, longest, 100, 8, 8, 0, filler(24), 0};
    };
    const auto getattr = [&](const Xdr& limits) {
        const auto length = static_cast<std::uint32_t>(earlier.size() + limits.size());
        return Xdr{0, 0, 2, 22, 0, 9, 0, 1, 0xe0081011, length, earlier, limits};
    };
    BOOST_CHECK(lowered(4, 1, getattr({1, 0, 0, big})).bytes == getattr({0, 1000, 0, 2000}).bytes);
    BOOST_CHECK(lowered(4, 1, session(big)).bytes == session(3000).bytes);
}

BOOST_AUTO_TEST_CASE(an_unstable_write_same_is_made_stable) {
    const auto write_same = [](std::uint32_t how) {
        return compound_of(
            {{53, filler(32)}, put_handle, {70, any_stateid, how, filler(44), opaque(5)}});
    };
    const Xdr message = write_same(0);
    BOOST_CHECK(outline_of(message).unstable);
    outline_of(message, true);
    BOOST_CHECK(message.bytes == write_same(2).bytes);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace xprtrdma::rpc::messages::outlines
