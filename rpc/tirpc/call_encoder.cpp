#include "rpc/tirpc/call_encoder.hpp"

namespace xprtrdma::rpc::tirpc {
namespace {

/// Anything shorter is cheaper to copy than to ask the binding about. Credentials are shorter.
constexpr std::size_t min_item_size = 512;
constexpr std::size_t first_buffer_size = 4 * kib;

}  // namespace

const struct XDR::xdr_ops CallEncoder::operations = {
    .x_getlong = [](XDR*, long*) -> bool_t { return FALSE; },
    .x_putlong = [](XDR* xdr, const long* value) -> bool_t {
        std::byte* word = of(xdr).claim(4);
        if (word != nullptr) {
            store32(word, static_cast<std::uint32_t>(*value));
        }
        return word != nullptr;
    },
    .x_getbytes = [](XDR*, char*, u_int) -> bool_t { return FALSE; },
    .x_putbytes = [](XDR* xdr, const char* data, u_int length) -> bool_t {
        return of(xdr).put_bytes(std::as_bytes(std::span(data, length)));
    },
    .x_getpostn = [](XDR* xdr) { return static_cast<u_int>(of(xdr).at_ + of(xdr).skew_); },
    .x_setpostn = [](XDR* xdr, u_int position) -> bool_t { return of(xdr).seek(position); },
    .x_inline =
        [](XDR* xdr, u_int length) {
            CallEncoder& self = of(xdr);
            // After an item of odd length, the buffer is out of step with the stream's words.
            return self.at_ % 4 == 0 ? reinterpret_cast<std::int32_t*>(self.claim(length))
                                     : nullptr;
        },
    .x_destroy = nullptr,
    .x_control = nullptr,
};

XDR* CallEncoder::begin(Bindings* bindings, Dmabufs dmabufs) noexcept {
    xdr_.x_op = XDR_ENCODE;
    xdr_.x_ops = &operations;
    xdr_.x_private = this;
    bindings_ = bindings;
    dmabufs_ = dmabufs;
    met_dmabuf_ = false;
    at_ = skew_ = 0;
    item_ = {};
    return &xdr_;
}

std::span<const iovec> CallEncoder::message() noexcept {
    const Bytes encoded(buffer_.data(), at_);
    if (skew_ == 0) {
        parts_[0] = as_iovec(encoded);
        return {parts_.data(), 1};
    }
    parts_ = {as_iovec(encoded.first(item_at_)), as_iovec(item_),
              as_iovec(encoded.subspan(item_at_))};
    return parts_;
}

bool CallEncoder::grow(std::size_t size) noexcept {
    try {
        buffer_.resize(std::max({size + size / 8, first_buffer_size, 2 * buffer_.size()}));
        return true;
    } catch (const std::exception&) {
        return false;
    }
}

bool CallEncoder::put_bytes(Bytes bytes) noexcept {
    const bool in_dmabuf = dmabufs_.overlap(bytes);
    if ((bytes.size() >= min_item_size || in_dmabuf) && is_item(bytes.size())) {
        item_ = bytes;
        item_at_ = at_;
        skew_ = bytes.size();
        return true;
    }
    if (in_dmabuf) {
        met_dmabuf_ = true;
        return false;
    }
    std::byte* target = claim(bytes.size());
    if (target != nullptr && !bytes.empty()) {
        std::memcpy(target, bytes.data(), bytes.size());
    }
    return target != nullptr;
}

// Size alone proves nothing: names, handles and wrapped bodies come through the same call, and
// some are freed as soon as it returns. Only the binding knows what this position holds.
bool CallEncoder::is_item(std::size_t length) const noexcept {
    if (bindings_ == nullptr || !item_.empty()) {
        return false;
    }
    const iovec so_far = as_iovec({buffer_.data(), at_});
    CallShape shape;
    return bindings_->describe(Scatter({&so_far, 1}), shape) && shape.item.offset == at_ &&
           shape.item.length == length;
}

bool CallEncoder::seek(std::size_t position) noexcept {
    const bool past_item = !item_.empty() && position > item_at_;
    if (past_item && position < item_at_ + item_.size()) {
        return false;
    }
    const std::size_t skew = past_item ? item_.size() : 0;
    if (position - skew > buffer_.size() && !grow(position - skew)) {
        return false;
    }
    skew_ = skew;
    at_ = position - skew;
    return true;
}

}  // namespace xprtrdma::rpc::tirpc
