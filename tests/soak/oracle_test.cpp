// The soak's oracle accepts a true server, and fails each kind of wrong one. The server here is a
// vector of bytes.

#include <sys/wait.h>

#include <cstring>

#include "tests/soak/lane.hpp"
#include "tests/soak/usage.hpp"

namespace soak {
namespace {

struct Oracle {
    struct Written {
        std::uint64_t offset;
        test::Data bytes;
    };

    void run(const Call& call) {
        if (call.writes) {
            std::memcpy(&server[call.offset], call.buffer.data(), call.buffer.size());
        } else {
            std::memcpy(call.buffer.data(), &server[call.offset], call.buffer.size());
        }
    }
    void answer(const Call& call) {
        run(call);
        lane.end(Outcome::replied);
    }
    /// Answers calls until a long WRITE comes, which is left unfinished.
    const Call& next_write(bool cut) {
        while (true) {
            const Call& call = lane.begin(cut);
            if (call.writes && call.buffer.size() > 100 && (call.cut != Call::Cut::never) == cut) {
                return call;
            }
            answer(call);
        }
    }
    /// A WRITE that the server keeps back.
    Written cut_write(Outcome outcome) {
        const Call& call = next_write(true);
        Written kept{call.offset, {call.buffer.begin(), call.buffer.end()}};
        lane.end(outcome);
        return kept;
    }
    void land(const Written& kept) {
        std::memcpy(&server[kept.offset], kept.bytes.data(), kept.bytes.size());
    }
    void settle() {
        if (lane.owes_read()) {
            answer(lane.begin(false));
        }
        lane.settle(server);
    }

    /// Whether `body` ends its process as fail() does, and not by a crash.
    static bool is_caught(const std::function<void()>& body) {
        const pid_t child = fork();
        if (child == 0) {
            close(STDOUT_FILENO);
            body();
            _exit(0);
        }
        int status = 0;
        BOOST_REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
        return WIFEXITED(status) && WEXITSTATUS(status) == 1;
    }

    test::Data server = test::Data(Lane::length);
    Tally tally;
    Lane lane{"lane", 0, server, 1, tally};
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(oracle, Oracle)

BOOST_AUTO_TEST_CASE(one_wrong_byte_fails_in_a_read_and_in_the_servers_copy) {
    const Call& call = next_write(false);
    const std::size_t last = call.offset + call.buffer.size() - 1;
    answer(call);
    BOOST_CHECK(is_caught([&] {
        server[last] ^= 1;
        answer(lane.begin(false));
    }));
    BOOST_CHECK(!is_caught([&] { settle(); }));
    settle();
    server.back() ^= 1;
    BOOST_CHECK(is_caught([&] { settle(); }));
}

BOOST_AUTO_TEST_CASE(an_acknowledged_write_that_is_lost_fails) {
    next_write(false);
    lane.end(Outcome::replied);
    BOOST_CHECK(is_caught([&] { answer(lane.begin(false)); }));
}

BOOST_AUTO_TEST_CASE(a_write_in_doubt_may_land_late_but_not_after_a_quiet_point) {
    const Written kept = cut_write(Outcome::may_have_run);
    for (int i = 0; i < 100; ++i) {
        answer(lane.begin(false));
    }
    BOOST_CHECK(!is_caught([&] {
        land(kept);
        settle();
    }));
    settle();
    land(kept);
    BOOST_CHECK(is_caught([&] { settle(); }));
}

BOOST_AUTO_TEST_CASE(a_write_that_was_never_sent_may_not_land) {
    land(cut_write(Outcome::never_sent));
    BOOST_CHECK(is_caught([&] { settle(); }));
}

BOOST_AUTO_TEST_CASE(a_late_write_into_a_buffer_fails) {
    const Call call = next_write(false);
    answer(call);
    call.buffer.back() = 0;
    BOOST_CHECK(is_caught([&] { settle(); }));
    BOOST_CHECK(is_caught([&] {
        answer(lane.begin(false));
        lane.begin(false);
    }));
}

BOOST_AUTO_TEST_CASE(a_call_ends_once_and_only_a_cut_one_may_fail) {
    const Call& call = next_write(false);
    BOOST_CHECK(is_caught([&] { settle(); }));
    BOOST_CHECK(is_caught([&] { lane.end(Outcome::may_have_run); }));
    answer(call);
    BOOST_CHECK(is_caught([&] { lane.end(Outcome::replied); }));
}

BOOST_AUTO_TEST_CASE(a_leak_counts_as_growth_and_a_burst_does_not) {
    std::vector<Usage> samples(16, {100, 100, 10});
    samples[14].descriptors = 20;
    BOOST_CHECK_EQUAL(growth(samples, &Usage::descriptors), 0);
    for (std::size_t i = 0; i < samples.size(); ++i) {
        samples[i].descriptors = static_cast<long>(10 + i);
    }
    BOOST_CHECK_EQUAL(growth(samples, &Usage::descriptors), 12 - 7);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace soak
