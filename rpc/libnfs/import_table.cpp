#include "rpc/libnfs/import_table.hpp"

#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>

#include "base/bytes.hpp"
#include "base/fault.hpp"

namespace xprtrdma::libnfs {
namespace {

/// The two types of relocation that fill a slot: JUMP_SLOT, and with -fno-plt GLOB_DAT. Throws
/// Error on a processor whose types are not known.
std::array<std::uint64_t, 2> slot_relocations() {
#if defined(__x86_64__)
    return {R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT};
#elif defined(__aarch64__)
    return {R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT};
#elif defined(__powerpc64__) && defined(__LITTLE_ENDIAN__)
    return {R_PPC64_JMP_SLOT, R_PPC64_GLOB_DAT};
#else
    utsname system{};
    uname(&system);
    throw Error(ENOTSUP,
                "cannot attach: xprtrdma does not support libnfs on this processor (%s), only on "
                "x86-64, arm64 and ppc64le; use its libtirpc or non-blocking interface",
                system.machine);
#endif
}

}  // namespace

ImportTable::ImportTable(const dl_phdr_info& image) {
    const std::array relocations = slot_relocations();
    const std::uint64_t base = image.dlpi_addr;
    std::array<std::uint64_t, DT_NUM> dynamic{};
    for (const auto& header : std::span(image.dlpi_phdr, image.dlpi_phnum)) {
        const std::uint64_t start = base + header.p_vaddr;
        if (header.p_type == PT_GNU_RELRO) {
            // The loader rounds both ends down.
            const std::uint64_t mask = ~(static_cast<std::uint64_t>(getpagesize()) - 1);
            sealed_ = {pointer_to(start & mask), pointer_to((start + header.p_memsz) & mask)};
        } else if (header.p_type == PT_DYNAMIC) {
            for (auto* entry = reinterpret_cast<const ElfW(Dyn)*>(pointer_to(start));
                 entry->d_tag != DT_NULL; ++entry) {
                if (entry->d_tag > 0 && entry->d_tag < DT_NUM) {
                    dynamic[static_cast<std::size_t>(entry->d_tag)] = entry->d_un.d_val;
                }
            }
        }
    }
    // glibc has added the base to these addresses already, and other loaders have not.
    const auto at = [&](std::size_t tag) {
        return pointer_to(dynamic[tag] < base ? base + dynamic[tag] : dynamic[tag]);
    };
    const auto* symbols = reinterpret_cast<const Elf64_Sym*>(at(DT_SYMTAB));
    const auto* names = reinterpret_cast<const char*>(at(DT_STRTAB));
    // Without a DT_SONAME the offset is 0, where every string table has an empty string.
    soname_ = names + dynamic[DT_SONAME];
    const auto collect = [&](std::size_t table, std::size_t size) {
        for (const Elf64_Rela& entry : std::span(reinterpret_cast<const Elf64_Rela*>(at(table)),
                                                 dynamic[size] / sizeof(Elf64_Rela))) {
            if (std::ranges::count(relocations, ELF64_R_TYPE(entry.r_info)) > 0) {
                slots_.push_back({names + symbols[ELF64_R_SYM(entry.r_info)].st_name,
                                  reinterpret_cast<void**>(pointer_to(base + entry.r_offset))});
            }
        }
    };
    collect(DT_JMPREL, DT_PLTRELSZ);
    collect(DT_RELA, DT_RELASZ);
}

bool ImportTable::has(std::string_view name) const noexcept {
    return std::any_of(slots_.begin(), slots_.end(),
                       [&](const Slot& slot) { return slot.name == name; });
}

void ImportTable::redirect(std::span<const Hook> hooks) const {
    protect(PROT_READ | PROT_WRITE);
    for (const Hook& hook : hooks) {
        for (const Slot& slot : slots_) {
            if (slot.name == hook.name) {
                // Other threads may be calling through it, for contexts of their own.
                std::atomic_ref(*slot.address).store(hook.replacement);
            }
        }
    }
    protect(PROT_READ);
}

void ImportTable::protect(int protection) const {
    if (!sealed_.empty() && mprotect(sealed_.data(), sealed_.size(), protection) != 0) {
        throw Error(errno, "cannot attach: libnfs's import table cannot be changed: %s",
                    describe(errno));
    }
}

}  // namespace xprtrdma::libnfs
