#include "xprt/verbs/work_requests.hpp"

#include <cerrno>
#include <cstdlib>

#include "base/inlining.hpp"

namespace xprtrdma::xprt::verbs {
namespace {

/// The driver has posted the requests before `*refused`, which is a Send with Invalidate. Posts the
/// rest with plain Sends, which RFC 8797 §4.1 always allows. Returns as ibv_post_send does.
XPRTRDMA_SLOW_PATH int post_without_invalidation(ibv_qp* qp, ibv_send_wr** refused,
                                                 Device& device) noexcept {
    for (ibv_send_wr* request = *refused; request != nullptr; request = request->next) {
        if (request->opcode == IBV_WR_SEND_WITH_INV) {
            request->opcode = IBV_WR_SEND;
        }
    }
    const int code = ibv_post_send(qp, *refused, refused);
    // If this fails too, the queue pair was at fault and not the opcode.
    if (code == 0) {
        device.note_no_send_with_invalidate();
    }
    return code;
}

}  // namespace

WorkRequests::Refusal WorkRequests::post(ibv_qp* qp, Device& device) noexcept {
    Refusal refusal;
    if (receives_.overflowed() || sends_.overflowed()) {
        refusal.code = ENOBUFS;
    } else if (!receives_.empty()) {
        refusal.code = receives_.submit([qp](ibv_recv_wr* first) {
            ibv_recv_wr* refused = nullptr;
            return ibv_post_recv(qp, first, &refused);
        });
    }
    if (refusal.code == 0 && !sends_.empty()) {
        refusal.code = sends_.submit([&](ibv_send_wr* first) {
            ibv_send_wr* refused = nullptr;
            int code = ibv_post_send(qp, first, &refused);
            if (code != 0 && refused != nullptr && refused->opcode == IBV_WR_SEND_WITH_INV) {
                code = post_without_invalidation(qp, &refused, device);
            }
            if (code != 0) {
                // ENOMEM is a full queue, whichever request met it.
                refusal.window = refused != nullptr && (refused->wr_id & window_request) != 0 &&
                                 std::abs(code) != ENOMEM;
                return code;
            }
            // Drivers take mw->rkey for the current key at the next bind, but never update it.
            for (const ibv_send_wr* request = first; request != nullptr; request = request->next) {
                if (request->opcode == IBV_WR_BIND_MW) {
                    request->bind_mw.mw->rkey = request->bind_mw.rkey;
                }
            }
            return 0;
        });
    }
    // The codes of siw and erdma are negative.
    refusal.code = std::abs(refusal.code);
    return refusal;
}

}  // namespace xprtrdma::xprt::verbs
