// kernel_many: what "libnfs_many -r" does, through a kernel mount, for bench/compare.

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <numeric>
#include <system_error>
#include <thread>
#include <vector>

namespace {

namespace fs = std::filesystem;

bool print_file(const fs::path& path, std::vector<unsigned char>& block) {
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    std::uintmax_t sum = 0;
    std::uintmax_t size = 0;
    ssize_t count = -1;
    // A short read is the end of the file, so that a small file takes only one.
    while (file >= 0 && (count = read(file, block.data(), block.size())) > 0) {
        sum = std::accumulate(block.begin(), block.begin() + count, sum);
        size += static_cast<std::uintmax_t>(count);
        if (static_cast<std::size_t>(count) < block.size()) {
            break;
        }
    }
    if (count < 0) {
        std::perror(path.c_str());
    } else {
        std::printf("%ju %ju %s\n", sum, size, path.c_str() + 2);
    }
    close(file);
    return count >= 0;
}

}  // namespace

int main(int argc, char** argv) try {
    const int thread_count = argc == 3 ? std::atoi(argv[2]) : 0;
    if (thread_count < 1 || thread_count > 1024) {
        (void)std::fputs("usage: kernel_many DIRECTORY THREADS\n", stderr);
        return 2;
    }
    fs::current_path(argv[1]);
    std::vector<fs::path> paths;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(".")) {
        if (entry.is_regular_file()) {
            paths.push_back(entry.path());
        }
    }
    std::atomic<std::size_t> taken = 0;
    std::atomic<bool> failed = false;
    std::vector<std::jthread> threads(static_cast<std::size_t>(thread_count));
    for (std::jthread& thread : threads) {
        thread = std::jthread([&] {
            std::vector<unsigned char> block(std::size_t{16} * 1024);
            for (std::size_t index = taken++; index < paths.size(); index = taken++) {
                if (!print_file(paths[index], block)) {
                    failed = true;
                }
            }
        });
    }
    threads.clear();
    return failed ? 1 : 0;
} catch (const std::exception& error) {
    (void)std::fprintf(stderr, "kernel_many: %s\n", error.what());
    return 1;
}
