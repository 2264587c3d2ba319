#pragma once

// The NFS bindings (RFC 8267).

#include "rpc/binding/rules.hpp"

namespace xprtrdma::rpc::nfs {

constexpr std::uint32_t program = 100003;
constexpr std::uint32_t status_ok = 0;

/// NFS does not bound a symbolic link. This is four times Linux's PATH_MAX.
constexpr std::uint32_t max_link = 16 * kib;

const Binding& version3() noexcept;
/// Minor versions 0, 1 and 2.
const Binding& version4() noexcept;

}  // namespace xprtrdma::rpc::nfs
