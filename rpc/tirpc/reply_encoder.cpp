#include "rpc/tirpc/reply_encoder.hpp"

#include <utility>

#include "base/rpc_message.hpp"

namespace xprtrdma::rpc::tirpc {
namespace {

/// A shorter item is copied. A reply with a gap has to be posted by itself, which below this size
/// costs more than the copy.
constexpr std::size_t least_gap = 32 * kib;

}  // namespace

ReplyEncoder::ReplyEncoder(MutableBytes room) noexcept : XDR{}, room_(room) {
    xdrmem_create(this, reinterpret_cast<char*>(room.data()), static_cast<u_int>(room.size()),
                  XDR_ENCODE);
}

void ReplyEncoder::leave_item_in_place(const CallShape& shape) noexcept {
    shape_ = &shape;
    plain_ = std::exchange(x_ops, &ours_);
    ours_ = *plain_;
    ours_.x_putbytes = [](XDR* xdr, const char* data, u_int length) -> bool_t {
        return static_cast<ReplyEncoder*>(xdr)->put_bytes(data, length);
    };
    ours_.x_setpostn = [](XDR* xdr, u_int position) -> bool_t {
        // A routine that goes back may write over any of it.
        auto& self = *static_cast<ReplyEncoder*>(xdr);
        self.fill_gap();
        return self.plain_->x_setpostn(xdr, position);
    };
}

bool ReplyEncoder::put_header(rpc_msg& message) noexcept {
    const accepted_reply& accepted = message.acpted_rply;
    const bool plain = message.rm_reply.rp_stat == MSG_ACCEPTED && accepted.ar_stat == SUCCESS &&
                       accepted.ar_verf.oa_length == 0;
    if (!plain || XDR_INLINE(stream(), 6 * BYTES_PER_XDR_UNIT) == nullptr) {
        return xdr_replymsg(stream(), &message) != FALSE;
    }
    const auto flavor = static_cast<std::uint32_t>(accepted.ar_verf.oa_flavor);
    std::byte* at = room_.data();
    for (const std::uint32_t word : {message.rm_xid, rpc_message::reply, rpc_message::accepted,
                                     flavor, 0U, rpc_message::success}) {
        store32(std::exchange(at, at + 4), word);
    }
    return true;
}

bool ReplyEncoder::put_bytes(const char* data, u_int length) noexcept {
    if (length >= least_gap && original_.empty()) {
        const Bytes so_far = message();
        const std::optional<Extent> item = find_result(*shape_, so_far);
        if (item && item->offset == so_far.size() && item->length == length &&
            XDR_INLINE(stream(), length) != nullptr) {
            gap_ = so_far.size();
            original_ = std::as_bytes(std::span(data, length));
            return true;
        }
    }
    return plain_->x_putbytes(this, data, length) != FALSE;
}

const std::byte* ReplyEncoder::original_of(const std::optional<Extent>& item) noexcept {
    // A routine can change earlier words through XDR_INLINE's pointer, and with them the item.
    if (!original_.empty() && (!item || item->offset != gap_ || item->length != original_.size())) {
        fill_gap();
    }
    return original_.data();
}

void ReplyEncoder::fill_gap() noexcept {
    std::ranges::copy(std::exchange(original_, {}), room_.subspan(gap_).begin());
}

}  // namespace xprtrdma::rpc::tirpc
