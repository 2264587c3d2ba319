#pragma once

// What a process publishes for xprtrdma-stat: one file, with a Figures for each open transport.
//
// The process writes each snapshot over the last, with no lock. A reader may see parts of both, and
// must trust no field. Times are nanoseconds of CLOCK_MONOTONIC.

#include <sys/types.h>

#include <array>
#include <cstdint>

#include "base/counters.hpp"
#include "base/pages.hpp"

namespace xprtrdma::publish {

/// Means that a time is not set.
constexpr std::int64_t no_time = INT64_MAX;

struct ProcedureFigures {
    /// An NFSv4 COMPOUND that reads or writes is counted under one of these, not as procedure 1.
    static constexpr std::uint32_t nfs4_read = UINT32_MAX - 1;
    static constexpr std::uint32_t nfs4_write = UINT32_MAX;
    static constexpr std::size_t buckets = 28;

    std::uint32_t program = 0;
    std::uint32_t version = 0;
    std::uint32_t procedure = 0;
    std::uint32_t unused = 0;

    /// Calls that have ended, in any way. The row is free while this is 0.
    std::uint64_t calls = 0;
    std::uint64_t errors = 0;
    std::uint64_t retransmits = 0;
    std::uint64_t timeouts = 0;
    std::uint64_t bytes_sent = 0;
    std::uint64_t bytes_received = 0;
    /// From each call's start to its last Send, and to its end.
    std::uint64_t queue_time = 0;
    std::uint64_t total_time = 0;
    /// Bucket N counts the calls that took under 2^N microseconds, and are in no earlier one. The
    /// last has no limit.
    std::array<std::uint64_t, buckets> latency{};
};

/// A call that has not ended.
struct WaitingCall {
    std::int64_t started = no_time;
    /// As in ProcedureFigures.
    std::uint32_t program = 0;
    std::uint32_t version = 0;
    std::uint32_t procedure = 0;
};

struct ConnectionFigures {
    enum class State : std::uint32_t { down, connecting, up };

    State state = State::down;
    std::uint32_t credits = 0;
    std::uint64_t in_flight = 0;
    /// The oldest of those.
    WaitingCall oldest;
    std::array<char, 64> address{};
};

/// What carries the calls. Over TCP nothing is known of them.
enum class Carrier : std::uint32_t { rdma, tcp_by_choice, tcp_by_fallback };

struct Figures {
    static constexpr std::array<char, 8> our_magic{'x', 'p', 'r', 't', 'r', 'd', 'm', 'a'};
    static constexpr std::uint32_t our_version = 2;
    static constexpr std::size_t max_connections = 16;
    /// A power of two.
    static constexpr std::size_t max_procedures = 64;

    // These four stay where they are in every version.
    std::array<char, 8> magic{};
    std::uint32_t version = 0;
    std::int32_t pid = 0;
    /// The name that the file was made with, which tells it from a copy that a user keeps.
    std::array<char, 32> name{};

    std::array<char, 16> command{};
    std::array<char, 64> server{};
    std::int64_t created = 0;
    /// How many transports have used these figures. They pass to the next one for the same
    /// server, so that they only ever rise.
    std::uint64_t opens = 0;
    Carrier carrier = Carrier::rdma;
    /// The latest failure of a call or a connection, and its time. On TCP, why the calls use that.
    std::array<char, 512> error{};
    std::int64_t error_time = no_time;

    // The transport that is open now, if any.
    std::uint32_t connection_count = 0;
    std::array<char, 12> strategy{};
    std::uint32_t not_responding = 0;
    std::uint64_t queued = 0;
    /// It means nothing while none is queued.
    WaitingCall oldest_queued;
    std::int64_t last_reply = 0;
    std::array<ConnectionFigures, max_connections> connections{};
    /// The transport's own counters, and then those of each connection.
    std::array<Counters, 1 + max_connections> counters{};

    /// The sums of those that have been closed.
    Counters closed_counters{};
    /// A hash table. The extra row, of program 0, counts the procedures that do not fit.
    std::array<ProcedureFigures, max_procedures + 1> procedures{};
};

static_assert(Figures::our_version == 2 && sizeof(Figures) == 28'208,
              "a change of layout, even a new counter, needs a new version");

/// Each Figures of a file begins on a page, so that a snapshot touches no page of another.
inline off_t offset_of_figures(std::size_t index) noexcept {
    const std::size_t pages = (sizeof(Figures) + page_size() - 1) / page_size();
    return static_cast<off_t>(index * pages * page_size());
}

}  // namespace xprtrdma::publish
