// Moves 1 MiB blocks through libnfs, and prints the rate and what it cost as one line of JSON.

#include <fcntl.h>

#include <chrono>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "bench/load/peak_memory.hpp"
#include "tests/libnfs/versions.hpp"
#include "xprtrdma/libnfs.h"

namespace {

constexpr std::size_t block = 1 << 20;
/// A longer run goes round again.
constexpr std::size_t written_blocks = 16;

constexpr const char* usage =
    "usage: libnfs_rate read|write URL BLOCKS DEPTH OPTIONS|tcp\n"
    "  write makes a file of up to 16 MiB; read goes round a file of at least 1 MiB\n";

void check(bool ok, const char* why) {
    if (!ok) {
        throw std::runtime_error(why != nullptr ? why : "libnfs gave no reason");
    }
}

std::uint64_t copied_bytes(nfs_context* nfs) {
    std::uint64_t count = 0;
    xprtrdma_transport* const transport = xprtrdma_nfs_transport(nfs);
    if (transport == nullptr ||
        xprtrdma_get_counter(transport, XPRTRDMA_ALL, "copied_bytes", &count) != 0) {
        throw std::runtime_error(std::string("cannot read copied_bytes: ") + xprtrdma_last_error());
    }
    return count;
}

struct Load {
    bool writes;
    std::size_t depth;
    std::size_t file_blocks = written_blocks;
    std::vector<char> memory = std::vector<char>(depth * block, 'x');
    std::vector<test::Transfer> transfers{depth};

    void run(nfs_context* nfs, nfsfh* file, std::size_t blocks) {
        for (std::size_t i = 0; i < blocks + depth; ++i) {
            test::Transfer& transfer = transfers[i % depth];
            while (!transfer.done) {
                check(test::turn(nfs, 1000) == 0, "the connection failed");
            }
            check(i < depth || transfer.result == block, "a transfer failed or was short");
            const std::span<char> buffer(&memory[i % depth * block], block);
            const std::uint64_t offset = i % file_blocks * block;
            if (i < blocks) {
                const int result = writes ? transfer.write(nfs, file, buffer, offset)
                                          : transfer.read(nfs, file, buffer, offset);
                check(result == 0, nfs_get_error(nfs));
                // libnfs 4 hands over a pointer to the data, which is as good as having it.
                transfer.copy_to = nullptr;
            }
        }
    }
};

void measure(Load& load, const char* address, std::size_t blocks, const std::string& options) {
    const std::unique_ptr<nfs_context, decltype(&nfs_destroy_context)> owner(nfs_init_context(),
                                                                             nfs_destroy_context);
    nfs_context* const nfs = owner.get();
    const auto call = [&](bool ok) { check(ok, nfs_get_error(nfs)); };
    const std::unique_ptr<nfs_url, decltype(&nfs_destroy_url)> url(nfs_parse_url_full(nfs, address),
                                                                   nfs_destroy_url);
    call(url != nullptr);
    check(options == "tcp" || xprtrdma_nfs_attach(nfs, options.c_str()) == 0,
          xprtrdma_last_error());
    call(nfs_mount(nfs, url->server, url->path) == 0);
    nfsfh* file = nullptr;
    call(nfs_open(nfs, url->file, load.writes ? O_WRONLY : O_RDONLY, &file) == 0 ||
         (load.writes && nfs_open2(nfs, url->file, O_WRONLY | O_CREAT, 0644, &file) == 0));
    if (nfs_stat_64 status{}; !load.writes) {
        call(nfs_fstat64(nfs, file, &status) == 0);
        load.file_blocks = status.nfs_size / block;
        check(load.file_blocks > 0, "the file is shorter than 1 MiB");
    }
    if (test::libnfs6) {
        // Where the limit on locked memory refuses this, each call pins its own block.
        xprtrdma_register(xprtrdma_nfs_transport(nfs), load.memory.data(), load.memory.size());
    }

    load.run(nfs, file, 2 * load.depth);
    // On TCP there is no transport, and so nothing that it could have copied.
    const auto copied = [&] { return options == "tcp" ? 0 : copied_bytes(nfs); };
    const std::uint64_t copied_before = copied();
    const auto start = std::chrono::steady_clock::now();
    load.run(nfs, file, blocks);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;

    const std::uint64_t peak_kib = rpcbench::peak_kib();
    check(peak_kib > 0, "cannot read the peak of memory; mount /proc");

    std::printf(
        "{\"bytes\": %zu, \"bytes_per_s\": %.0f, \"copied_bytes\": %ju, \"threads\": %td, "
        "\"peak_kib\": %ju}\n",
        blocks * block, static_cast<double>(blocks * block) / time.count(),
        std::uintmax_t{copied() - copied_before},
        std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}),
        std::uintmax_t{peak_kib});
    call(nfs_close(nfs, file) == 0);
}

}  // namespace

int main(int argc, char** argv) try {
    const std::vector<std::string> words(argv, argv + argc);
    if (argc != 6 || (words[1] != "read" && words[1] != "write") || std::atoi(argv[3]) < 1 ||
        std::atoi(argv[4]) < 1 || std::atoi(argv[4]) > 1024) {
        (void)std::fputs(usage, stderr);
        return 2;
    }
    Load load{words[1] == "write", std::stoul(words[4])};
    measure(load, argv[2], std::stoul(words[3]), words[5]);
    return 0;
} catch (const std::exception& error) {
    (void)std::fprintf(stderr, "libnfs_rate: %s\n", error.what());
    return 1;
}
