// ibv_poll_cq. Slots come back here and nowhere else, as they do in a driver.

#include <algorithm>

#include "tests/adapters/model/verbs.hpp"

namespace adapter {
namespace {

/// Gives back the slot with this serial and all before it. Nothing if it is not in this queue.
std::optional<Request> retire(std::deque<Request>& slots, std::uint64_t serial) {
    const auto found = std::ranges::lower_bound(slots, serial, {}, &Request::serial);
    if (found == slots.end() || found->serial != serial) {
        return {};
    }
    const Request request = *found;
    slots.erase(slots.begin(), found + 1);
    return request;
}

void note_message(QueuePair& pair, ibv_wc& completion) {
    // rxe passes on the kernel's value of IBV_WC_WITH_INV, which no adapter does.
    constexpr unsigned rxe_with_invalidate = IBV_WC_IP_CSUM_OK;
    if (state().contexts.at(pair.qp->context).rxe &&
        (completion.wc_flags & rxe_with_invalidate) != 0) {
        completion.wc_flags = (completion.wc_flags & ~rxe_with_invalidate) | IBV_WC_WITH_INV;
    }
    if ((completion.wc_flags & IBV_WC_WITH_INV) != 0) {
        if (Window* window = find_window(pair.qp->context, completion.invalidated_rkey)) {
            window->owner = nullptr;
        }
    }
    // It may answer any Send so far, and so prove to the application that this was read.
    pair.unread.clear();
}

/// Makes a completion the adapter's. False if its request is no longer known.
bool translate(QueuePair& pair, ibv_wc& completion) {
    const std::uint64_t serial = completion.wr_id;
    std::optional<Request> request = retire(pair.sends, serial);
    const bool receive = !request;
    if (receive) {
        request = retire(pair.receives, serial);
    }
    if (!request) {
        return false;
    }
    completion.wr_id = request->wr_id;
    if (request->failure) {
        completion.status = *request->failure;
    }
    if (completion.status != IBV_WC_SUCCESS) {
        pair.failed = true;
        // ibv_poll_cq(3) leaves these undefined, and mlx5 does not fill them in.
        completion.opcode = receive ? IBV_WC_SEND : IBV_WC_RECV;
        completion.byte_len = UINT32_MAX;
    } else if (receive) {
        note_message(pair, completion);
    } else {
        std::erase_if(pair.unread, [&](const UnreadSend& send) { return send.serial <= serial; });
    }
    return true;
}

}  // namespace

int poll_cq(ibv_cq* cq, int room, ibv_wc* completions) {
    const Lock lock;
    auto& users = state().completion_queues.at(cq).users;
    for (const auto& [number, user] : users) {
        check_unread_sends(*user);
    }
    int count = 0;
    while (count < room) {
        ibv_wc& completion = completions[count];
        const int polled = state().contexts.at(cq->context).real.poll_cq(cq, 1, &completion);
        if (polled <= 0) {
            return count > 0 ? count : polled;
        }
        // Drivers discard the completions of a queue pair that has been destroyed.
        QueuePair** user = find(users, completion.qp_num);
        count += user != nullptr && translate(**user, completion) ? 1 : 0;
    }
    return count;
}

}  // namespace adapter
