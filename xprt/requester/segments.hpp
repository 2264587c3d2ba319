#pragma once

// From lent memory to the segments that name it on the wire.

#include <array>

#include "mr/lender.hpp"
#include "xprt/wire/header.hpp"

namespace xprtrdma::xprt {

inline Segment segment_of(const mr::Mw& mw) {
    return {mw.key, static_cast<std::uint32_t>(mw.pages().length), mw.pages().io_address()};
}

/// The longest segment that the server is asked to write into. NFS-Ganesha aborts on one over
/// 1 MiB, so that is the limit unless the user has asked for larger payloads.
constexpr std::size_t longest_segment(const mr::Settings& settings) {
    return settings.max_payload > mib ? UINT32_MAX : mib;
}

/// The segments of a Reply chunk, which is the only chunk that the server writes and that can be
/// longer than `maxpayload`. An MW that is too long for one segment gives two with the same key.
class ReplySegments {
public:
    ReplySegments(const mr::Loan& loan, std::size_t longest) noexcept {
        for (const mr::Mw& mw : loan.mws()) {
            for (Segment rest = segment_of(mw); rest.length > 0 && size_ < all_.size();) {
                const auto length =
                    static_cast<std::uint32_t>(std::min<std::size_t>(rest.length, longest));
                all_[size_++] = {rest.handle, length, rest.offset};
                rest = {rest.handle, rest.length - length, rest.offset + length};
            }
        }
    }

    [[nodiscard]] std::size_t size() const noexcept { return size_; }
    [[nodiscard]] const Segment* begin() const noexcept { return all_.data(); }
    [[nodiscard]] const Segment* end() const noexcept { return all_.data() + size_; }

private:
    std::array<Segment, mr::max_segments> all_;
    std::size_t size_ = 0;
};

}  // namespace xprtrdma::xprt
