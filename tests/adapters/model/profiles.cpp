// The adapters. control.h explains the fields; one that is left out is false, 0 or "works".
// providers/ is rdma-core's folder, and hw/ and core/ are in Linux's drivers/infiniband.

#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "tests/adapters/model/state.hpp"

namespace adapter {
namespace {

constexpr unsigned type_2b = IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B;

// No profile has dmabuf_bind_access, because core/uverbs_std_types_mr.c refuses that flag for every
// driver.
constexpr adapter_profile profiles[] = {
    // NVIDIA ConnectX-4 and later: providers/mlx5/verbs.c and qp.c.
    {
        .name = "mlx5",
        .vendor_id = 0x02c9,
        .window_flags = type_2b,
        .allocates_windows = true,
        .local_invalidate = true,
        .max_inline = 828,
        .port_events = true,
        .bad_write_event = IBV_EVENT_QP_ACCESS_ERR,
        .bad_access_event = IBV_EVENT_QP_ACCESS_ERR,
        .mlx5_queues = true,
        .dmabuf = true,
    },
    // Intel E810, as RoCE over rxe or as iWARP over siw: providers/irdma/uverbs.c and user.h. The
    // driver allocates and binds windows that the adapter does not advertise.
    {
        .name = "irdma",
        .vendor_id = 0x8086,
        .window_flags = IBV_DEVICE_MEM_WINDOW,
        .allocates_windows = true,
        .local_invalidate = true,
        .max_inline = 101,
        .port_events = true,
        .bad_write_event = IBV_EVENT_QP_ACCESS_ERR,
        .bad_access_event = IBV_EVENT_QP_ACCESS_ERR,
        .dmabuf = true,
    },
    // Broadcom NetXtreme-E from rdma-core 47 on: providers/bnxt_re/verbs.c and main.h. Before that,
    // it refused a Send with Invalidate as mana does. hw/bnxt_re/ib_verbs.c advertises windows that
    // the driver cannot allocate.
    {
        .name = "bnxt_re",
        .vendor_id = 0x14e4,
        .window_flags = type_2b,
        .bind = ADAPTER_BIND_REFUSED,
        .send_with_invalidate = ADAPTER_SEND_WITH_INVALIDATE_GARBLED,
        .max_inline = 96,
        .leaves_errno = true,
        .port_events = true,
        .bad_write_event = IBV_EVENT_QP_ACCESS_ERR,
        .bad_access_event = IBV_EVENT_QP_ACCESS_ERR,
        .dmabuf = true,
    },
    // Chelsio T5 and T6, which are iWARP: providers/cxgb4/qp.c and t4.h, and hw/cxgb4/ev.c.
    // siw, which lies under it, lowers the inline limit to its own 80 bytes.
    {
        .name = "cxgb4",
        .vendor_id = 0x1425,
        .window_flags = IBV_DEVICE_MEM_WINDOW,
        .bind = ADAPTER_BIND_REFUSED,
        .max_inline = 280,
        .refuses_after_error = true,
        .negative_errors = true,
        .closes_gracefully = true,
        .bad_write_event = IBV_EVENT_QP_REQ_ERR,
        .bad_access_event = IBV_EVENT_QP_ACCESS_ERR,
    },
    // Microsoft Azure Network Adapter: providers/mana/wr.c, qp.c and mana.c. It grants any
    // max_inline_data, and allocates windows but has no request that binds one.
    {
        .name = "mana",
        .vendor_id = 0x1414,
        .allocates_windows = true,
        .bind = ADAPTER_BIND_REFUSED,
        .send_with_invalidate = ADAPTER_SEND_WITH_INVALIDATE_REFUSED,
        .max_reads = 128,
        .max_inline = UINT32_MAX,
        .ignores_inline = true,
        .refuses_after_error = true,
        .bad_write_event = IBV_EVENT_QP_FATAL,
        .bad_access_event = IBV_EVENT_QP_FATAL,
        .dmabuf = true,
    },
};

}  // namespace

const adapter_profile& find_profile(const char* name) {
    const char* wanted = name != nullptr ? name : std::getenv("XPRTRDMA_TEST_ADAPTER");
    std::string names;
    for (const adapter_profile& profile : profiles) {
        if (wanted != nullptr && std::string_view(wanted) == profile.name) {
            return profile;
        }
        names.append(" ").append(profile.name);
    }
    std::fprintf(stderr,
                 "adapter model: no profile \"%s\"; set XPRTRDMA_TEST_ADAPTER to one of%s\n",
                 wanted != nullptr ? wanted : "", names.c_str());
    _exit(2);
}

}  // namespace adapter
