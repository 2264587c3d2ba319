#include "xprt/verbs/faults.hpp"

#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "xprt/verbs/work_requests.hpp"

namespace xprtrdma::xprt::verbs {
namespace {

/// InfiniBand's and RoCE's reasons for a rejection (IBTA volume 1, §12.6.7.2), with their remedies.
/// Null if nobody listens, and for iWARP's statuses, which are negative errnos and say no more.
const char* reject_reason(int status) noexcept {
    constexpr int nobody_listens = 8;
    switch (status) {
    case 1:
    case 2:
    case 3:
        return "it has no resources for another connection; check its log";
    case 4:
        return "it timed out while connecting; check the network and its load";
    case stale_connection_reject:
        return "it remembers an earlier connection from this host as still open; try again";
    case 12:
    case 13:
        return "it does not know the address that was dialled; check rdma link and the GIDs there";
    case 26:
        return "it cannot use the path's MTU; give both ends and the switches the same";
    case 27:
        return "it allows too few RDMA Reads in flight; check ibv_devinfo -v there";
    case 28:
        return "its server program turned this client away; check that program's log, and its "
               "limit on connections";
    default:
        return status <= 0 || status == nobody_listens ? nullptr : "check its kernel log";
    }
}

}  // namespace

bool is_shortage(int code) noexcept {
    return code == ENOMEM || code == EMFILE || code == ENFILE;
}

Error shortage(int code, const char* what) noexcept {
    return {code, "cannot %s: %s; check %s", what, describe(code),
            code == ENOMEM ? "ulimit -v and the free memory" : "ulimit -n"};
}

const char* no_device_remedy() {
    std::error_code none;
    if (std::filesystem::directory_iterator("/sys/class/infiniband", none) ==
        std::filesystem::directory_iterator()) {
        return "use provider=iwarp if the server speaks iWARP, or have root on the host add a "
               "software device: rdma link add rxe0 type rxe netdev INTERFACE";
    }
    if (access("/dev/infiniband", F_OK) != 0) {
        return "the host has one, but /dev/infiniband is missing: start the container with "
               "--device /dev/infiniband or, outside a container, have root run modprobe rdma_ucm";
    }
    return "the kernel has one, so install its driver for rdma-core (ibverbs-providers), and check "
           "that its uverbs file is in /dev/infiniband";
}

void no_route(Fault& fault, int code, const char* peer) noexcept {
    if (is_shortage(code)) {
        fault = shortage(code, "open the RDMA device").fault();
    } else if (code == EPERM || code == EACCES) {
        fault.set(EACCES,
                  "cannot open the RDMA device that leads to %s; give this user read and "
                  "write access to the files in /dev/infiniband; if it has that and a device has "
                  "been removed, restart the program",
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
                  "provider=iwarp if the server speaks iWARP",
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

void connection_rejected(Fault& fault, int status, const char* peer, std::uint16_t port) noexcept {
    if (const char* const reason = reject_reason(status)) {
        fault.set(ECONNREFUSED, "%s refused the RDMA connection (reason %d): %s", peer, status,
                  reason);
    } else {
        not_connected(fault, ECONNREFUSED, peer, port);
    }
}

int connect_error(const rdma_cm_event& event) noexcept {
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

bool is_failure_of(const ibv_async_event& event, const ibv_qp* qp) noexcept {
    switch (event.event_type) {
    case IBV_EVENT_CQ_ERR:
        return event.element.cq == qp->send_cq;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
        return event.element.qp == qp;
    default:
        return false;
    }
}

void queue_failed(Fault& fault, ibv_event_type event, const char* device,
                  const char* peer) noexcept {
    const auto lost = [&](int code, const char* why) {
        fault.set(code, "connection to %s on %s failed: %s", peer, device, why);
    };
    if (event == IBV_EVENT_QP_ACCESS_ERR) {
        lost(EACCES, "access violation: the peer used memory that it was not lent; check its log");
    } else if (event == IBV_EVENT_QP_REQ_ERR) {
        // This is how cxgb4 reports an RDMA Write to memory that was not lent.
        lost(EPROTO, "access violation or invalid request by the peer; check its log");
    } else if (event == IBV_EVENT_CQ_ERR) {
        lost(EIO, "its completion queue overflowed or broke; check the kernel log");
    } else {
        lost(ECONNRESET, "the device ended it; check the link, and the kernel log at both ends");
    }
}

}  // namespace xprtrdma::xprt::verbs
