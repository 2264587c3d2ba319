#pragma once

#include <cstdint>

/// The words of an RPC message's header (RFC 5531 §9), for the layers that do without libtirpc.
namespace xprtrdma::rpc_message {

constexpr std::uint32_t version = 2;

// msg_type
constexpr std::uint32_t call = 0;
constexpr std::uint32_t reply = 1;

// reply_stat
constexpr std::uint32_t accepted = 0;
constexpr std::uint32_t denied = 1;

// accept_stat
constexpr std::uint32_t success = 0;
constexpr std::uint32_t prog_unavail = 1;
constexpr std::uint32_t prog_mismatch = 2;
constexpr std::uint32_t proc_unavail = 3;
constexpr std::uint32_t garbage_args = 4;
constexpr std::uint32_t system_err = 5;

// reject_stat
constexpr std::uint32_t rpc_mismatch = 0;
constexpr std::uint32_t auth_error = 1;

// auth_flavor
constexpr std::uint32_t auth_none = 0;
constexpr std::uint32_t auth_sys = 1;
constexpr std::uint32_t rpcsec_gss = 6;
constexpr std::uint32_t auth_tls = 7;

// rpc_gss_proc_t (RFC 2203 §5)
constexpr std::uint32_t gss_data = 0;

}  // namespace xprtrdma::rpc_message
