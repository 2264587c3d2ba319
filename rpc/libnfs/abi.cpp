#include "rpc/libnfs/abi.hpp"

#include <charconv>
#include <span>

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
