#pragma once

#include "rpc/binding/nfs/outline.hpp"
#include "rpc/options/options.hpp"

namespace xprtrdma::rpc {

/// Holds a program to the vers= and sec= that were pasted into its options.
///
/// Throws Error if this call contradicts them. Returns whether it was an NFS call other than NULL,
/// which shows both, so that no later call needs to be looked at.
bool check_call(const Expected& expected, const Scatter& call);

/// The same for what a CLIENT shows without its message. Both throw Error.
void check_version(const Expected& expected, const std::string& version);
void check_flavor(const Expected& expected, std::uint32_t flavor);

/// Holds a program to ro. Throws Error if this call would change the export, or might.
void check_read_only(const CallHeader& header, const nfs::Outline& outline);

}  // namespace xprtrdma::rpc
