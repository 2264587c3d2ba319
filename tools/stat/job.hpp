#pragma once

#include <sys/stat.h>

#include <map>
#include <string>
#include <vector>

#include "rpc/publish/figures.hpp"

namespace xprtrdma::stats {

/// A transport is stalled once a call is this many seconds old, and no reply has come for as long.
constexpr double stalled_after = 3;

struct Procedure {
    static constexpr std::uint32_t nfs_program = 100003;

    std::uint32_t program = 0;
    std::uint32_t version = 0;
    std::uint32_t number = 0;

    // NOLINTNEXTLINE(modernize-use-nullptr): it sees the 0 in the generated comparison.
    auto operator<=>(const Procedure&) const = default;
    /// NFS's name for it, or else its number.
    [[nodiscard]] std::string name() const;
};

/// NFSv3's procedures are numbered from 0 to just below this.
constexpr std::uint32_t nfs3_procedures = 22;

struct Connection {
    std::string address;
    publish::ConnectionFigures::State state;
    std::uint32_t credits;
    std::uint64_t in_flight;
    /// Seconds; 0 if no call is in flight.
    double oldest;

    [[nodiscard]] bool up() const { return state == publish::ConnectionFigures::State::up; }
    [[nodiscard]] const char* state_name() const;
};

/// What one process does with one server: the sum of its transports, open or closed.
/// Its strings are valid UTF-8, and its times are in seconds.
struct Job {
    struct Id {
        Id(const publish::Figures& figures, const struct stat& file);

        int pid;
        /// The inode of the process's file, and its owner. Unlike the pid, the inode differs
        /// between containers, and a process cannot claim another's of either.
        ino_t inode;
        uid_t uid;
        std::string command;
        std::string server;
        publish::Carrier carrier;

        // NOLINTNEXTLINE(modernize-use-nullptr): as for Procedure.
        auto operator<=>(const Id&) const = default;
        [[nodiscard]] bool on_rdma() const { return carrier == publish::Carrier::rdma; }
        /// "rdma", "tcp" or "fallback".
        [[nodiscard]] const char* carrier_name() const;
    };

    /// `now` is on the figures' clock.
    void add(const publish::Figures& figures, std::int64_t now);
    /// "stalled", "down", "busy", "idle" or "closed".
    [[nodiscard]] const char* state() const;

    std::string strategy;
    /// The latest failure, and how long ago it was. On TCP, why it has fallen back.
    std::string error;
    double error_age = 0;
    double age = 0;
    /// Seconds since the last reply, or the job's age if it has had none.
    double idle = 0;
    /// Transports, or CLIENTs and contexts on TCP.
    std::uint64_t opens = 0;
    bool stalled = false;
    std::uint64_t queued = 0;
    /// The age of the oldest call that is queued or in flight, and its procedure.
    double oldest = 0;
    Procedure oldest_procedure;
    std::vector<Connection> connections;
    Counters counters;
    std::map<Procedure, publish::ProcedureFigures> procedures;
};

using Jobs = std::map<Job::Id, Job>;

/// The time within which the calls of a latency bucket ended. The last bucket has no limit.
double bucket_limit(std::size_t bucket);

inline double seconds_of(std::uint64_t nanoseconds) {
    return static_cast<double>(nanoseconds) / 1e9;
}

/// Replaces each of the sums in `into` with `combine` of it and the same sum in `other`.
void combine_sums(publish::ProcedureFigures& into, const publish::ProcedureFigures& other,
                  std::uint64_t (*combine)(std::uint64_t, std::uint64_t));

}  // namespace xprtrdma::stats
