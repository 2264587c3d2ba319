#pragma once

#include <optional>
#include <set>
#include <tuple>

#include "xprt/requester/call.hpp"

namespace xprtrdma::xprt {

/// Finds a request that names any byte of a range of memory, in logarithmic time.
///
/// Buffers may overlap in any way, so sorting them by address is not enough. Each is entered as two
/// ranges that together cover it exactly, and whose length is a power of two. Among ranges of one
/// length the order of the starts is that of the ends, so one search for each length is enough.
class CallMemoryIndex {
public:
    /// Throws std::bad_alloc, and may then have entered a part of the request.
    void insert(const Request& request);
    void erase(const Request& request) noexcept;
    void clear() noexcept { ranges_.clear(); }

    /// The XID of any such request.
    [[nodiscard]] std::optional<std::uint32_t> user_of(Bytes memory) const noexcept;

private:
    struct Range {
        std::uint64_t length = 0;
        std::uint64_t start = 0;
        std::uint32_t xid = 0;

        bool operator<(const Range& other) const noexcept {
            return std::tie(length, start, xid) < std::tie(other.length, other.start, other.xid);
        }
    };

    template <typename Visit>
    static void each_range(const Request& request, Visit visit);

    std::set<Range> ranges_;
};

}  // namespace xprtrdma::xprt
