// usage: stock_libnfs_client SERVER EXPORT STEP...
// Takes the steps in order, and prints the name of each when it has worked.

#include <fcntl.h>
#include <sys/time.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstdio>
#include <string_view>

#include <nfsc/libnfs.h>

namespace {

bool take(std::string_view step, nfs_context* nfs, const char* server, const char* path) {
    if (step == "mount") {
        return nfs_mount(nfs, server, path) == 0;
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
