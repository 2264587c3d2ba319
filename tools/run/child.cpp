#include "tools/run/child.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <tuple>

#include "base/descriptor.hpp"

namespace xprtrdma::run {
namespace {

/// All but job control's, which must stop the launcher too.
sigset_t passed_signals() {
    sigset_t signals;
    sigfillset(&signals);
    for (const int kept : {SIGTSTP, SIGTTIN, SIGTTOU}) {
        sigdelset(&signals, kept);
    }
    return signals;
}

int supervise(pid_t child, const sigset_t& signals) {
    for (;;) {
        siginfo_t info{};
        const int number = sigwaitinfo(&signals, &info);
        if (number == SIGCHLD) {
            if (int status = 0; waitpid(child, &status, WNOHANG) == child) {
                return status;
            }
        } else if (number == SIGHUP ||
                   (number > 0 && info.si_code != SI_KERNEL && info.si_pid != child)) {
            // The terminal signals the whole process group, except that a hang-up goes to the
            // session's leader alone.
            kill(child, number);
        }
    }
}

}  // namespace

int run_child(std::vector<std::string> command) {
    std::vector<char*> arguments;
    arguments.reserve(command.size() + 1);
    for (std::string& word : command) {
        arguments.push_back(word.data());
    }
    arguments.push_back(nullptr);

    const sigset_t signals = passed_signals();
    sigset_t mask;
    sigprocmask(SIG_BLOCK, &signals, &mask);
    // If it were ignored, the child's status would be thrown away.
    const auto on_child = signal(SIGCHLD, SIG_DFL);

    std::array<int, 2> ends{};
    const pid_t launcher = getpid();
    const pid_t child = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0) {
        throw Error(errno, "cannot start a process: %s", describe(errno));
    }
    const Descriptor failure(ends[0]);
    if (const Descriptor writer(ends[1]); child == 0) {
        // The one signal that cannot be passed on.
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() == launcher) {
            (void)signal(SIGCHLD, on_child);
            sigprocmask(SIG_SETMASK, &mask, nullptr);
            execvp(arguments[0], arguments.data());
            std::ignore = write(writer.get(), &errno, sizeof(int));
        }
        _exit(1);
    }
    if (int code = 0; read(failure.get(), &code, sizeof code) > 0) {
        waitpid(child, nullptr, 0);
        throw CannotRun{Error(code, "cannot run %s: %s", arguments[0], describe(code))};
    }
    return supervise(child, signals);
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
