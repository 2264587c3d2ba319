#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>

namespace rpcbench {

/// A histogram of fixed size. Each power of two has 64 buckets, so a quantile is within 0.8%.
class Histogram {
public:
    void add(std::uint64_t value) noexcept {
        const auto shift = static_cast<unsigned>(63 - std::countl_zero(value | steps)) - step_bits;
        ++buckets_[shift * steps + (value >> shift)];
        ++count_;
        largest_ = std::max(largest_, value);
    }

    void add(const Histogram& other) noexcept {
        std::ranges::transform(buckets_, other.buckets_, buckets_.begin(), std::plus());
        count_ += other.count_;
        largest_ = std::max(largest_, other.largest_);
    }

    [[nodiscard]] std::uint64_t count() const noexcept { return count_; }
    [[nodiscard]] std::uint64_t largest() const noexcept { return largest_; }

    /// The value that `fraction` of all values do not exceed; 0 if there are none.
    [[nodiscard]] std::uint64_t quantile(double fraction) const noexcept {
        const auto rank =
            static_cast<std::uint64_t>(std::ceil(fraction * static_cast<double>(count_)));
        std::uint64_t bucket = 0;
        for (std::uint64_t seen = buckets_[0]; seen < rank;) {
            seen += buckets_[++bucket];
        }
        const std::uint64_t shift = std::max<std::uint64_t>(bucket / steps, 1) - 1;
        const std::uint64_t middle = ((bucket - shift * steps) << shift) + (1ULL << shift) / 2;
        return std::min(middle, largest_);
    }

private:
    static constexpr unsigned step_bits = 6;
    static constexpr std::uint64_t steps = 1U << step_bits;

    std::array<std::uint64_t, (64 - step_bits + 1) * steps> buckets_{};
    std::uint64_t count_ = 0;
    std::uint64_t largest_ = 0;
};

}  // namespace rpcbench
