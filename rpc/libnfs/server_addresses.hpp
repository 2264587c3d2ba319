#pragma once

#include <set>

#include "base/address.hpp"
#include "rpc/client/client.hpp"

namespace xprtrdma::libnfs {

/// Where a context's connections go. libnfs dials only the first address of its server's name,
/// which may have no RDMA or be down, so this finds the others.
class ServerAddresses {
public:
    /// libnfs is looking up `name` on this thread, and will connect next.
    static void note_lookup(const char* name) noexcept;
    /// libnfs is about to connect to `peer`.
    void note_connect(const Address& peer);

    /// The server's name if that has several addresses, or else the one address.
    [[nodiscard]] const std::string& host() const noexcept { return host_; }
    /// They change if libnfs looks the name up again, after the server has moved.
    [[nodiscard]] std::set<std::string> all() const;
    /// Where libnfs's socket `fd` is to go in place of `peer`: the first of the server's addresses
    /// that has answered over TCP. It may wait for each in turn.
    Address for_tcp(int fd, const Address& peer, const rpc::Options& options);
    /// The same for portmap and MOUNT, if the options have a mountaddr=. Throws Error.
    [[nodiscard]] Address for_mount(const Address& peer, const rpc::Options& options) const;

private:
    /// The address that libnfs dials.
    std::string dialled_;
    std::string host_;
    std::vector<Address> addresses_;
    Address answered_;
};

/// The interface that a URL's if= has bound libnfs's socket to; empty if there is none.
std::string bound_interface(int fd);

}  // namespace xprtrdma::libnfs
