#pragma once

// A signal that is sent to the process group reaches the program directly, so the launcher must not
// pass on its own copy. Nothing in a signal says whether it was sent to a group. So a third
// process, the witness, sits in the group with every signal blocked: if it has the signal too, the
// group had it. It is a program of its own, so that `pkill xprtrdma-run` does not signal it as
// well.

#include <sys/types.h>

#include <csignal>
#include <filesystem>

#include "base/descriptor.hpp"
#include "base/immovable.hpp"

namespace xprtrdma::run {

/// What the witness reads on its standard input. It answers each with a bool.
struct WitnessQuery {
    int signal = 0;
    pid_t sender = 0;
};

class Witness : Immovable {
public:
    /// Start it after the program's process. The kernel signals a group's newest member first, so
    /// the witness then has a signal by the time that the launcher has. Throws Error.
    explicit Witness(const std::filesystem::path& program);
    ~Witness();

    /// Whether it has had this signal from the same sender. It then forgets that.
    bool has_seen(const siginfo_t& signal);
    /// Tells it of a child that has been reaped, which may be the witness.
    void note_reaped(pid_t child) noexcept { pid_ = child == pid_ ? 0 : pid_; }

private:
    Descriptor socket_;
    pid_t pid_ = 0;
};

}  // namespace xprtrdma::run
