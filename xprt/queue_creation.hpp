#pragma once

#include <algorithm>
#include <cerrno>

#include "xprt/queue_pair.hpp"

namespace xprtrdma::xprt {

/// As QueuePair::create, for a process that may be short of locked memory, which an adapter's
/// queues count against. It first calls `trim()`, which frees idle buffers and returns whether
/// there were any. Then it gives up inline data, which makes every entry of a send queue large.
/// Then it halves the send queue, and last the far smaller receive queue, down to `least`. Throws
/// Error.
template <typename Trim>
QueueSizes create_queues(QueuePair& queue_pair, QueueSizes wanted, const QueueSizes& least,
                         Trim trim) {
    for (;;) {
        try {
            return queue_pair.create(wanted);
        } catch (const Error& error) {
            if (error.fault().code() != ENOMEM) {
                throw;
            }
            if (trim() || std::exchange(wanted.inline_data, 0) > 0) {
                continue;
            }
            if (wanted.send > least.send) {
                wanted.send = std::max(wanted.send / 2, least.send);
            } else if (wanted.receive > least.receive) {
                wanted.receive = std::max(wanted.receive / 2, least.receive);
            } else {
                throw;
            }
        }
    }
}

}  // namespace xprtrdma::xprt
