#pragma once

#include <chrono>
#include <cstdint>
#include <iterator>
#include <random>

namespace soak {

/// Every random choice comes from the run's seed. Each thread has dice of its own, so a seed
/// repeats the choices, although not how the threads interleave.
class Dice {
public:
    explicit Dice(std::uint64_t seed) : engine_(seed) {}

    std::uint64_t next() { return engine_(); }
    /// Both ends are included.
    std::size_t between(std::size_t low, std::size_t high) {
        return low + next() % (high - low + 1);
    }
    bool one_in(std::size_t count) { return next() % count == 0; }
    std::chrono::microseconds up_to(std::chrono::microseconds time) {
        return std::chrono::microseconds(between(0, static_cast<std::size_t>(time.count())));
    }
    template <typename Range>
    const auto& pick(const Range& range) {
        return range[next() % std::size(range)];
    }

private:
    std::mt19937_64 engine_;
};

}  // namespace soak
