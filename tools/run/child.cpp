#include "tools/run/child.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <optional>
#include <tuple>

#include "base/descriptor.hpp"
#include "tools/run/witness.hpp"

namespace xprtrdma::run {
namespace {

/// Every signal but those of job control, which must stop the launcher too.
sigset_t passed_signals() {
    sigset_t signals;
    sigfillset(&signals);
    for (const int kept : {SIGTSTP, SIGTTIN, SIGTTOU}) {
        sigdelset(&signals, kept);
    }
    return signals;
}

/// Whether the launcher must forward this signal, because the program has not received it directly.
bool is_to_be_passed(const siginfo_t& signal, pid_t child, Witness& witness) {
    if (witness.has_seen(signal) && getpgid(child) == getpgrp()) {
        return false;
    }
    // The kernel sends its own signals to the whole process group, except SIGHUP, which may go to
    // the session's leader alone.
    return signal.si_code == SI_KERNEL ? signal.si_signo == SIGHUP : signal.si_pid != child;
}

/// Reaps every child that has ended. Gives the wait status of `child`, if it was one of them.
std::optional<int> reap(pid_t child, Witness& witness) {
    std::optional<int> result;
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
        witness.note_reaped(ended);
        if (ended == child) {
            result = status;
        }
    }
    return result;
}

int supervise(pid_t child, const sigset_t& signals, Witness& witness,
              const std::function<void()>& now_and_then) {
    for (const timespec interval{5, 0};;) {
        siginfo_t signal{};
        const int number = sigtimedwait(&signals, &signal, &interval);
        if (number > 0 && number != SIGCHLD) {
            if (is_to_be_passed(signal, child, witness)) {
                kill(child, number);
            }
        } else if (const std::optional<int> status = reap(child, witness)) {
            return *status;
        } else {
            now_and_then();
        }
    }
}

bool has_children() {
    pid_t ended = 0;
    while ((ended = waitpid(-1, nullptr, WNOHANG)) > 0) {
    }
    return ended == 0;
}

}  // namespace

Ending run_child(std::vector<std::string> command, const std::filesystem::path& witness_program,
                 const std::function<void()>& now_and_then) {
    std::vector<char*> arguments;
    arguments.reserve(command.size() + 1);
    for (std::string& word : command) {
        arguments.push_back(word.data());
    }
    arguments.push_back(nullptr);

    // Timers outlast exec but not fork. Those that the launcher was started with are the program's.
    constexpr std::array timers{ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF};
    std::array<itimerval, timers.size()> times{};
    for (std::size_t i = 0; i < timers.size(); ++i) {
        const itimerval stopped{};
        setitimer(timers[i], &stopped, &times[i]);
    }

    const sigset_t signals = passed_signals();
    sigset_t mask;
    sigprocmask(SIG_BLOCK, &signals, &mask);
    // If it were ignored, the child's status would be thrown away.
    const auto on_child = signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    // The child reads one byte there before it runs the program, and writes an errno if it cannot.
    std::array<int, 2> ends{};
    const pid_t child =
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? fork() : -1;
    if (child < 0) {
        throw Error(errno, "cannot start a process: %s", describe(errno));
    }
    const Descriptor link(ends[child == 0 ? 1 : 0]);
    close(ends[child == 0 ? 0 : 1]);
    char go = 0;
    if (child == 0) {
        // The launcher cannot forward SIGKILL, so the kernel is asked to kill the program if the
        // launcher dies.
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (read(link.get(), &go, 1) == 1) {
            (void)signal(SIGCHLD, on_child);
            sigprocmask(SIG_SETMASK, &mask, nullptr);
            for (std::size_t i = 0; i < timers.size(); ++i) {
                setitimer(timers[i], &times[i], nullptr);
            }
            execvp(arguments[0], arguments.data());
            std::ignore = write(link.get(), &errno, sizeof(int));
        }
        _exit(1);
    }

    Ending ending;
    {
        Witness witness(witness_program);
        send(link.get(), &go, 1, MSG_NOSIGNAL);
        if (int code = 0; read(link.get(), &code, sizeof code) > 0) {
            waitpid(child, nullptr, 0);
            throw CannotRun{Error(code, "cannot run %s: %s", arguments[0], describe(code))};
        }
        ending.status = supervise(child, signals, witness, now_and_then);
    }
    ending.left_descendants = has_children();
    return ending;
}

void exit_like(int status) {
    if (WIFSIGNALED(status)) {
        const int number = WTERMSIG(status);
        // The launcher's core must not replace the program's.
        const rlimit no_core{};
        setrlimit(RLIMIT_CORE, &no_core);
        (void)signal(number, SIG_DFL);
        sigset_t only;
        sigemptyset(&only);
        sigaddset(&only, number);
        sigprocmask(SIG_UNBLOCK, &only, nullptr);
        (void)raise(number);
        _exit(128 + number);
    }
    _exit(WEXITSTATUS(status));
}

}  // namespace xprtrdma::run
