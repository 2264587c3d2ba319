#include "rpc/binding/declared.hpp"

#include <atomic>
#include <cerrno>
#include <vector>

#include "base/fault.hpp"
#include "base/fork.hpp"
#include "rpc/binding/nfs/nfs.hpp"

namespace xprtrdma::rpc {
namespace {

class Declared final : public Binding {
public:
    /// `procedures` are in order of number.
    explicit Declared(std::vector<Procedure> procedures) : procedures_(std::move(procedures)) {}

    [[nodiscard]] bool lists(std::uint32_t procedure) const noexcept override {
        return procedure <= procedures_.back().number && find(procedure).number == procedure;
    }

    void describe(Cursor& arguments, CallShape& shape) const noexcept override {
        const Procedure& procedure = find(shape.procedure);
        if ((procedure.flags & XPRTRDMA_ARGUMENT_ITEM) != 0) {
            arguments.skip(procedure.argument_item);
            shape.item = arguments.item();
        }
        shape.max_result = procedure.max_result_item;
        shape.max_reply = reply_bound(procedure.max_results);
    }

    bool seek_result(std::uint32_t number, Cursor& results) const noexcept override {
        const Procedure& procedure = find(number);
        if ((procedure.flags & XPRTRDMA_RESULT_ITEM) == 0 ||
            ((procedure.flags & XPRTRDMA_STATUS_FIRST) != 0 && Cursor(results).word() != 0)) {
            return false;
        }
        results.skip(procedure.result_item);
        return true;
    }

private:
    [[nodiscard]] const Procedure& find(std::uint32_t number) const noexcept {
        return *std::partition_point(procedures_.begin(), procedures_.end(),
                                     [=](const Procedure& each) { return each.number < number; });
    }

    std::vector<Procedure> procedures_;
};

/// Never freed: other threads may still be making calls while the process exits.
struct Declaration {
    std::uint32_t program;
    std::uint32_t version;
    Declared binding;
    std::uint64_t count;
    const Declaration* previous;
};

std::atomic<const Declaration*> latest{nullptr};

/// Null if nothing is wrong.
const char* flaw_of(const Procedure& procedure) {
    constexpr std::uint32_t known =
        XPRTRDMA_ARGUMENT_ITEM | XPRTRDMA_RESULT_ITEM | XPRTRDMA_STATUS_FIRST;
    if ((procedure.flags & ~known) != 0) {
        return "it has an unknown flag";
    }
    if (procedure.argument_item % 4 != 0 || procedure.result_item % 4 != 0) {
        return "argument_item and result_item must be multiples of 4";
    }
    if ((procedure.flags & XPRTRDMA_RESULT_ITEM) == 0) {
        return procedure.max_result_item == 0 ? nullptr
                                              : "max_result_item needs XPRTRDMA_RESULT_ITEM";
    }
    if (procedure.max_result_item == 0) {
        return "XPRTRDMA_RESULT_ITEM needs a max_result_item above 0";
    }
    if (std::uint64_t{procedure.result_item} + 4 > procedure.max_results) {
        return "max_results must include the length word at result_item";
    }
    if ((procedure.flags & XPRTRDMA_STATUS_FIRST) != 0 && procedure.result_item == 0) {
        return "with XPRTRDMA_STATUS_FIRST, result_item must be at least 4";
    }
    return nullptr;
}

}  // namespace

void declare(std::uint32_t program, std::uint32_t version, std::span<const Procedure> procedures) {
    if (procedures.empty()) {
        throw Error(EINVAL, "cannot declare program %u version %u: list at least one procedure",
                    program, version);
    }
    std::vector<Procedure> sorted(procedures.begin(), procedures.end());
    std::sort(sorted.begin(), sorted.end(),
              [](const Procedure& a, const Procedure& b) { return a.number < b.number; });
    for (std::size_t i = 0; i < sorted.size(); ++i) {
        const bool twice = i > 0 && sorted[i - 1].number == sorted[i].number;
        if (const char* flaw = twice ? "it is listed twice" : flaw_of(sorted[i])) {
            throw Error(EINVAL, "cannot declare procedure %u of program %u version %u: %s",
                        sorted[i].number, program, version, flaw);
        }
    }
    const ForkLock lock;
    if (find_binding(program, version) != nullptr) {
        throw Error(EEXIST, "cannot declare program %u version %u: it is declared already", program,
                    version);
    }
    latest = new Declaration{program, version, Declared(std::move(sorted)), declarations() + 1,
                             latest.load()};
}

const Binding* find_binding(std::uint32_t program, std::uint32_t version) noexcept {
    if (program == nfs::program && (version == 3 || version == 4)) {
        return version == 3 ? &nfs::version3() : &nfs::version4();
    }
    for (const Declaration* each = latest; each != nullptr; each = each->previous) {
        if (each->program == program && each->version == version) {
            return &each->binding;
        }
    }
    return nullptr;
}

std::uint64_t declarations() noexcept {
    const Declaration* last = latest;
    return last == nullptr ? 0 : last->count;
}

}  // namespace xprtrdma::rpc
