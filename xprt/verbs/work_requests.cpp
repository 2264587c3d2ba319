#include "xprt/verbs/work_requests.hpp"

#include <cerrno>
#include <cstdlib>

namespace xprtrdma::xprt::verbs {

WorkRequests::Refusal WorkRequests::post(ibv_qp* qp) noexcept {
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
        refusal.code = sends_.submit([qp, &refusal](ibv_send_wr* first) {
            ibv_send_wr* refused = nullptr;
            const int code = ibv_post_send(qp, first, &refused);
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
    // siw's codes are negative.
    refusal.code = std::abs(refusal.code);
    return refusal;
}

}  // namespace xprtrdma::xprt::verbs
