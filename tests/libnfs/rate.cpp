// Makes calls through libnfs, and prints the rate and what it cost as one line of JSON.

#include <fcntl.h>

#include <chrono>
#include <cstdio>
#include <filesystem>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "bench/load/peak_memory.hpp"
#include "tests/libnfs/versions.hpp"
#include "xprtrdma/libnfs.h"

namespace {

constexpr std::size_t mib = 1 << 20;

constexpr const char* usage =
    "usage: libnfs_rate read|write|getattr URL CALLS DEPTH OPTIONS|tcp [BYTES]\n"
    "  write makes a file of up to 16 MiB; read goes round a file of at least 1 MiB.\n"
    "  With BYTES, it does what rpcbench --stable does: calls of that size on a file of its own\n"
    "  making, with two blocks for each call in flight.\n";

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

double cpu_seconds() {
    timespec used{};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9;
}

enum class Op : std::uint8_t { read, write, getattr };

struct Load {
    Op op;
    std::size_t depth;
    bool like_rpcbench;
    std::size_t block;
    /// A longer run goes round again.
    std::size_t file_blocks = like_rpcbench ? 2 * depth : 16;
    std::vector<char> memory = std::vector<char>(depth * block, 'x');
    std::vector<test::Transfer> transfers{depth};

    void run(Op what, nfs_context* nfs, nfsfh* file, std::size_t calls) {
        const int expected = what == Op::getattr ? 0 : static_cast<int>(block);
        for (std::size_t i = 0; i < calls + depth; ++i) {
            test::Transfer& transfer = transfers[i % depth];
            while (!transfer.done) {
                check(test::turn(nfs, 1000) == 0, "the connection failed");
            }
            check(i < depth || transfer.result == expected, "a call failed or was short");
            if (i < calls && start(what, nfs, file, i) != 0) {
                check(false, nfs_get_error(nfs));
            }
        }
    }

    int start(Op what, nfs_context* nfs, nfsfh* file, std::size_t number) {
        test::Transfer& transfer = transfers[number % depth];
        const std::span<char> buffer(&memory[number % depth * block], block);
        const std::uint64_t offset = number % file_blocks * block;
        if (what == Op::getattr) {
            transfer = {false};
            return nfs_fstat64_async(nfs, file, test::Transfer::finish, &transfer);
        }
        const int result = what == Op::write ? transfer.write(nfs, file, buffer, offset)
                                             : transfer.read(nfs, file, buffer, offset);
        if (!like_rpcbench) {
            // libnfs 4 hands over a pointer to the data, which is as good as having it.
            transfer.copy_to = nullptr;
        }
        return result;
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
    const bool writes = load.op == Op::write || load.like_rpcbench;
    const int flags = load.like_rpcbench ? O_RDWR | O_SYNC : writes ? O_WRONLY : O_RDONLY;
    call(nfs_open(nfs, url->file, flags, &file) == 0 ||
         (writes && nfs_open2(nfs, url->file, flags | O_CREAT, 0644, &file) == 0));
    if (load.like_rpcbench) {
        load.run(Op::write, nfs, file, load.file_blocks);
    } else if (nfs_stat_64 status{}; load.op == Op::read) {
        call(nfs_fstat64(nfs, file, &status) == 0);
        load.file_blocks = status.nfs_size / load.block;
        check(load.file_blocks > 0, "the file is shorter than 1 MiB");
    }
    if (test::libnfs6 && options != "tcp") {
        // Where the limit on locked memory refuses this, each call pins its own block.
        xprtrdma_register(xprtrdma_nfs_transport(nfs), load.memory.data(), load.memory.size());
    }

    load.run(load.op, nfs, file, std::max<std::size_t>(2 * load.depth, load.block < mib ? 32 : 0));
    // On TCP there is no transport, and so nothing that it could have copied.
    const auto copied = [&] { return options == "tcp" ? 0 : copied_bytes(nfs); };
    const std::uint64_t copied_before = copied();
    const double cpu_before = cpu_seconds();
    const auto start = std::chrono::steady_clock::now();
    load.run(load.op, nfs, file, blocks);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    const double cpu = cpu_seconds() - cpu_before;

    const std::uint64_t peak_kib = rpcbench::peak_kib();
    check(peak_kib > 0, "cannot read the peak of memory; mount /proc");

    std::printf(
        "{\"bytes\": %zu, \"bytes_per_s\": %.0f, \"copied_bytes\": %ju, \"threads\": %td, "
        "\"peak_kib\": %ju, \"ops\": %zu, \"ops_per_s\": %.2f, \"cpu_seconds\": %.6f}\n",
        blocks * load.block, static_cast<double>(blocks * load.block) / time.count(),
        std::uintmax_t{copied() - copied_before},
        std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}),
        std::uintmax_t{peak_kib}, blocks, static_cast<double>(blocks) / time.count(), cpu);
    call(nfs_close(nfs, file) == 0);
}

}  // namespace

int main(int argc, char** argv) try {
    const std::vector<std::string> words(argv, argv + argc);
    const std::map<std::string, Op> ops{
        {"read", Op::read}, {"write", Op::write}, {"getattr", Op::getattr}};
    if (argc < 6 || argc > 7 || !ops.contains(words[1]) || std::atoi(argv[3]) < 1 ||
        std::atoi(argv[4]) < 1 || std::atoi(argv[4]) > 1024 ||
        (argc == 7 && std::atoi(argv[6]) < 1)) {
        (void)std::fputs(usage, stderr);
        return 2;
    }
    Load load{ops.at(words[1]), std::stoul(words[4]), argc == 7,
              argc == 7 ? std::stoul(words[6]) : mib};
    measure(load, argv[2], std::stoul(words[3]), words[5]);
    return 0;
} catch (const std::exception& error) {
    (void)std::fprintf(stderr, "libnfs_rate: %s\n", error.what());
    return 1;
}
