// NFSv4.0 COMPOUNDs whose layout is hard on a binding.

#include <set>

#include "tests/nfsd/nfs4.hpp"

using namespace test;

BOOST_AUTO_TEST_SUITE(interop)

BOOST_FIXTURE_TEST_CASE(v4_operation_after_an_odd_write_or_read_is_intact, Nfs4) {
    const xprtrdma_status status = status_of(transport);
    const std::uint32_t large = std::max({status.call_threshold, status.reply_threshold, 5000U});
    std::set<std::uint32_t> sizes{1, 6, 7};
    for (const std::uint32_t size : {large + 1, large + 2, large + 3, large + 4, 300001U}) {
        sizes.insert(within_limit(size));
    }
    for (const std::uint32_t size : sizes) {
        BOOST_TEST_CONTEXT("size " << size) {
            const Change change(transport);
            const Data out = pattern(size, size);
            compound(
                1, [&](XDR* xdr) { return put_write(xdr, 0, out); },
                [&](XDR* xdr) { return get_write(xdr, out); }, size);
            BOOST_REQUIRE(scratch.own_copy("file", file) == out);

            for (const bool placed : {true, false}) {
                Data in(size + 2);
                clnt_rdma_set_destination(client.get(), in.data(), placed ? in.size() : 0);
                compound(
                    1, [&](XDR* xdr) { return put_read(xdr, 0, in); },
                    [&](XDR* xdr) { return get_read(xdr, in); }, size);
                BOOST_REQUIRE(in == out);
            }
            BOOST_CHECK_EQUAL(change["read_chunks"], size > 7 ? 1U : 0U);
            // The READ with no destination is placed too, in a buffer from the pool.
            // Another server may count its pad, for which each READ asked two bytes of room.
            const std::uint32_t placed = size > 7 ? 2 * size : 0;
            BOOST_CHECK_GE(change["placed_bytes"], placed);
            BOOST_CHECK_LE(change["placed_bytes"], placed + (server_is_linux() ? 0 : 4));
        }
    }
}

BOOST_FIXTURE_TEST_CASE(v4_two_reads_in_turn_find_the_end_and_then_the_data, Nfs4) {
    const std::uint32_t size = within_limit(9001);
    const Data out = pattern(size, 1);
    write(connect().get(), file, 0, out);
    for (const std::uint32_t offset : {size, 0U}) {
        Data in(size);
        BOOST_REQUIRE_EQUAL(clnt_rdma_set_destination(client.get(), in.data(), in.size()), 0);
        compound(
            1, [&](XDR* xdr) { return put_read(xdr, offset, in); },
            [&](XDR* xdr) { return get_read(xdr, in); }, size);
        BOOST_CHECK(in == (offset == 0 ? out : Data()));
    }
}

BOOST_AUTO_TEST_SUITE_END()

// These COMPOUNDs are valid, but Linux's client sends none like them, and each crashes NFS-Ganesha.
BOOST_AUTO_TEST_SUITE(linux_only)

BOOST_FIXTURE_TEST_CASE(v4_maxread_and_maxwrite_are_what_can_be_carried, Nfs4) {
    constexpr std::uint32_t wanted = size_attribute | 3U << 30;
    client = connect("maxpayload=256k,wsize=65536", 4);
    compound(
        1,
        [&](XDR* xdr) {
            return put(xdr, {op_getattr, 1, wanted});
        },
        [&](XDR* xdr) {
            return expect(xdr, {op_getattr, 0, 1, wanted, 24, 0, 0, 0, 262144, 0, 65536});
        },
        0);
}

// Not two WRITEs: Linux 6.12's server stores the second one wrongly, over TCP too.
BOOST_FIXTURE_TEST_CASE(v4_call_that_is_too_long_even_without_its_data_is_a_long_call, Nfs4) {
    client = connect("inline=1k", 4);
    const std::string long_name(250, 'n');
    scratch.populate({long_name});
    const auto detour = names(long_name);
    const auto back = names("file");
    const std::uint32_t size = within_limit(9001);
    const Data out = pattern(size, 1);
    const auto walks = [&](XDR* xdr, auto walk) {
        // NOLINTNEXTLINE(misc-redundant-expression): each call moves the stream on
        return walk(xdr, detour) && walk(xdr, detour) && walk(xdr, detour) && walk(xdr, detour) &&
               walk(xdr, back);
    };
    compound(
        5 * (back.size() + 1) + 1,
        [&](XDR* xdr) { return put_write(xdr, 0, out) && walks(xdr, put_walk); },
        [&](XDR* xdr) { return get_write(xdr, out) && walks(xdr, get_walk); }, size);
    BOOST_CHECK_EQUAL(counter(clnt_rdma_transport(client.get()), "long_calls"), 1U);
    BOOST_CHECK(scratch.own_copy("file", file) == out);
}

// Linux would give a Write chunk that an empty READ left unused to the next one. The first READ
// must be empty here: after one with data, Linux 6.12 returns wrong bytes, over TCP too.
BOOST_FIXTURE_TEST_CASE(v4_two_reads_come_in_the_reply_chunk, Nfs4) {
    const std::uint32_t size = within_limit(9001);
    const Data out = pattern(size, 1);
    write(connect().get(), file, 0, out);
    Data past_the_end(size);
    Data in(size);
    clnt_rdma_set_destination(client.get(), past_the_end.data(), past_the_end.size());
    compound(
        2, [&](XDR* xdr) { return put_read(xdr, size, past_the_end) && put_read(xdr, 0, in); },
        [&](XDR* xdr) { return get_read(xdr, past_the_end) && get_read(xdr, in); }, size);
    BOOST_CHECK(past_the_end.empty() && in == out);
    BOOST_CHECK_EQUAL(counter(transport, "write_chunks"), 0U);
    BOOST_CHECK_EQUAL(counter(transport, "long_replies"), 1U);
}

BOOST_FIXTURE_TEST_CASE(v4_write_and_read_in_one_compound_use_two_keys, Nfs4) {
    const std::uint32_t size = within_limit(20001);
    const Data out = pattern(size, 3);
    Data in(out.size());
    BOOST_REQUIRE_EQUAL(clnt_rdma_set_destination(client.get(), in.data(), in.size()), 0);
    compound(
        2, [&](XDR* xdr) { return put_write(xdr, 0, out) && put_read(xdr, 0, in); },
        [&](XDR* xdr) { return get_write(xdr, out) && get_read(xdr, in); }, size);
    BOOST_CHECK(in == out);
    const std::uint64_t keys =
        setting("STRATEGY") == "prereg" || setting("STRATEGY") == "bounce" ? 0 : 2;
    BOOST_CHECK_EQUAL(counter(transport, "registrations"), keys);
    BOOST_CHECK_EQUAL(
        counter(transport, "local_invalidations") + counter(transport, "remote_invalidations"),
        keys);
}

BOOST_AUTO_TEST_SUITE_END()
