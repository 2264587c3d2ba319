// Which servers are trusted with more than 1 MiB. The lab has the real Linux and NFS-Ganesha.

#include "rpc/client/payload_limit.hpp"

#include <boost/test/unit_test.hpp>

namespace xprtrdma::rpc {
namespace {

struct ServerEvidence {
    const char* name;
    bool has_private_data;
    nfs::StatedLimits stated;
    std::size_t expected;
};

PayloadLimit connected(bool has_private_data, const char* options = "") {
    PayloadLimit limit(parse_options(options));
    limit.note_connection(has_private_data);
    return limit;
}

std::size_t limit_for_read(const PayloadLimit& limit, std::size_t count,
                           std::uint32_t program = 100003) {
    CallShape shape;
    shape.program = program;
    shape.max_result = shape.requested = count;
    return limit.for_call(shape, 128);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(payload_limit)

BOOST_AUTO_TEST_CASE(more_than_1_mib_needs_private_data_and_a_limit_of_at_most_4_mib) {
    for (const ServerEvidence& server : {
             ServerEvidence{"Linux 7", true, {4 * mib, 4 * mib}, 4 * mib},
             {"Linux 7 with 2 MiB blocks", true, {2 * mib, 2 * mib}, 2 * mib},
             {"Linux 6.12", true, {mib, mib}, mib},
             {"a small server", true, {8 * kib, 8 * kib}, mib},
             {"long READs and short WRITEs", true, {mib, 4 * mib}, mib},
             {"Vitastor", true, {128 * mib, 128 * mib}, mib},
             {"NFS-Ganesha", false, {64 * mib, 64 * mib}, mib},
             {"NFS-Ganesha with MaxRead and MaxWrite at 4 MiB", false, {4 * mib, 4 * mib}, mib},
         }) {
        BOOST_TEST_INFO_SCOPE(server.name);
        PayloadLimit limit = connected(server.has_private_data);
        BOOST_CHECK_EQUAL(limit.proven(), mib);
        BOOST_CHECK_EQUAL(limit.note_limits(server.stated), server.expected);
        BOOST_CHECK_EQUAL(limit.proven(), server.expected);
        BOOST_CHECK_EQUAL(limit_for_read(limit, 2 * mib) > mib, server.expected > mib);
        BOOST_CHECK_EQUAL(limit_for_read(limit, mib), mib);
    }
}

BOOST_AUTO_TEST_CASE(a_session_may_be_large_but_proves_nothing) {
    PayloadLimit limit = connected(true);
    BOOST_CHECK_EQUAL(limit.note_limits({.message = 4 * mib + 4 * kib}), 4 * mib);
    BOOST_CHECK_EQUAL(limit.note_limits({.message = 4 * mib + 64 * kib}), 4 * mib);
    BOOST_CHECK_EQUAL(limit.note_limits({.message = 16 * mib}), mib);
    BOOST_CHECK_EQUAL(limit.proven(), mib);
    BOOST_CHECK_EQUAL(connected(false).note_limits({.message = 4 * mib + 4 * kib}), mib);
}

BOOST_AUTO_TEST_CASE(a_payload_keeps_within_its_session) {
    for (const std::size_t payload : {mib, 2 * mib, 4 * mib}) {
        PayloadLimit limit = connected(true);
        limit.note_limits({.message = payload + 4 * kib});
        BOOST_CHECK_EQUAL(limit.note_limits({4 * mib, 4 * mib}), payload);
    }
}

BOOST_AUTO_TEST_CASE(one_connection_without_private_data_ends_the_trust) {
    PayloadLimit limit = connected(true);
    BOOST_CHECK_EQUAL(limit.note_limits({4 * mib, 4 * mib}), 4 * mib);
    limit.note_connection(false);
    limit.note_connection(true);
    BOOST_CHECK_EQUAL(limit.proven(), mib);
    BOOST_CHECK_EQUAL(limit_for_read(limit, 4 * mib), mib);
}

BOOST_AUTO_TEST_CASE(the_option_and_other_programs_are_left_alone) {
    PayloadLimit named = connected(true, "maxpayload=1m");
    BOOST_CHECK_EQUAL(named.note_limits({4 * mib, 4 * mib}), mib);
    BOOST_CHECK_EQUAL(limit_for_read(connected(false, "maxpayload=4m"), 4 * mib), 4 * mib);
    BOOST_CHECK_EQUAL(limit_for_read(connected(true), 4 * mib, 0x20049012), mib);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace xprtrdma::rpc
