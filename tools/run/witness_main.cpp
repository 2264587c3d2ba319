// signal-witness: the launcher's helper. See tools/run/witness.hpp.

#include <string>
#include <vector>

#include "tools/run/witness.hpp"

namespace {

/// A pipe or a lock that the launcher inherited must not be held open here as well.
void close_all_but_standard_input() {
    std::vector<int> open;
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
        open.push_back(std::stoi(entry.path().filename()));
    }
    for (const int fd : open) {
        if (fd != STDIN_FILENO) {
            close(fd);
        }
    }
}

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
    close_all_but_standard_input();
    for (xprtrdma::run::WitnessQuery query; read(STDIN_FILENO, &query, sizeof query) > 0;) {
        const bool seen = take_pending(query.signal, query.sender);
        // The launcher sends SIGCONT before each query. That one is not the program's.
        take_pending(SIGCONT, getppid());
        if (write(STDIN_FILENO, &seen, sizeof seen) < 0) {
            return 1;
        }
    }
    return 0;
}
