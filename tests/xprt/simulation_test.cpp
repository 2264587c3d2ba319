// XPRTRDMA_SEED=N replays one seed, and XPRTRDMA_SEEDS=N says how many to run.

#include "tests/xprt/simulation.hpp"

#include <boost/test/unit_test.hpp>
#include <cstdlib>
#include <vector>

using namespace xprtrdma;

namespace {

std::uint64_t seeds_to_run() {
    const char* count = std::getenv("XPRTRDMA_SEEDS");
    return count != nullptr ? std::stoull(count) : 10'000;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(simulation)

BOOST_AUTO_TEST_CASE(every_promise_holds_under_random_faults) {
    const char* one = std::getenv("XPRTRDMA_SEED");
    const std::uint64_t first = one != nullptr ? std::stoull(one) : 0;
    const std::uint64_t seeds = one != nullptr ? 1 : seeds_to_run();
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

BOOST_AUTO_TEST_CASE(a_seed_gives_the_same_run_again) {
    std::vector<std::vector<char>> ballast;
    for (std::uint64_t seed = 0; seed < 10 + seeds_to_run() / 20; ++seed) {
        const Counters first = model::simulate(seed);
        // Nothing may depend on where memory happens to lie.
        ballast.emplace_back(5000 + seed * 37);
        const Counters second = model::simulate(seed);
        for (const auto& [name, field] : counter_names()) {
            BOOST_REQUIRE_MESSAGE(first.*field == second.*field, name << " with seed " << seed);
        }
    }
}

BOOST_AUTO_TEST_SUITE_END()
