#include "bench/nfs/scratch.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "bench/load/pattern.hpp"
#include "bench/nfs/nfs.hpp"
#include "bench/nfs/nfs_status.hpp"
#include "bench/support/text.hpp"

namespace rpcbench {
namespace {

constexpr std::array termination_signals{SIGINT, SIGTERM, SIGHUP};

/// Long enough for a server that is restarting.
constexpr auto removal_timeout = std::chrono::seconds(5);

// The first byte of each message to the child that removes the file. After may_exist comes the
// directory's file handle.
constexpr char may_exist = '+';
constexpr char never_made = '-';

std::atomic<pid_t> remover_pid = 0;

/// glibc 2.28 has no closefrom(). The kernel hands out the lowest free number, so none of ours lies
/// beyond a long run of unused ones.
void close_own_descriptors() noexcept {
    for (int fd = STDERR_FILENO + 1, unused = 0; unused < 1024; ++fd) {
        unused = close(fd) == 0 ? 0 : unused + 1;
    }
}

void end_after_removal(int signal) {
    if (const pid_t remover = remover_pid) {
        // Closing the control socket starts the removal. Our connections are closed too, because
        // the server may be waiting on one of them and so not answer the REMOVE.
        close_own_descriptors();
        waitpid(remover, nullptr, 0);
    }
    std::signal(signal, SIG_DFL);
    std::raise(signal);
}

/// Blocks SIGINT, SIGTERM and SIGHUP for as long as it exists.
class BlockedSignals {
public:
    BlockedSignals() noexcept {
        sigset_t signals;
        sigemptyset(&signals);
        for (const int signal : termination_signals) {
            sigaddset(&signals, signal);
        }
        pthread_sigmask(SIG_BLOCK, &signals, &before_);
    }
    BlockedSignals(const BlockedSignals&) = delete;
    BlockedSignals& operator=(const BlockedSignals&) = delete;
    ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

private:
    sigset_t before_{};
};

int remove_when_parent_closes(const ControlSocket& control, const Target& target,
                              const std::string& options, const std::string& name) {
    const BlockedSignals blocked;
    setpgid(0, 0);  // A SIGKILL to the parent's process group must miss this process.
    std::signal(SIGTTOU, SIG_IGN);
    std::string last;
    for (std::string message; !(message = control.receive()).empty();) {
        last = message;
    }
    const auto deadline = Clock::now() + removal_timeout;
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

ScratchFile::ScratchFile(const Target& target, const std::string& options)
    : target_(target),
      name_(fmt::format("rpcbench-{:016x}", random_word())),
      remover_([&](const ControlSocket& control) {
          return remove_when_parent_closes(control, target, options, name_);
      }) {
    remover_pid = remover_.pid();
    for (const int signal : termination_signals) {
        if (std::signal(signal, end_after_removal) == SIG_IGN && signal == SIGHUP) {
            std::signal(signal, SIG_IGN);  // nohup had it ignored, so it stays ignored.
        }
    }
}

ScratchFile::~ScratchFile() {
    remove();
}

TestFile ScratchFile::create(CLIENT* client, const std::string& directory) {
    // A signal during the CREATE could make the child's REMOVE reach the server first.
    const BlockedSignals blocked;
    remover_.control().send(may_exist + directory);
    std::uint32_t refusal = 0;
    const auto handle = nfs::create(client, directory, name_, refusal);
    if (!handle) {
        remover_.control().send({&never_made, 1});
        const std::string sentence = fmt::format("cannot create a file in {}: {}", target_.text(),
                                                 explain_nfs_status(refusal));
        if (refusal == read_only_status) {
            throw ReadOnlyExport("{}", sentence);
        }
        throw Failure("{}", sentence);
    }
    return {*handle, false};
}

bool ScratchFile::remove() noexcept {
    const bool removed = remover_.finish();
    remover_pid = 0;
    return removed;
}

}  // namespace rpcbench
