// Mends a fault in the queues of libnfs 4 and 5.
//
// When the last call of a queue times out before another, libnfs frees it and keeps it as the
// queue's tail. The next call is then linked to freed memory, and lost. A reconnect reorders the
// calls, so with one timeout for all it takes a reconnect just before a timeout. That is rare over
// TCP, but here one call's timeout can cause the reconnect.

#include <algorithm>
#include <atomic>
#include <cstdarg>
#include <cstdio>

#include "rpc/libnfs/abi.hpp"
#include "rpc/libnfs/hooks.hpp"
#include "rpc/libnfs/original.hpp"

namespace xprtrdma::libnfs {
namespace {

Original<void(PduQueue* queue, QueuedPdu* pdu)> real_enqueue;
Original<void(rpc_context* rpc, const char* format, ...)> real_set_error;

/// How many calls have timed out in the whole process. Only that can leave a tail wrong.
std::atomic<std::uint64_t> timeouts = 0;
/// The long queue that this thread last repaired, and the value of `timeouts` at that time.
thread_local constinit std::pair<const PduQueue*, std::uint64_t> walked{};

/// libnfs sets this error after it has taken a call off its queue, and before any other can join.
[[gnu::format(printf, 2, 3)]] void on_set_error(rpc_context* rpc, const char* format, ...) {
    if (std::string_view(format) == "command timed out") {
        ++timeouts;
    }
    std::array<char, 1024> text{};
    std::va_list arguments;
    va_start(arguments, format);
    (void)std::vsnprintf(text.data(), text.size(), format, arguments);
    va_end(arguments);
    real_set_error(rpc, "%s", text.data());
}

void on_enqueue(PduQueue* queue, QueuedPdu* pdu) {
    constexpr std::size_t short_queue = 16;
    const std::uint64_t count = timeouts.load(std::memory_order_relaxed);
    if (count > 0 && (walked.first != queue || walked.second != count)) {
        std::size_t length = 0;
        for (QueuedPdu* each = queue->head; each != nullptr; each = each->next, ++length) {
            queue->tail = each;
        }
        if (length > short_queue) {
            walked = {queue, count};
        }
    }
    real_enqueue(queue, pdu);
}

}  // namespace

void hook_queues(const ImportTable& table, const Loaded& libnfs) {
    real_enqueue = libnfs.find<void(PduQueue*, QueuedPdu*)>("rpc_enqueue");
    real_set_error = libnfs.find<void(rpc_context*, const char*, ...)>("rpc_set_error");
    if (loaded_abi() == Abi::async && real_enqueue != nullptr && real_set_error != nullptr) {
        const ImportTable::Hook hooks[] = {{"rpc_set_error", on_set_error},
                                           {"rpc_enqueue", on_enqueue}};
        table.redirect(hooks);
    }
}

void restore_queue_order(PduQueue& queue, std::uint32_t next_xid) {
    // With a service thread, others may be adding calls now.
    if (Loaded::get().find<void()>("nfs_mt_service_thread_start") != nullptr) {
        return;
    }
    std::vector<QueuedPdu*> pdus;
    for (QueuedPdu* each = queue.head; each != nullptr; each = each->next) {
        pdus.push_back(each);
    }
    std::ranges::sort(pdus, std::greater(), [&](QueuedPdu* pdu) { return next_xid - pdu->xid; });
    QueuedPdu** link = &queue.head;
    for (QueuedPdu* const pdu : pdus) {
        *link = queue.tail = pdu;
        link = &pdu->next;
    }
    *link = nullptr;
}

}  // namespace xprtrdma::libnfs
