#include "bench/server/service.hpp"

#include <vector>

#include <nfs3.h>

#include "bench/load/pattern.hpp"
#include "bench/load/workload.hpp"
#include "bench/nfs/client.hpp"
#include "bench/nfs/nfs_status.hpp"
#include "bench/support/text.hpp"

namespace rpcbench {
namespace {

/// The one buffer that every payload passes through.
std::vector<char> payload;

/// READ3args, which is also how WRITE3args begins.
struct Extent {
    std::uint64_t stamp = 0;
    offset3 offset = 0;
    count3 count = 0;

    [[nodiscard]] std::span<char> data() const { return {payload.data(), count}; }
};

bool_t decode_read(XDR* xdr, Extent* extent) {
    u_int handle_length = 0;
    return xdr_u_int(xdr, &handle_length) && handle_length == sizeof extent->stamp &&
           xdr_uint64_t(xdr, &extent->stamp) && xdr_offset3(xdr, &extent->offset) &&
           xdr_count3(xdr, &extent->count) && extent->count <= payload.size();
}

bool_t decode_write(XDR* xdr, Extent* extent) {
    stable_how stable{};
    char* data = payload.data();
    u_int length = 0;
    return decode_read(xdr, extent) && xdr_stable_how(xdr, &stable) &&
           xdr_bytes(xdr, &data, &length, extent->count) && length == extent->count;
}

void serve_read(SVCXPRT* transport, const Extent& extent) {
    if (extent.stamp != 0) {
        Pattern(extent.stamp, extent.offset).fill(extent.data());
    }
    READ3res result{};
    result.READ3res_u.resok.count = extent.count;
    result.READ3res_u.resok.data = {extent.count, payload.data()};
    svc_sendreply(transport, as_xdrproc(xdr_READ3res), &result);
}

void serve_write(SVCXPRT* transport, const Extent& extent) {
    WRITE3res result{};
    if (extent.stamp != 0 &&
        Pattern(extent.stamp, extent.offset).mismatch(extent.data()) != extent.count) {
        result.status = static_cast<nfsstat3>(wrong_pattern_status);
    } else {
        result.WRITE3res_u.resok.count = extent.count;
        result.WRITE3res_u.resok.committed = FILE_SYNC;
    }
    svc_sendreply(transport, as_xdrproc(xdr_WRITE3res), &result);
}

void dispatch(svc_req* request, SVCXPRT* transport) {
    const bool reading = request->rq_proc == NFSPROC3_READ;
    Extent extent;
    if (request->rq_proc == NFSPROC3_NULL) {
        svc_sendreply(transport, as_xdrproc(xdr_void), nullptr);
    } else if (request->rq_proc == NFSPROC3_GETATTR) {
        GETATTR3res result{};
        result.GETATTR3res_u.resok.obj_attributes.type = NF3REG;
        svc_sendreply(transport, as_xdrproc(xdr_GETATTR3res), &result);
    } else if (!reading && request->rq_proc != NFSPROC3_WRITE) {
        svcerr_noproc(transport);
    } else if (!svc_getargs(transport, as_xdrproc(reading ? decode_read : decode_write), &extent)) {
        svcerr_decode(transport);
    } else if (reading) {
        serve_read(transport, extent);
    } else {
        serve_write(transport, extent);
    }
}

}  // namespace

void register_service(SVCXPRT* listener) {
    payload.resize(largest_size);
    if (!svc_reg(listener, NFS_PROGRAM, NFS_V3, dispatch, nullptr)) {
        throw Failure("cannot register the service with libtirpc");
    }
}

}  // namespace rpcbench
