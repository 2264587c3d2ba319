#include "rpc/libnfs/abi.hpp"

#include <malloc.h>

#include <charconv>
#include <span>
#include <vector>

#include "rpc/libnfs/import_table.hpp"
#include "rpc/libnfs/loaded.hpp"

namespace xprtrdma::libnfs {

Abi abi_of(std::string_view soname) noexcept {
    constexpr std::string_view suffix = ".so.";
    const std::size_t at = soname.find(suffix);
    unsigned number = 0;
    if (at != std::string_view::npos) {
        std::from_chars(soname.data() + at + suffix.size(), soname.data() + soname.size(), number);
    }
    switch (number) {
    case 11:  // 4 and 5, built with CMake
    case 13:  // 4
    case 14:  // 5
        return Abi::async;
    case 16:  // 6
    case 17:  // 7
        return Abi::task;
    default:
        return Abi::unknown;
    }
}

Abi loaded_abi() {
    static const Abi abi = abi_of(ImportTable(Loaded::get().image()).soname());
    return abi;
}

// libnfs has no getter for the port, and the field's place differs between builds. But it is the
// one int that setting the port changes: in the context itself or, from libnfs 5 on, in the block
// that the context's second pointer leads to. In libnfs 4 that pointer is null or an allocated
// string.
std::uint16_t replace_nfs_port(nfs_context* nfs, std::uint16_t port) {
    const Loaded& libnfs = Loaded::get();
    const auto snapshot = [&] {
        std::vector<int> words;
        for (void* const block : {static_cast<void*>(nfs), reinterpret_cast<void**>(nfs)[1]}) {
            const auto* const first = static_cast<const int*>(block);
            words.insert(words.end(), first, first + malloc_usable_size(block) / sizeof(int));
        }
        return words;
    };
    const bool known = loaded_abi() != Abi::unknown && libnfs.find<void()>("nfs_parse_url_dir");
    const std::vector<int> before = known ? snapshot() : std::vector<int>();
    libnfs.set_port(nfs, "nfsport", port);
    const std::vector<int> after = known ? snapshot() : std::vector<int>();
    for (std::size_t i = 0; i < std::min(before.size(), after.size()); ++i) {
        if (after[i] == port && before[i] != port) {
            return static_cast<std::uint16_t>(before[i]);
        }
    }
    return 0;
}

Opaque* read_data_of(void* result, std::uint32_t nfs_version) noexcept {
    constexpr std::uint32_t op_read = 25;
    if (nfs_version == 3) {
        return &static_cast<Read3Result*>(result)->data;
    }
    const auto& compound = *static_cast<const CompoundResult*>(result);
    for (OperationResult& each : std::span(compound.operations, compound.count)) {
        if (each.operation == op_read) {
            return &each.read_data;
        }
    }
    return nullptr;
}

}  // namespace xprtrdma::libnfs
