#pragma once

// A shared object calls every function that another object could supply through a slot of its own
// global offset table. Writing a slot redirects that object's calls and nobody else's, in this
// process only. This is all that the library knows about ELF.

#include <link.h>

#include <span>
#include <string_view>
#include <vector>

namespace xprtrdma::libnfs {

class ImportTable {
public:
    struct Hook {
        template <typename Function>
        Hook(const char* symbol, Function* function)
            : name(symbol), replacement(reinterpret_cast<void*>(function)) {}

        const char* name;
        void* replacement;
    };

    /// Throws Error on a processor that is not supported.
    explicit ImportTable(const dl_phdr_info& image);

    /// Empty if the object has none.
    [[nodiscard]] std::string_view soname() const noexcept { return soname_; }
    [[nodiscard]] bool has(std::string_view name) const noexcept;

    /// Redirects, in order, those of `hooks` that have a slot. Throws Error.
    void redirect(std::span<const Hook> hooks) const;

private:
    struct Slot {
        std::string_view name;
        void** address;
    };

    void protect(int protection) const;

    std::string_view soname_;
    std::vector<Slot> slots_;
    /// The pages that the loader made read-only once it had filled them in (RELRO).
    std::span<std::byte> sealed_;
};

}  // namespace xprtrdma::libnfs
