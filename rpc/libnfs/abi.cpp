#include "rpc/libnfs/abi.hpp"

#include <malloc.h>

#include <algorithm>
#include <charconv>
#include <span>
#include <vector>

#include "base/bytes.hpp"
#include "base/fork.hpp"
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
    case 18:  // 8
        return Abi::task;
    default:
        return Abi::unknown;
    }
}

Abi loaded_abi() {
    static const Abi abi = abi_of(ImportTable(Loaded::get().image()).soname());
    return abi;
}

namespace {

/// Where a setting is, and what it was.
struct Field {
    std::uint32_t* place = nullptr;
    std::uint32_t before = 0;
};

// libnfs has no getters for these settings, and their places differ between builds. But each is the
// one word of its block of memory that takes the new value when it is set.
template <typename Set>
Field set_and_find(std::initializer_list<void*> blocks, std::uint32_t value, Set set) {
    std::vector<Field> fields;
    for (void* const block : blocks) {
        for (std::uint32_t& word :
             std::span(static_cast<std::uint32_t*>(block), malloc_usable_size(block) / 4)) {
            fields.push_back({&word, word});
        }
    }
    set();
    const auto found = std::ranges::find_if(
        fields, [&](const Field& field) { return *field.place == value && field.before != value; });
    return found != fields.end() ? *found : Field{};
}

/// From libnfs 5 on, a context begins with pointers to its rpc_context and to its settings. In
/// libnfs 4 the second is null or an allocated string. Null if the context does not look so.
void* settings_of(nfs_context* nfs) {
    void* const* const pointers = reinterpret_cast<void**>(nfs);
    const bool usual = pointers[0] == Loaded::get().context_of(nfs) &&
                       address_of(pointers[1]) % (2 * sizeof(void*)) == 0;
    return usual ? pointers[1] : nullptr;
}

}  // namespace

std::optional<int> exchange_setting(nfs_context* nfs, const char* name, int value) {
    constexpr int probe = 0x7a7a7a7a;
    const Loaded& libnfs = Loaded::get();
    const Field field =
        set_and_find({nfs, settings_of(nfs)}, probe, [&] { libnfs.set(nfs, name, probe); });
    libnfs.set(nfs, name, value);
    return field.place != nullptr ? std::optional(static_cast<int>(field.before)) : std::nullopt;
}

std::uint32_t* next_xid_of(rpc_context* rpc) {
    const auto set = Loaded::get().find<void(rpc_context*, std::uint32_t)>("rpc_set_next_xid");
    if (set == nullptr) {
        return nullptr;
    }
    const std::uint32_t probe = random_word();
    const Field field = set_and_find({rpc}, probe, [&] { set(rpc, probe); });
    if (field.place != nullptr) {
        set(rpc, field.before);
    }
    return field.place;
}

PduQueue& outqueue_of(std::uint32_t* next_xid) noexcept {
    // It is the member after that one.
    return *reinterpret_cast<PduQueue*>(
        pointer_to(round_up(address_of(next_xid + 1), alignof(PduQueue))));
}

std::size_t longest_read() {
    // libnfs 6 brought that function, and raised its limit on a record from 1 MiB and 4 KiB.
    static const bool is_recent = Loaded::get().find<void()>("rpc_nfs4_readv_task") != nullptr;
    return is_recent ? 8 * mib - 4 * kib : mib;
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
