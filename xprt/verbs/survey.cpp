// Lists the devices, and finds out what each can do by trying it.

#include <array>
#include <cerrno>
#include <chrono>

#include "base/memlock.hpp"
#include "xprt/verbs/queues.hpp"
#include "xprt/verbs/verbs.hpp"

namespace xprtrdma::xprt::verbs {
namespace {

constexpr auto bind_timeout = std::chrono::seconds(2);

struct Port {
    std::uint8_t number = 0;
    ibv_port_attr attributes{};
};

/// The first active port, or else the last.
Port best_port(const Device& device) {
    Port port;
    while (port.number < device.limits().phys_port_cnt &&
           port.attributes.state != IBV_PORT_ACTIVE) {
        ibv_query_port(device.context(), ++port.number, &port.attributes);
    }
    return port;
}

/// InfiniBand and RoCE only: an iWARP queue pair needs a TCP connection.
bool connect_to_itself(ibv_qp* qp, const Port& port) {
    ibv_qp_attr to{};
    to.port_num = to.ah_attr.port_num = port.number;
    to.path_mtu = port.attributes.active_mtu;
    to.dest_qp_num = qp->qp_num;
    to.ah_attr.dlid = port.attributes.lid;
    to.ah_attr.is_global = 1;
    to.ah_attr.grh.hop_limit = 1;
    const auto enter = [&](ibv_qp_state state, int fields) {
        to.qp_state = state;
        return ibv_modify_qp(qp, &to, IBV_QP_STATE | fields) == 0;
    };
    if (!enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)) {
        return false;
    }
    // The table has holes, and not every entry's address can be resolved.
    for (int index = 0; index < port.attributes.gid_tbl_len && index <= UINT8_MAX; ++index) {
        to.ah_attr.grh.sgid_index = static_cast<std::uint8_t>(index);
        if (ibv_query_gid(qp->context, port.number, index, &to.ah_attr.grh.dgid) == 0 &&
            enter(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                   IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)) {
            return enter(IBV_QPS_RTS, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                          IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
        }
    }
    return false;
}

/// Posts the one request that is staged. Throws Error unless it succeeds.
void complete(Queues& queues, Poller& poller, const char* request) {
    queues.requests().signal(0);
    const int code = queues.post().code;
    const char* reason = code != 0 ? describe(code) : "no completion";
    const auto deadline = std::chrono::steady_clock::now() + bind_timeout;
    while (code == 0 && std::chrono::steady_clock::now() < deadline) {
        if (const auto done = queues.completions().take(1); !done.empty()) {
            if (done[0].status == IBV_WC_SUCCESS) {
                return;
            }
            reason = ibv_wc_status_str(done[0].status);
            break;
        }
        poller.poll(100);
        queues.completions().rearm();
    }
    throw Error(EOPNOTSUPP, "a memory window can be allocated, but %s failed: %s", request, reason);
}

/// Throws Error unless a window can be bound and invalidated, twice.
void try_window(ProtectionDomain& domain, const Port& port, MutableBytes memory) {
    // Declared first, because neither can be freed while a window is bound.
    Poller poller;
    std::unique_ptr<Queues> queues;
    Owned<ibv_mr> region;

    if (!domain.device().claims_windows()) {
        throw Error(EOPNOTSUPP, "its driver reports no type 2 memory windows");
    }
    const Owned<ibv_mw> window(ibv_alloc_mw(domain.pd(), IBV_MW_TYPE_2));
    if (!window) {
        throw Error(errno, "cannot allocate a type 2 memory window: %s", describe(errno));
    }
    region.reset(ibv_reg_mr(domain.pd(), memory.data(), memory.size(),
                            IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND));
    if (!region) {
        throw Error(errno, "cannot register memory for windows: %s", describe(errno));
    }
    queues = std::make_unique<Queues>(domain, poller, QueueSizes{2, 1, 0});
    if (domain.device().is_iwarp() || !connect_to_itself(queues->qp(), port)) {
        throw Error(ENOTCONN,
                    "a memory window can be allocated, but binding was not tried, which "
                    "needs a connection here; strategy=auto tries it when it connects");
    }
    for (const char* bind : {"binding it", "binding it again"}) {
        const std::uint32_t key = ibv_inc_rkey(window->rkey);
        queues->requests().bind(
            {{window.get(), key}, {region.get()}, memory, mr::Access::remote_read});
        complete(*queues, poller, bind);
        queues->requests().invalidate(key);
        complete(*queues, poller, "invalidating it");
    }
}

/// Throws Error unless the device has reliable connections, which AWS's EFA, for one, lacks.
void try_queue_pair(const ProtectionDomain& domain) {
    try {
        Poller poller;
        const auto queues = std::make_unique<Queues>(domain, poller, QueueSizes{2, 1, 0});
    } catch (const Error& error) {
        if (error.fault().code() != EOPNOTSUPP) {
            throw;
        }
        throw Error(EOPNOTSUPP, "it has no reliable connections (RC), which NFS over RDMA needs");
    }
}

/// Fills in `info` as far as it gets. Throws Error at the first thing that the device cannot do.
void examine(ibv_device* listed, DeviceInfo& info) {
    ProtectionDomain domain(std::make_shared<Device>(listed), false);
    const Port port = best_port(domain.device());
    info.active = port.attributes.state == IBV_PORT_ACTIVE;
    if (!info.active) {
        info.note = "no port is active";
    }
    if (listed->transport_type == IBV_TRANSPORT_IB &&
        port.attributes.link_layer == IBV_LINK_LAYER_ETHERNET) {
        info.link = "RoCE";
    }
    try_queue_pair(domain);
    std::array<std::byte, 64> memory{};
    mr::Region region;
    if (const int code = domain.register_region(
            memory, mr::Access::local_write | mr::Access::remote_write, region)) {
        throw Error(code, "cannot register memory: %s; %s", describe(code),
                    is_memlock_error(code) ? memlock_remedy() : "check the kernel log");
    }
    domain.deregister_region(region);
    info.regions = true;
    try_window(domain, port, memory);
    info.windows = true;
}

}  // namespace

std::vector<DeviceInfo> devices() {
    std::vector<DeviceInfo> found;
    int count = 0;
    const Owned<ibv_device*> list = list_verbs_devices(&count);
    for (ibv_device* device : std::span(list.get(), list ? static_cast<std::size_t>(count) : 0)) {
        prepare_for_fork();
        DeviceInfo& info = found.emplace_back();
        info.name = ibv_get_device_name(device);
        info.link = device->transport_type == IBV_TRANSPORT_IWARP ? "iWARP"
                    : device->transport_type == IBV_TRANSPORT_IB  ? "InfiniBand"
                                                                  : "other";
        try {
            examine(device, info);
        } catch (const Error& error) {
            info.note += info.note.empty() ? "" : "; ";
            info.note += error.what();
        }
    }
    return found;
}

}  // namespace xprtrdma::xprt::verbs
