#include "xprt/verbs/faults.hpp"

#include <cerrno>

#include "xprt/verbs/work_requests.hpp"

namespace xprtrdma::xprt::verbs {

void no_route(Fault& fault, int code, const char* peer) noexcept {
    if (code == EPERM || code == EACCES) {
        fault.set(EACCES,
                  "cannot open the RDMA device that leads to %s; give this user read and "
                  "write access to the files in /dev/infiniband",
                  peer);
    } else if (code == EADDRNOTAVAIL) {
        fault.set(code,
                  "cannot connect to %s: the source address is not this machine's; choose "
                  "that of an interface in rdma link",
                  peer);
    } else {
        // Not ENODEV, which says that a device in use has gone.
        fault.set(EHOSTUNREACH,
                  "no RDMA route to %s (%s); use the server's address on the RDMA "
                  "network, check that rdma link lists the interface that leads there, or use "
                  "provider=iwarp",
                  peer, describe(code));
    }
}

void not_connected(Fault& fault, int code, const char* peer, std::uint16_t port) noexcept {
    if (code == ECONNREFUSED) {
        fault.set(code,
                  "%s refused the RDMA connection; check that the server listens there (for "
                  "Linux's nfsd: echo rdma %u > /proc/fs/nfsd/portlist)",
                  peer, port);
    } else if (code == ETIMEDOUT || code == EHOSTUNREACH || code == ENETUNREACH) {
        fault.set(code,
                  "%s is unreachable over RDMA: %s; check that it is up, has an RDMA device "
                  "of the same kind, and that no firewall drops the traffic",
                  peer, describe(code));
    } else {
        fault.set(code, "cannot connect to %s over RDMA: %s; check the peer's kernel log", peer,
                  describe(code));
    }
}

int connect_error(const rdma_cm_event& event) noexcept {
    // A status is a negative errno, or one of InfiniBand's reasons for a rejection. An iWARP peer
    // that rejects is reported as a reset.
    if (event.event == RDMA_CM_EVENT_REJECTED) {
        return ECONNREFUSED;
    }
    if (event.status < 0) {
        return -event.status;
    }
    return event.event == RDMA_CM_EVENT_UNREACHABLE ? EHOSTUNREACH : ECONNABORTED;
}

void window_refused(Fault& fault, const char* device, const char* reason) noexcept {
    fault.set(EOPNOTSUPP, "%s refused to bind or invalidate a memory window: %s; use strategy=fmr",
              device, reason);
}

bool is_window_failure(const ibv_wc& failed) noexcept {
    // The first two are about the peer, whichever request they are reported on.
    return failed.status != IBV_WC_RETRY_EXC_ERR && failed.status != IBV_WC_RNR_RETRY_EXC_ERR &&
           (failed.wr_id & window_request) != 0;
}

void request_failed(Fault& fault, const ibv_wc& failed, const char* device,
                    const char* peer) noexcept {
    const char* status = ibv_wc_status_str(failed.status);
    const auto lost = [&](int code, const char* advice) {
        fault.set(code, "connection to %s on %s failed: %s; %s", peer, device, status, advice);
    };
    if (failed.status == IBV_WC_RETRY_EXC_ERR) {
        lost(ETIMEDOUT, "check that the peer is up and that the network passes RDMA traffic");
    } else if (failed.status == IBV_WC_RNR_RETRY_EXC_ERR) {
        lost(ENOBUFS, "the peer had no receive posted, so check its credit limit");
    } else if (is_window_failure(failed)) {
        window_refused(fault, device, status);
    } else if (failed.status == IBV_WC_LOC_LEN_ERR) {
        lost(EMSGSIZE, "check that both ends agree on the inline threshold");
    } else if (failed.status == IBV_WC_REM_ACCESS_ERR) {
        lost(EACCES, "the peer no longer lends that memory, so check its log");
    } else {
        lost(EIO, "check the kernel log at both ends");
    }
}

}  // namespace xprtrdma::xprt::verbs
