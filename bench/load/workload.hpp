#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace rpcbench {

using Clock = std::chrono::steady_clock;

constexpr std::uint32_t kib = 1024;
constexpr std::uint32_t mib = 1024 * kib;
/// The top of the maxpayload option's range.
constexpr std::uint32_t largest_size = 4 * mib;

enum class Op : std::uint8_t { null, read, write, getattr };
enum class Api : std::uint8_t { async, tirpc };
enum class Memory : std::uint8_t { registered, plain };

/// The words for each value, on the command line and in reports.
template <typename Enum>
inline constexpr std::array<std::string_view, 0> names{};
template <>
inline constexpr std::array<std::string_view, 4> names<Op>{"null", "read", "write", "getattr"};
template <>
inline constexpr std::array<std::string_view, 2> names<Api>{"async", "tirpc"};
template <>
inline constexpr std::array<std::string_view, 2> names<Memory>{"registered", "plain"};

template <typename Enum>
std::string_view name_of(Enum value) {
    return names<Enum>.at(static_cast<std::size_t>(value));
}

constexpr bool moves_data(Op op) {
    return op == Op::read || op == Op::write;
}

/// One row of a sweep.
struct Workload {
    Op op = Op::read;
    std::uint32_t size = 0;
    std::uint32_t depth = 1;
    Api api = Api::async;
    Memory memory = Memory::registered;
    bool verify = false;
    /// Whether WRITEs are FILE_SYNC, and not UNSTABLE.
    bool stable = false;
    /// How many transports or CLIENTs there are, each with `depth` calls in flight.
    std::uint32_t threads = 1;
    /// A run ends at so many errors, beyond which it would only be measuring how fast it fails.
    std::uint64_t max_errors = 1000;

    [[nodiscard]] std::uint32_t slots() const noexcept { return depth * threads; }
};

/// A run ends after `count` operations or after `time`, whichever comes first.
struct RunLimit {
    std::uint64_t count = UINT64_MAX;
    Clock::duration time = Clock::duration::max();
};

/// The file that a workload reads and writes.
struct TestFile {
    std::string handle = std::string(sizeof(std::uint64_t), '\0');
    /// True for rpcbench serve, which stores nothing. Its file handle is then the stamp of the
    /// Pattern to send or expect, or 0 if the data is not verified.
    bool synthetic = true;
};

}  // namespace rpcbench
