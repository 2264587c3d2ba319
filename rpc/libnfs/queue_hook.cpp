// Mends a fault in the queues of libnfs 4 and 5.
//
// When the last call of a queue times out before another, libnfs frees it and keeps it as the
// queue's tail. The next call is then linked to freed memory, and lost. A reconnect reorders the
// calls, so with one timeout for all it takes a reconnect just before a timeout. That is rare over
// TCP, but here one call's timeout can cause the reconnect.

#include "rpc/libnfs/abi.hpp"
#include "rpc/libnfs/hooks.hpp"

namespace xprtrdma::libnfs {
namespace {

void (*real_enqueue)(PduQueue* queue, QueuedPdu* pdu);

/// This walks the queue for each call. libnfs walks it too, in each rpc_service, to find timeouts.
void on_enqueue(PduQueue* queue, QueuedPdu* pdu) {
    for (QueuedPdu* each = queue->head; each != nullptr; each = each->next) {
        queue->tail = each;
    }
    real_enqueue(queue, pdu);
}

}  // namespace

void hook_queues(const ImportTable& table, const Loaded& libnfs) {
    real_enqueue = libnfs.find<void(PduQueue*, QueuedPdu*)>("rpc_enqueue");
    if (loaded_abi() == Abi::async && real_enqueue != nullptr) {
        const ImportTable::Hook hooks[] = {{"rpc_enqueue", on_enqueue}};
        table.redirect(hooks);
    }
}

}  // namespace xprtrdma::libnfs
