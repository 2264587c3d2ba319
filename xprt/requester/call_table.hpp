#pragma once

#include <vector>

#include "xprt/requester/call.hpp"

namespace xprtrdma::xprt {

/// Calls by XID. Boost's intrusive hash table takes about 30 more instructions for each call.
class CallTable {
public:
    [[nodiscard]] std::size_t size() const noexcept { return size_; }

    /// Of several with one XID, the one inserted last.
    [[nodiscard]] Call* find(std::uint32_t xid) const noexcept {
        Call* call = buckets_[index(xid)];
        while (call != nullptr && call->request.xid != xid) {
            call = call->next_in_bucket;
        }
        return call;
    }

    void insert(Call& call) noexcept {
        call.next_in_bucket = std::exchange(buckets_[index(call.request.xid)], &call);
        ++size_;
    }

    void erase(Call& call) noexcept {
        Call** at = &buckets_[index(call.request.xid)];
        while (*at != &call) {
            at = &(*at)->next_in_bucket;
        }
        *at = call.next_in_bucket;
        --size_;
    }

    /// `visit` must not insert or erase.
    template <typename Visit>
    void each(Visit visit) const {
        for (Call* call : buckets_) {
            for (; call != nullptr; call = call->next_in_bucket) {
                visit(*call);
            }
        }
    }

private:
    static constexpr unsigned bits = 9;
    /// Spreads XIDs that count up in either byte order.
    static std::size_t index(std::uint32_t xid) noexcept {
        return xid * 0x9e3779b1U >> (32 - bits);
    }

    std::vector<Call*> buckets_ = std::vector<Call*>(1U << bits);
    std::size_t size_ = 0;
};

}  // namespace xprtrdma::xprt
