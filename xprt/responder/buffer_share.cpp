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

bool SharedBuffers::trim() noexcept {
    bool freed = false;
    for (BufferShare* share : shares_) {
        share->spare_.reset();
        freed = share->for_calls_.buffers().trim() || freed;
        freed = share->for_replies_.buffers().trim() || freed;
    }
    return freed;
}

BufferShare::BufferShare(SharedBuffers& shared, mr::Domain& for_calls, mr::Domain& for_replies,
                         Counters& counters)
    : shared_(shared), for_calls_(for_calls), for_replies_(for_replies), counters_(counters) {
    shared.shares_.push_back(this);
}

BufferShare::~BufferShare() {
    set_queued(false);
    shared_.leased_ -= leased_;
    shared_.memory_returned_ = true;
    std::erase(shared_.shares_, this);
}

BufferShare::Result BufferShare::take(std::size_t call_size, std::size_t reply_size,
                                      Buffers& buffers) noexcept {
    if (call_size + reply_size == 0) {
        return {Result::taken};
    }
    const std::size_t share = std::min(max_share, shared_.quota_.limit() / shares);
    if (leased_ > 0 && leased_ + call_size + reply_size > share) {
        return {Result::later};
    }
    if (shared_.exhausted() && &shared_.queue_.front() != this) {
        set_queued(true);
        return {Result::later};
    }
    mr::Failure failure = take_both(call_size, reply_size, buffers);
    while (failure) {
        shared_.trim();
        failure = take_both(call_size, reply_size, buffers);
        if (failure && shared_.leased_ > 0) {
            set_queued(true);
            return {Result::later};
        }
        if (reply_size <= least_reply_size) {
            break;
        }
        // An offer is a maximum, and most replies are far shorter.
        reply_size /= 2;
    }
    set_queued(false);
    return {failure ? Result::impossible : Result::taken, failure};
}

mr::Failure BufferShare::take_both(std::size_t call_size, std::size_t reply_size,
                                   Buffers& buffers) noexcept {
    Buffers taken;
    if (const mr::Failure failure = take_one(for_replies_, reply_size, taken.reply)) {
        return failure;
    }
    if (const mr::Failure failure = take_one(for_calls_, call_size, taken.call)) {
        return failure;
    }
    const std::size_t size = (taken.call ? taken.call->memory().size() : 0) +
                             (taken.reply ? taken.reply->memory().size() : 0);
    leased_ += size;
    shared_.leased_ += size;
    buffers = std::move(taken);
    return {};
}

mr::Failure BufferShare::take_one(mr::Domain& domain, std::size_t size, Lease& buffer) noexcept {
    if (size == 0) {
        return {};
    }
    if (&domain == &for_replies_ && spare_ && spare_->memory().size() >= size) {
        buffer = std::move(spare_);
        return {};
    }
    return domain.buffers().take(size, buffer);
}

void BufferShare::give_back(Lease& buffer) noexcept {
    if (buffer) {
        end_lease(buffer);
    }
}

void BufferShare::keep_spare(Lease& unused) noexcept {
    if (unused) {
        spare_ = end_lease(unused);
    }
}

BufferShare::Lease BufferShare::end_lease(Lease& buffer) noexcept {
    leased_ -= buffer->memory().size();
    shared_.leased_ -= buffer->memory().size();
    shared_.memory_returned_ = true;
    return std::move(buffer);
}

void BufferShare::set_queued(bool queued) noexcept {
    if (std::exchange(queued_, queued) == queued) {
        return;
    }
    if (queued) {
        shared_.queue_.push_back(*this);
        ++counters_.memory_waits;
    } else {
        shared_.queue_.remove(*this);
        shared_.memory_returned_ = true;
    }
}

}  // namespace xprtrdma::xprt::responder
