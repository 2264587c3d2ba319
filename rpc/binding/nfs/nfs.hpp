#pragma once

// The NFS bindings (RFC 8267).

#include "rpc/binding/rules.hpp"

namespace xprtrdma::rpc::nfs {

constexpr std::uint32_t program = 100003;
constexpr std::uint32_t status_ok = 0;

/// The procedures of NFSv3 that are told apart here, and the size of its fattr3.
enum : std::uint32_t {
    proc_readlink = 5,
    proc_read = 6,
    proc_write = 7,
    proc_symlink = 10,
    proc_readdir = 16,
    proc_readdirplus = 17,
    proc_fsinfo = 19,
    proc_commit = 21,
};
constexpr std::uint16_t attributes3_size = 84;

/// NFSv4's one procedure besides NULL.
constexpr std::uint32_t proc_compound = 1;
constexpr std::uint32_t last_minor_version = 2;

/// NFS does not bound a symbolic link. This is four times Linux's PATH_MAX.
constexpr std::uint32_t max_link = 16 * kib;

const Binding& version3() noexcept;
/// Minor versions 0, 1 and 2.
const Binding& version4() noexcept;

}  // namespace xprtrdma::rpc::nfs
