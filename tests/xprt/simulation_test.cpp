// XPRTRDMA_SEED=N replays one seed. XPRTRDMA_SEEDS=M runs M seeds, from that one or from 0.

#include "tests/xprt/simulation.hpp"

#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <cstdlib>
#include <vector>

using namespace xprtrdma;

namespace {

std::uint64_t number_in(const char* variable, std::uint64_t otherwise) {
    const char* text = std::getenv(variable);
    return text != nullptr ? std::stoull(text) : otherwise;
}

std::uint64_t first_seed() {
    return number_in("XPRTRDMA_SEED", 0);
}

std::uint64_t seeds_to_run() {
    return number_in("XPRTRDMA_SEEDS", std::getenv("XPRTRDMA_SEED") != nullptr ? 1 : 10'000);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(simulation)

BOOST_AUTO_TEST_CASE(every_promise_holds_under_random_faults) {
    const std::uint64_t first = first_seed();
    const std::uint64_t seeds = seeds_to_run();
    Counters total;
    for (std::uint64_t seed = first; seed < first + seeds; ++seed) {
        BOOST_TEST_CHECKPOINT("replay with XPRTRDMA_SEED=" << seed);
        total += model::simulate(seed);
    }
    for (const auto& [name, field] : counter_names()) {
        BOOST_TEST_MESSAGE(name << " " << total.*field);
        // The upper layer counts the first two, and the third is a level.
        const bool ours = field != &Counters::cancels && field != &Counters::failed_calls &&
                          field != &Counters::pinned_bytes;
        BOOST_CHECK_MESSAGE(total.*field > 0 || !ours || seeds < 300, "no seed reached " << name);
    }
}

// Each has a turn of events that about one seed in 100,000 has.
BOOST_AUTO_TEST_CASE(rare_lives_keep_their_promises) {
    for (const std::uint64_t seed : {1253499, 1412541, 1453745, 1684248}) {
        BOOST_TEST_CHECKPOINT("replay with XPRTRDMA_SEED=" << seed);
        BOOST_CHECK_GT(model::simulate(seed).calls, 0U);
    }
}

BOOST_AUTO_TEST_CASE(a_seed_gives_the_same_run_again) {
    std::vector<std::vector<char>> ballast;
    const std::uint64_t seeds = 10 + std::min<std::uint64_t>(seeds_to_run() / 20, 500);
    for (std::uint64_t seed = first_seed(); seed < first_seed() + seeds; ++seed) {
        const Counters first = model::simulate(seed);
        // Nothing may depend on where memory happens to lie.
        ballast.emplace_back(5000 + ballast.size() * 37);
        const Counters second = model::simulate(seed);
        for (const auto& [name, field] : counter_names()) {
            BOOST_REQUIRE_MESSAGE(first.*field == second.*field, name << " with seed " << seed);
        }
    }
}

BOOST_AUTO_TEST_SUITE_END()
