#include "xprt/requester/call_table.hpp"

namespace xprtrdma::xprt {

void CallTable::grow() noexcept {
    grow_above_ *= 2;
    std::vector<Call*> old;
    try {
        old = std::exchange(buckets_, std::vector<Call*>(2 * buckets_.size()));
    } catch (const std::bad_alloc&) {
        // The table still works, with longer chains.
        return;
    }
    --shift_;
    for (Call* call : old) {
        while (call != nullptr) {
            link(*std::exchange(call, call->next_in_bucket));
        }
    }
}

}  // namespace xprtrdma::xprt
