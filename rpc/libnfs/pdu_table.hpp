#pragma once

#include <boost/intrusive/unordered_set.hpp>
#include <vector>

#include "rpc/libnfs/pdu.hpp"

namespace xprtrdma::libnfs {

/// Finds a channel's calls by libnfs's XIDs. Adding one allocates nothing.
class PduTable : Immovable {
public:
    /// Makes it quick for so many calls. Throws std::bad_alloc.
    void reserve(std::size_t count) {
        if (count > buckets_.size()) {
            std::vector<Set::bucket_type> more(2 * buckets_.size());
            set_.rehash({more.data(), more.size()});
            buckets_.swap(more);
        }
    }

    [[nodiscard]] Pdu* find(std::uint32_t xid) noexcept {
        const auto found = set_.find(xid);
        return found != set_.end() ? &*found : nullptr;
    }
    /// False if another call has its XID.
    bool insert(Pdu& pdu) noexcept { return set_.insert(pdu).second; }
    /// It need not be there.
    void erase(Pdu& pdu) noexcept {
        if (pdu.Hashed::is_linked()) {
            set_.erase(pdu.header.xid);
        }
    }

private:
    struct XidOf {
        using type = std::uint32_t;
        type operator()(const Pdu& pdu) const noexcept { return pdu.header.xid; }
    };
    /// libnfs counts its XIDs upwards, so they need no mixing.
    using Set = boost::intrusive::unordered_set<
        Pdu, boost::intrusive::base_hook<Hashed>, boost::intrusive::key_of_value<XidOf>,
        boost::intrusive::hash<std::hash<std::uint32_t>>, boost::intrusive::power_2_buckets<true>,
        boost::intrusive::constant_time_size<false>>;

    std::vector<Set::bucket_type> buckets_{64};
    Set set_{{buckets_.data(), buckets_.size()}};
};

}  // namespace xprtrdma::libnfs
