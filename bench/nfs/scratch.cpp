#include "bench/nfs/scratch.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "bench/load/pattern.hpp"
#include "bench/nfs/nfs.hpp"
#include "bench/support/text.hpp"

namespace rpcbench {
namespace {

constexpr std::array ending_signals{SIGINT, SIGTERM, SIGHUP};

/// Long enough for a server that is restarting.
constexpr auto removal_patience = std::chrono::seconds(5);

// The first byte of a message to the remover. The directory's handle follows the former.
constexpr char may_exist = '+';
constexpr char never_made = '-';

std::atomic<pid_t> remover_pid = 0;

void end_after_removal(int signal) {
    if (const pid_t remover = remover_pid) {
        // That closes the line, and also our connections, on which the server may be waiting.
        closefrom(STDERR_FILENO + 1);
        waitpid(remover, nullptr, 0);
    }
    std::signal(signal, SIG_DFL);
    std::raise(signal);
}

/// Defers the ending signals.
class Undisturbed {
public:
    Undisturbed() noexcept {
        sigset_t signals;
        sigemptyset(&signals);
        for (const int signal : ending_signals) {
            sigaddset(&signals, signal);
        }
        pthread_sigmask(SIG_BLOCK, &signals, &before_);
    }
    Undisturbed(const Undisturbed&) = delete;
    Undisturbed& operator=(const Undisturbed&) = delete;
    ~Undisturbed() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

private:
    sigset_t before_{};
};

int remove_when_alone(const Line& line, const Target& target, const std::string& options,
                      const std::string& name) {
    const Undisturbed undisturbed;
    setpgid(0, 0);  // Out of reach of a SIGKILL to the whole job.
    std::signal(SIGTTOU, SIG_IGN);
    std::string last;
    for (std::string message; !(message = line.receive()).empty();) {
        last = message;
    }
    const auto deadline = Clock::now() + removal_patience;
    while (last.starts_with(may_exist)) {
        try {
            nfs::remove(connect_client(target, options).get(), last.substr(1), name);
            break;
        } catch (const Failure& failure) {
            if (Clock::now() >= deadline) {
                throw Failure("{} is left in {}, for you to remove: {}", name, target.text(),
                              failure.what());
            }
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(250));
    }
    return 0;
}

}  // namespace

Scratch::Scratch(const Target& target, const std::string& options)
    : target_(target),
      name_(fmt::format("rpcbench-{:016x}", random_word())),
      remover_([&](const Line& line) { return remove_when_alone(line, target, options, name_); }) {
    remover_pid = remover_.pid();
    for (const int signal : ending_signals) {
        if (std::signal(signal, end_after_removal) == SIG_IGN && signal == SIGHUP) {
            std::signal(signal, SIG_IGN);  // Under nohup.
        }
    }
}

Scratch::~Scratch() {
    remove();
}

File Scratch::create(CLIENT* client, const std::string& directory) {
    // Otherwise the REMOVE could overtake the CREATE.
    const Undisturbed undisturbed;
    remover_.line().send(may_exist + directory);
    std::string refusal;
    const auto handle = nfs::create(client, directory, name_, refusal);
    if (!handle) {
        remover_.line().send({&never_made, 1});
        throw Failure("cannot create a file in {}: {}", target_.text(), refusal);
    }
    return {*handle, false};
}

bool Scratch::remove() noexcept {
    const bool removed = remover_.finish();
    remover_pid = 0;
    return removed;
}

}  // namespace rpcbench
