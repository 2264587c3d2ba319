// Which COMMITs fail under async, in orders that a real server cannot be made to choose.

#include "rpc/libnfs/unstable_writes.hpp"

#include <boost/test/unit_test.hpp>

#include "base/fault.hpp"

namespace {

struct Files : xprtrdma::libnfs::UnstableWrites {
    void write(std::uint64_t offset, std::uint64_t verifier, bool unstable = true) {
        note_write("a", offset, {.count = 10, .unstable = unstable, .verifier = verifier});
    }
    bool ends_well(std::uint64_t number, std::uint64_t verifier, const char* file = "a") {
        try {
            end_commit(file, number, verifier);
            return true;
        } catch (const xprtrdma::Error& error) {
            BOOST_CHECK_EQUAL(error.fault().code(), EIO);
            return false;
        }
    }
    bool commits(std::uint64_t verifier) { return ends_well(begin_commit("a", {}), verifier); }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(unstable_writes, Files)

BOOST_AUTO_TEST_CASE(a_restart_after_a_commit_fails_nothing) {
    write(0, 1);
    BOOST_CHECK(commits(1) && commits(2));
}

BOOST_AUTO_TEST_CASE(a_later_write_does_not_hide_a_restart) {
    write(0, 1);
    write(10, 2);
    BOOST_CHECK(!commits(2));
    BOOST_CHECK(ends_well(begin_commit("b", {}), 2, "b"));
    write(0, 2, false);
    BOOST_CHECK(commits(2));
}

BOOST_AUTO_TEST_CASE(a_commit_does_not_cover_a_write_that_was_answered_after_it_was_sent) {
    write(0, 1);
    const std::uint64_t early = begin_commit("a", {});
    write(10, 1);
    BOOST_CHECK(ends_well(early, 1));
    BOOST_CHECK(!commits(2));
    write(10, 2);
    BOOST_CHECK(commits(2));
}

BOOST_AUTO_TEST_CASE(the_first_of_two_commits_does_not_stand_for_the_second) {
    write(0, 1);
    const std::uint64_t first = begin_commit("a", {});
    write(10, 1);
    const std::uint64_t second = begin_commit("a", {});
    BOOST_CHECK(ends_well(first, 1));
    BOOST_CHECK(!ends_well(second, 2));
}

BOOST_AUTO_TEST_CASE(a_commit_of_a_part_does_not_stand_for_the_rest) {
    write(100, 1);
    xprtrdma::rpc::nfs::Io part;
    part.count = 10;
    BOOST_CHECK(ends_well(begin_commit("a", part), 1));
    BOOST_CHECK(!commits(2));
}

BOOST_AUTO_TEST_SUITE_END()
