#pragma once

#include <optional>
#include <string_view>

#include "rpc/options/options.hpp"

namespace xprtrdma::rpc {

/// The items of a line from fstab or /proc/mounts that are not in our own table.
class MountOptions {
public:
    /// Divides a line at its commas, except for those in quotes, as in an SELinux context.
    static std::vector<std::string_view> items_of(std::string_view line);
    /// "proto=rdma" for "rdma", and "nconnect=16" for a larger number. Most items are returned as
    /// they are.
    std::string_view in_our_words(std::string_view item);

    /// False if mount does not know the item either. Throws Error if it asks for what cannot be.
    bool take(std::string_view item, Options& options);
    /// Applies what does not depend on the order of the items, and logs those that had no effect.
    void finish(Options& options) const;

private:
    /// Empty for remoteports=dns.
    std::optional<std::vector<std::string>> remote_ports_;
    std::vector<std::string> local_ports_;
    std::string minor_version_;
    bool mounts_by_udp_ = false;
    /// Whether noac was given, which implies sync.
    bool uncached_ = false;
    /// What nconnect asked for, if that was too many; otherwise 0.
    std::uint32_t excess_nconnect_ = 0;
    std::string unused_;
};

}  // namespace xprtrdma::rpc
