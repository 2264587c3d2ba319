#include "tools/run/witness.hpp"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>

#include "base/fault.hpp"

namespace xprtrdma::run {

Witness::Witness(const std::filesystem::path& program) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        throw Error(errno, "cannot start a process: %s", describe(errno));
    }
    socket_ = Descriptor(ends[0]);
    const Descriptor its_end(ends[1]);

    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, its_end.get(), STDIN_FILENO);
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    std::string name = program.filename();
    const std::array<char*, 2> arguments{name.data(), nullptr};
    const std::array<char*, 1> no_environment{};
    const int code = posix_spawn(&pid_, program.c_str(), &files, &attributes, arguments.data(),
                                 no_environment.data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    if (code != 0) {
        throw Error(code, "cannot run %s: %s; keep it where it was installed, beside bin",
                    program.c_str(), describe(code));
    }
}

Witness::~Witness() {
    if (pid_ != 0) {
        kill(pid_, SIGKILL);
        waitpid(pid_, nullptr, 0);
    }
}

bool Witness::has_seen(const siginfo_t& signal) {
    // The group may have been stopped, and only the launcher continued.
    if (pid_ == 0 || kill(pid_, SIGCONT) != 0) {
        return false;
    }
    const WitnessQuery query{signal.si_signo, signal.si_pid};
    bool seen = false;
    return send(socket_.get(), &query, sizeof query, MSG_NOSIGNAL) > 0 &&
           recv(socket_.get(), &seen, sizeof seen, 0) > 0 && seen;
}

}  // namespace xprtrdma::run
