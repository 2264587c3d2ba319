#include "rpc/libnfs/server_addresses.hpp"

#include <net/if.h>

#include <array>

#include "base/tcp.hpp"
#include "base/text.hpp"

namespace xprtrdma::libnfs {
namespace {

/// The name that libnfs has looked up since its last connect. One in the DNS has at most 253 bytes.
thread_local constinit std::array<char, 256> looked_up{};

/// `address` with the port of `peer`, in the form that a socket for `peer` can dial; or none.
Address in_place_of(const Address& peer, Address address) {
    if (address.family() == AF_INET && peer.family() == AF_INET6) {
        address = resolve("::ffff:" + address.host(), 0).front();
    }
    address.set_port(peer.port());
    return address.family() == peer.family() ? address : Address();
}

/// Does `body`, and returns whether it did so without an Error.
template <typename Body>
bool succeeds(Body body) {
    try {
        body();
        return true;
    } catch (const Error&) {
        return false;
    }
}

}  // namespace

void ServerAddresses::note_lookup(const char* name) noexcept {
    set_text(looked_up, name != nullptr ? name : "");
}

void ServerAddresses::note_connect(const Address& peer) {
    const std::string name = std::exchange(looked_up, {}).data();
    if (peer.host() == dialled_) {
        return;
    }
    host_ = dialled_ = peer.host();
    answered_ = {};
    if (succeeds([&] { addresses_ = resolve(name, 0); }) && addresses_.size() > 1 &&
        all().contains(dialled_)) {
        host_ = name;
    } else {
        addresses_ = {peer};
    }
}

std::set<std::string> ServerAddresses::all() const {
    std::set<std::string> hosts;
    for (const Address& address : addresses_) {
        hosts.insert(address.host());
    }
    return hosts;
}

Address ServerAddresses::for_tcp(int fd, const Address& peer, const rpc::Options& options) {
    // With bg, a mount waits for no connection.
    if (addresses_.size() == 1 || options.background) {
        return peer;
    }
    const std::string interface = bound_interface(fd);
    const auto bind = [&](int probe) {
        setsockopt(probe, SOL_SOCKET, SO_BINDTODEVICE, interface.c_str(),
                   static_cast<socklen_t>(interface.size()));
    };
    for (auto next = addresses_.begin(); !answered_ && next != addresses_.end(); ++next) {
        const Address address = in_place_of(peer, *next);
        if (address &&
            succeeds([&] { connect_tcp(address, options.transport.connect_timeout, "", bind); })) {
            answered_ = address;
        }
    }
    // If none answers, libnfs's own attempt says why.
    return answered_ ? in_place_of(peer, answered_) : peer;
}

Address ServerAddresses::for_mount(const Address& peer, const rpc::Options& options) const {
    const std::string& name = options.mount_address;
    for (const Address& address : resolve(name, 0)) {
        if (const Address usable = in_place_of(peer, address)) {
            if (options.asks_for_tcp() && !all().contains(address.host())) {
                throw Error(EINVAL,
                            "cannot use mountaddr=%s with proto=tcp: libnfs dials MOUNT and NFS "
                            "alike; leave it out",
                            name.c_str());
            }
            return usable;
        }
    }
    throw Error(
        EAFNOSUPPORT,
        "cannot use mountaddr=%s: libnfs has a socket for the IP version of %s; leave it out",
        name.c_str(), dialled_.c_str());
}

std::string bound_interface(int fd) {
    std::array<char, IFNAMSIZ + 1> name{};
    socklen_t size = IFNAMSIZ;
    getsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, name.data(), &size);
    return name.data();
}

}  // namespace xprtrdma::libnfs
