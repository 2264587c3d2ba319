// signal-witness: the launcher's helper. See tools/run/witness.hpp.

#include "tools/run/witness.hpp"

namespace {

/// Takes pending signals of this number, until one is from `sender`.
bool take_pending(int number, pid_t sender) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    const timespec no_wait{};
    for (siginfo_t info{}; sigtimedwait(&only, &info, &no_wait) == number;) {
        if (info.si_pid == sender) {
            return true;
        }
    }
    return false;
}

}  // namespace

int main() {
    for (xprtrdma::run::WitnessQuery query; read(STDIN_FILENO, &query, sizeof query) > 0;) {
        const bool seen = take_pending(query.signal, query.sender);
        // The launcher's own, which comes before each query.
        take_pending(SIGCONT, getppid());
        if (write(STDIN_FILENO, &seen, sizeof seen) < 0) {
            return 1;
        }
    }
    return 0;
}
