#pragma once

#include <vector>

#include "xprt/requester/call.hpp"

namespace xprtrdma::xprt {

/// Calls by XID. Boost's intrusive hash table takes about 30 more instructions for each call.
/// It has at least as many buckets as calls, and never shrinks, so a warm call allocates nothing.
class CallTable {
public:
    [[nodiscard]] std::size_t size() const noexcept { return size_; }

    /// Null if there is none. An abandoned call that is done is passed over, since a new call may
    /// have its XID by now.
    [[nodiscard]] Call* find(std::uint32_t xid) const noexcept {
        Call* call = buckets_[index(xid)];
        while (call != nullptr && (call->request.xid != xid ||
                                   (call->abandoned && call->state == Call::State::done))) {
            call = call->next_in_bucket;
        }
        return call;
    }

    void insert(Call& call) noexcept {
        link(call);
        if (++size_ > grow_above_) {
            grow();
        }
    }

    void erase(Call& call) noexcept {
        Call** at = &buckets_[index(call.request.xid)];
        while (*at != &call) {
            at = &(*at)->next_in_bucket;
        }
        *at = call.next_in_bucket;
        --size_;
    }

private:
    static constexpr unsigned first_bits = 9;

    /// Spreads XIDs that count up in either byte order.
    [[nodiscard]] std::size_t index(std::uint32_t xid) const noexcept {
        return xid * 0x9e3779b1U >> shift_;
    }
    void link(Call& call) noexcept {
        call.next_in_bucket = std::exchange(buckets_[index(call.request.xid)], &call);
    }
    XPRTRDMA_SLOW_PATH void grow() noexcept;

    std::vector<Call*> buckets_ = std::vector<Call*>(1U << first_bits);
    /// 32, less the number of bits in a bucket's index.
    unsigned shift_ = 32 - first_bits;
    std::size_t size_ = 0;
    std::size_t grow_above_ = 1U << first_bits;
};

}  // namespace xprtrdma::xprt
