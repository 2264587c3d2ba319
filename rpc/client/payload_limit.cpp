#include "rpc/client/payload_limit.hpp"

#include <atomic>

#include "rpc/binding/nfs/nfs.hpp"

namespace xprtrdma::rpc {
namespace {

using mr::largest_payload;

/// Linux's limit for a session is its payload and one of its pages, which can be 64 KiB.
constexpr std::size_t longest_session_message = largest_payload + 64 * kib;

// These are for the whole process, since a program may ask on one client and read on another.
/// Whether any server has shown that it carries more than 1 MiB.
std::atomic<bool> larger_payloads_proven = false;
/// Whether the program has been told that it may use more than maxpayload's default.
std::atomic<bool> larger_payloads_offered = false;

}  // namespace

std::size_t PayloadLimit::note_limits(const nfs::StatedLimits& stated) noexcept {
    if (stated.most_transfer > 0) {
        // The stated limit is never lowered, since the program may go on using what it was told
        // before.
        const std::size_t shown =
            stated.most_transfer <= largest_payload ? stated.least_transfer : 0;
        stated_ = std::max({stated_, shown, usual_});
        if (has_private_data_ && shown > mib) {
            larger_payloads_proven = true;
        }
        return proven();
    }
    if (stated.message > header_allowance) {
        in_session_ = stated.message - header_allowance;
    }
    // A session is made before maxread can be asked for. A server may simply agree to the sizes
    // that the client proposed, so they prove nothing for later replies.
    const bool is_large =
        stated.message > usual_ + header_allowance && stated.message <= longest_session_message;
    return is_large && !is_ruled_out() ? largest_payload : usual_;
}

void PayloadLimit::note_offer() noexcept {
    larger_payloads_offered = true;
}

std::size_t PayloadLimit::oversized(const CallShape& shape, std::size_t length) const noexcept {
    const std::size_t payload = std::max(shape.item.length, shape.max_result);
    return payload > usual_ ? payload : length > usual_ + header_allowance ? length : 0;
}

std::size_t PayloadLimit::for_long_call(const CallShape& shape, std::size_t length) const noexcept {
    const bool is_shown = stated_ > 0 || larger_payloads_proven || larger_payloads_offered;
    if (shape.program != nfs::program || is_ruled_out() || !is_shown) {
        return usual_;
    }
    // A count beyond what was offered means "any amount", and is no reason to pin more.
    const bool asks = larger_payloads_offered && shape.requested > usual_ &&
                      shape.requested <= largest_payload + header_allowance;
    // What RPCSEC_GSS has wrapped could be a READ of as much as the program was offered.
    const bool may_ask =
        shape.gss_wrapped && larger_payloads_offered &&
        shape.procedure == (shape.version == 3 ? nfs::proc_read : nfs::proc_compound);
    return oversized(shape, length) > 0 || asks || may_ask ? largest_payload : usual_;
}

}  // namespace xprtrdma::rpc
