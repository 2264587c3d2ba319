#include "bench/nfs/mount.hpp"

#include <nfs3.h>

#include "bench/nfs/client.hpp"
#include "bench/nfs/rpcbind.hpp"

namespace rpcbench::nfs {
namespace {

/// The address at which the host's rpcbind answers, with MOUNT's port. A name can have several
/// addresses, and the port can differ between IPv4 and IPv6.
Endpoint find_mount(const std::string& host) {
    Owned<CLIENT> rpcbind;
    try {
        rpcbind = connect_tcp({host, PMAPPORT}, PMAPPROG, PMAPVERS,
                              "start rpcbind and the NFS server there, or give --mount-port");
    } catch (const Failure& failure) {
        throw NoMountService("{}", failure.what());
    }
    const PortLookup found = ask_rpcbind(rpcbind.get(), MOUNT_PROGRAM, MOUNT_V3, setup_timeout);
    if (found.status != RPC_SUCCESS) {
        throw NoMountService(
            "cannot find MOUNT version 3 on {}: {}; start mountd, or give --mount-port", host,
            clnt_sperrno(found.status));
    }
    netbuf peer{};
    clnt_control(rpcbind.get(), CLGET_SVC_ADDR, &peer);
    return {xprtrdma::Address(static_cast<const sockaddr*>(peer.buf)).host(), found.port};
}

Owned<CLIENT> connect_mount(const std::string& host, std::optional<std::uint16_t> port) {
    return port ? connect_tcp({host, port}, MOUNT_PROGRAM, MOUNT_V3,
                              "start the server's mountd, or correct --mount-port")
                : connect_tcp(find_mount(host), MOUNT_PROGRAM, MOUNT_V3,
                              "start the server's mountd, or open its port in the firewall");
}

std::string explain_mount_status(mountstat3 status) {
    switch (status) {
    case MNT3ERR_PERM:
    case MNT3ERR_ACCES:
        return "access denied; export it to this host, with 'insecure' unless you are root";
    case MNT3ERR_NOENT:
    case MNT3ERR_NOTDIR:
        return "no such directory; showmount -e lists the exports";
    default:
        return fmt::format("the server answered with MOUNT status {}; see its log",
                           static_cast<int>(status));
    }
}

}  // namespace

Export mount(const Target& target, const Endpoint& service) {
    if (target.directory.size() > MNTPATHLEN) {
        throw Failure("cannot mount a path of more than {} bytes; use a shorter one", MNTPATHLEN);
    }
    const auto client = connect_mount(service.host, service.port);
    client->cl_auth = credentials_for(target).release();
    std::string directory = target.directory;
    dirpath path = directory.data();
    Decoded<mountres3, xdr_mountres3> result;
    if (const clnt_stat status =
            mountproc3_mnt_3(&path, &result, with_setup_timeout(client.get()))) {
        throw Failure("cannot mount {}: {}; check that mountd is what listens on that port",
                      target.text(), clnt_sperrno(status));
    }
    if (result.fhs_status != MNT3_OK) {
        throw Failure("cannot mount {}: {}", target.text(),
                      explain_mount_status(result.fhs_status));
    }
    // This only takes us off the server's advisory list; the handle stays good (RFC 1813 §5.2.3).
    mountproc3_umnt_3(&path, nullptr, client.get());
    const auto& [handle, flavours] = result.mountres3_u.mountinfo;
    return {{handle.fhandle3_val, handle.fhandle3_len},
            {flavours.auth_flavors_val, flavours.auth_flavors_val + flavours.auth_flavors_len}};
}

}  // namespace rpcbench::nfs
