#include "xprt/responder/buffer_share.hpp"

#include <algorithm>

namespace xprtrdma::xprt::responder {
namespace {

/// A connection with a call under way starts another only within this many bytes, which keep a
/// link busy, and within this part of maxpinned.
constexpr std::size_t max_share = 8 * mib;
constexpr std::size_t shares = 8;
/// The pool has no smaller buffer.
constexpr std::size_t least_reply_size = 8 * kib;

}  // namespace

void Reservoir::trim() noexcept {
    for (Stock* stock : stocks_) {
        stock->spare_.reset();
        stock->domain_.buffers().trim();
    }
}

Stock::Stock(Reservoir& reservoir, mr::Domain& domain, Counters& counters)
    : reservoir_(reservoir), domain_(domain), counters_(counters) {
    reservoir.stocks_.push_back(this);
}

Stock::~Stock() {
    set_queued(false);
    reservoir_.leased_ -= leased_;
    reservoir_.news_ = true;
    std::erase(reservoir_.stocks_, this);
}

Stock::Outcome Stock::take(std::size_t call_size, std::size_t reply_size,
                           Buffers& buffers) noexcept {
    if (call_size + reply_size == 0) {
        return Outcome::taken;
    }
    const std::size_t share = std::min(max_share, reservoir_.budget_.limit / shares);
    if (leased_ > 0 && leased_ + call_size + reply_size > share) {
        return Outcome::later;
    }
    if (reservoir_.exhausted() && &reservoir_.queue_.front() != this) [[unlikely]] {
        set_queued(true);
        return Outcome::later;
    }
    bool taken = take_both(call_size, reply_size, buffers);
    while (!taken) {
        reservoir_.trim();
        taken = take_both(call_size, reply_size, buffers);
        if (!taken && reservoir_.leased_ > 0) {
            set_queued(true);
            return Outcome::later;
        }
        if (reply_size <= least_reply_size) {
            break;
        }
        // An offer is a maximum, and most replies are far shorter.
        reply_size /= 2;
    }
    set_queued(false);
    return taken ? Outcome::taken : Outcome::impossible;
}

bool Stock::take_both(std::size_t call_size, std::size_t reply_size, Buffers& buffers) noexcept {
    Buffers taken;
    if (!take_one(reply_size, taken.reply) || !take_one(call_size, taken.call)) {
        return false;
    }
    const std::size_t size = (taken.call ? taken.call->memory().size() : 0) +
                             (taken.reply ? taken.reply->memory().size() : 0);
    leased_ += size;
    reservoir_.leased_ += size;
    buffers = std::move(taken);
    return true;
}

bool Stock::take_one(std::size_t size, Lease& buffer) noexcept {
    if (size == 0) {
        return true;
    }
    const bool spare_fits = spare_ && spare_->memory().size() >= size;
    buffer = spare_fits ? std::move(spare_) : domain_.buffers().take(size);
    return buffer != nullptr;
}

void Stock::give_back(Lease& buffer) noexcept {
    if (buffer) {
        end_lease(buffer);
    }
}

void Stock::keep_spare(Lease& unused) noexcept {
    if (unused) {
        spare_ = end_lease(unused);
    }
}

Stock::Lease Stock::end_lease(Lease& buffer) noexcept {
    leased_ -= buffer->memory().size();
    reservoir_.leased_ -= buffer->memory().size();
    reservoir_.news_ = true;
    return std::move(buffer);
}

void Stock::set_queued(bool queued) noexcept {
    if (std::exchange(queued_, queued) == queued) [[likely]] {
        return;
    }
    if (queued) {
        reservoir_.queue_.push_back(*this);
        ++counters_.memory_waits;
    } else {
        reservoir_.queue_.remove(*this);
        reservoir_.news_ = true;
    }
}

}  // namespace xprtrdma::xprt::responder
