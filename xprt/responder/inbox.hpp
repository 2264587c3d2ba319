#pragma once

#include <algorithm>
#include <tuple>

#include "mr/pools/domain.hpp"
#include "xprt/receive_ring.hpp"

namespace xprtrdma::xprt::responder {

/// One connection's receives, and the credits that they stand behind (RFC 8166 §3.3.1).
///
/// Posted receives and messages in hand together cover the highest grant so far, and exceed it by
/// at most a batch. A requester that overruns its grant therefore runs out of receives, which ends
/// its connection.
class Inbox : Immovable {
public:
    Inbox(QueuePair& queue_pair, const QueueSizes& sizes, mr::Domain& domain,
          std::size_t block_size, std::uint32_t slots, Counters& counters) noexcept
        : pool_(domain, block_size),
          ring_(queue_pair, sizes, pool_, counters),
          ceiling_(std::min(slots, sizes.receive)) {}

    /// Covers the one credit that a connection starts with.
    mr::Failure prepare() noexcept { return cover(granted_); }

    void arrived(const Completion& completion) noexcept {
        unread_.push_back(ring_.filled(completion));
        ++in_hand_;
    }

    [[nodiscard]] bool empty() const noexcept { return unread_.empty(); }
    [[nodiscard]] Bytes peek() const noexcept { return unread_.front().message(); }
    /// The message stays in hand until its block is given back.
    mr::Block& take() noexcept { return unread_.pop_front(); }
    void give_back(mr::Block& block) noexcept {
        ring_.give_back(block);
        --in_hand_;
        // This cannot fail, since every block that backed the grant still exists.
        std::ignore = cover(granted_);
    }

    /// The credits for a reply. Their receives are posted by the flush that posts that reply.
    std::uint32_t grant(std::uint32_t asked, const mr::Quota& quota) noexcept {
        const std::uint32_t wanted = std::clamp(asked, 1U, ceiling_);
        if (wanted > granted_) {
            // Receives stay pinned for as long as the connection lasts, so they leave half of the
            // quota to payloads and to new clients.
            const bool refused = quota.used() <= quota.limit() / 2 && cover(wanted);
            granted_ = std::min(wanted, static_cast<std::uint32_t>(ring_.posted()) + in_hand_);
            ceiling_ = refused ? granted_ : ceiling_;
        }
        return std::min(wanted, granted_);
    }

    bool take_staged() noexcept { return ring_.take_staged(); }

private:
    mr::Failure cover(std::uint32_t credits) noexcept {
        return credits <= in_hand_ ? mr::Failure() : ring_.ensure(credits - in_hand_);
    }

    mr::HeaderPool pool_;
    ReceiveRing ring_;
    List<mr::Block> unread_;
    std::uint32_t ceiling_;
    std::uint32_t granted_ = 1;
    std::uint32_t in_hand_ = 0;
};

}  // namespace xprtrdma::xprt::responder
