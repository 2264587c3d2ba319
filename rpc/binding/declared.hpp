#pragma once

// The process's bindings: those of NFS, and those that the application declares.

#include <xprtrdma/xprtrdma.h>

#include <cstdint>
#include <span>

namespace xprtrdma::rpc {

class Binding;

using Procedure = xprtrdma_procedure;

/// Copies the procedures, for good. Any thread may call it. Throws Error: EINVAL, or EEXIST.
void declare(std::uint32_t program, std::uint32_t version, std::span<const Procedure> procedures);

/// Null if undeclared. Takes no lock.
const Binding* find_binding(std::uint32_t program, std::uint32_t version) noexcept;

/// How many calls of declare() have succeeded; find_binding() then sees at least those.
std::uint64_t declarations() noexcept;

}  // namespace xprtrdma::rpc
