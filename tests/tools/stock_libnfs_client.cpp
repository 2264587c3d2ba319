// usage: stock_libnfs_client SERVER EXPORT STEP...
// Takes the steps in order, and prints the name of each when it has worked.

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <mutex>
#include <string_view>
#include <thread>

#include <nfsc/libnfs.h>

namespace {

std::mutex own_mutex;
std::atomic<bool> forking = false;

bool lock_for_each_fork() {
    const auto lock = [] {
        forking = true;
        forking.notify_all();
        own_mutex.lock();
    };
    const auto unlock = [] { own_mutex.unlock(); };
    return pthread_atfork(lock, unlock, unlock) == 0;
}

/// Mounts under that mutex, while another thread is waiting for it in fork().
bool mount_during_fork(const char* server, const char* path) {
    alarm(60);
    std::unique_lock held(own_mutex);
    const std::jthread other([] {
        const pid_t child = fork();
        child == 0 ? _exit(0) : static_cast<void>(waitpid(child, nullptr, 0));
    });
    forking.wait(false);
    const bool mounted = nfs_mount(nfs_init_context(), server, path) == 0;
    held.unlock();
    return mounted;
}

/// Asks libnfs's own handle for the function, as a binding for another language does.
bool mount_by_dlsym(nfs_context* nfs, const char* server, const char* path) {
    Dl_info libnfs{};
    dladdr(reinterpret_cast<void*>(nfs_init_context), &libnfs);
    void* const mount = dlsym(dlopen(libnfs.dli_fname, RTLD_LAZY), "nfs_mount");
    return mount != nullptr &&
           reinterpret_cast<decltype(&nfs_mount)>(mount)(nfs, server, path) == 0;
}

bool take(std::string_view step, nfs_context* nfs, const char* server, const char* path) {
    if (step == "atfork") {
        return lock_for_each_fork();
    }
    if (step == "fork") {
        return mount_during_fork(server, path);
    }
    if (step == "mount") {
        return nfs_mount(nfs, server, path) == 0;
    }
    if (step == "dlsym") {
        return mount_by_dlsym(nfs, server, path);
    }
    if (step == "stat") {
        nfs_stat_64 status{};
        return nfs_stat64(nfs, "/", &status) == 0;
    }
    if (step == "write") {
        nfsfh* file = nullptr;
        return nfs_creat(nfs, "/written", 0666, &file) == 0 && nfs_close(nfs, file) == 0 &&
               nfs_unlink(nfs, "/written") == 0;
    }
    if (step == "nobody") {
        return setgid(65534) == 0 && setuid(65534) == 0;
    }
    if (step == "daemon") {
        return daemon(1, 1) == 0 && alarm(120) == 0;
    }
    if (step == "wait") {
        return std::getchar() != EOF;
    }
    return step == "kill" && raise(SIGKILL) == 0;
}

}  // namespace

int main(int argc, char** argv) {
    nfs_context* const nfs = nfs_init_context();
    for (int i = 3; i < argc; ++i) {
        if (!take(argv[i], nfs, argv[1], argv[2])) {
            std::fprintf(stderr, "%s failed: %s\n", argv[i], nfs_get_error(nfs));
            return 1;
        }
        std::printf("%s\n", argv[i]);
        std::fflush(stdout);
    }
}
