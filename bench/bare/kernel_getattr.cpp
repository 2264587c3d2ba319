// kernel_getattr: GETATTRs at depth 1 through the kernel's NFS client, for bench/compare. fio has
// no engine that makes one call for each operation.

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>

#include "bench/load/workload.hpp"
#include "bench/support/text.hpp"

namespace rpcbench {
namespace {

void ask(int file, std::uint64_t count) {
    for (struct statx attributes{}; count > 0; --count) {
        // Without AT_STATX_FORCE_SYNC, the client would answer from its cache.
        if (statx(file, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_SIZE, &attributes) != 0) {
            throw Failure("statx failed: {}", std::strerror(errno));
        }
    }
}

void measure(int word_count, char** words) {
    const double count = word_count == 3 ? parse_quantity(words[2]).value_or(0) : 0;
    if (count < 1 || count > 1e9) {
        throw UsageError("usage: kernel_getattr PATH CALLS");
    }
    const int file = open(words[1], O_PATH | O_CLOEXEC);
    if (file < 0) {
        throw Failure("cannot open {}: {}", words[1], std::strerror(errno));
    }
    ask(file, 32);
    const auto start = Clock::now();
    ask(file, static_cast<std::uint64_t>(count));
    const std::chrono::duration<double> elapsed = Clock::now() - start;
    print_line(fmt::format(R"({{"ops_per_s":{}}})", count / elapsed.count()));
}

}  // namespace
}  // namespace rpcbench

int main(int count, char** words) {
    try {
        rpcbench::measure(count, words);
        return 0;
    } catch (const std::exception& failure) {
        rpcbench::print_note(failure.what());
        return 1;
    }
}
