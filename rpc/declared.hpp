#pragma once

// The process's bindings: those of NFS, and those that the application declares.

#include <cstdint>
#include <span>

namespace xprtrdma::rpc {

class Binding;

/// The fields and flags of xprtrdma_procedure, which explains them.
struct Procedure {
    static constexpr std::uint32_t has_argument_item = 1;
    static constexpr std::uint32_t has_result_item = 2;
    static constexpr std::uint32_t status_first = 4;

    std::uint32_t number = 0;
    std::uint32_t flags = 0;
    std::uint32_t max_results = 0;
    std::uint32_t max_result_item = 0;
    std::uint32_t argument_item = 0;
    std::uint32_t result_item = 0;
};

/// Copies the procedures, for good. Any thread may call it. Throws Error: EINVAL, or EEXIST.
void declare(std::uint32_t program, std::uint32_t version, std::span<const Procedure> procedures);

/// Null if undeclared. Takes no lock.
const Binding* find_binding(std::uint32_t program, std::uint32_t version) noexcept;

/// How many calls of declare() have succeeded; find_binding() then sees at least those.
std::uint64_t declarations() noexcept;

}  // namespace xprtrdma::rpc
