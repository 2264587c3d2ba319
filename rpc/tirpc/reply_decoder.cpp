#include "rpc/tirpc/reply_decoder.hpp"

#include <algorithm>

namespace xprtrdma::rpc::tirpc {
namespace {

constexpr std::size_t item_part = 1;
constexpr std::array<std::byte, 3> zeros{};

}  // namespace

const struct XDR::xdr_ops ReplyDecoder::operations = {
    .x_getlong = [](XDR* xdr, long* value) -> bool_t {
        ReplyDecoder& self = of(xdr);
        if (self.rest_.size() >= 4) {
            *value = load32(self.rest_.data());
            self.rest_ = self.rest_.subspan(4);
            return TRUE;
        }
        return self.get_word_across_parts(*value);
    },
    .x_putlong = [](XDR*, const long*) -> bool_t { return FALSE; },
    .x_getbytes = [](XDR* xdr, char* data, u_int length) -> bool_t {
        return of(xdr).get(std::as_writable_bytes(std::span(data, length)));
    },
    .x_putbytes = [](XDR*, const char*, u_int) -> bool_t { return FALSE; },
    .x_getpostn = [](XDR* xdr) { return static_cast<u_int>(of(xdr).position()); },
    .x_setpostn = [](XDR* xdr, u_int position) -> bool_t { return of(xdr).seek(position); },
    .x_inline = [](XDR* xdr, u_int length) -> std::int32_t* {
        Bytes& rest = of(xdr).rest_;
        if (length > rest.size() || address_of(rest.data()) % 4 != 0) {
            return nullptr;
        }
        auto* words = reinterpret_cast<std::int32_t*>(const_cast<std::byte*>(rest.data()));
        rest = rest.subspan(length);
        return words;
    },
    .x_destroy = nullptr,
    .x_control = nullptr,
};

ReplyDecoder::ReplyDecoder(const xprtrdma_reply& reply, const std::byte* destination,
                           Dmabufs dmabufs) noexcept
    : dmabufs_(dmabufs) {
    xdr_.x_op = XDR_DECODE;
    xdr_.x_ops = &operations;
    xdr_.x_private = this;
    const Bytes message(static_cast<const std::byte*>(reply.message), reply.length);
    parts_[0] = message;
    if (reply.placed > 0) {
        parts_ = {message.first(reply.position), Bytes(destination, reply.placed),
                  Bytes(zeros).first(padded(reply.placed) - reply.placed),
                  message.subspan(reply.position)};
    }
    rest_ = parts_[0].subspan(reply.results);
}

bool ReplyDecoder::get_word_across_parts(long& value) noexcept {
    std::array<std::byte, 4> word{};
    const bool got = get(word);
    value = load32(word.data());
    return got;
}

bool ReplyDecoder::get(MutableBytes out) noexcept {
    while (!out.empty()) {
        if (rest_.empty()) {
            if (part_ + 1 == parts_.size()) {
                return false;
            }
            rest_ = parts_[++part_];
            continue;
        }
        const std::size_t size = std::min(out.size(), rest_.size());
        if (out.data() != rest_.data()) {
            if (dmabufs_.overlap(out.first(size)) || dmabufs_.overlap(rest_)) {
                return refuse_dmabuf();
            }
            if (!holds_pad_already(out.first(size))) {
                std::memmove(out.data(), rest_.data(), size);
            }
            copied_ += part_ == item_part ? size : 0;
        }
        out = out.subspan(size);
        rest_ = rest_.subspan(size);
    }
    // Words are read straight from `rest_`, so that is never left inside a dma-buf.
    return !dmabufs_.overlap(rest_) || refuse_dmabuf();
}

/// libtirpc decodes every pad into one static array, whatever the thread. Pads are zeros, so if we
/// write only what differs, threads that decode at once do no more than read it.
bool ReplyDecoder::holds_pad_already(Bytes out) const noexcept {
    return out.size() < 4 && position() % 4 != 0 &&
           std::ranges::equal(out, rest_.first(out.size()));
}

/// Returns false, and makes everything after it fail.
bool ReplyDecoder::refuse_dmabuf() noexcept {
    met_dmabuf_ = true;
    parts_ = {};
    rest_ = {};
    return false;
}

std::size_t ReplyDecoder::position() const noexcept {
    std::size_t end = 0;
    for (const Bytes part : std::span(parts_).first(part_ + 1)) {
        end += part.size();
    }
    return end - rest_.size();
}

bool ReplyDecoder::seek(std::size_t position) noexcept {
    for (std::size_t part = 0; part < parts_.size(); ++part) {
        if (position <= parts_[part].size()) {
            part_ = part;
            rest_ = parts_[part].subspan(position);
            return !dmabufs_.overlap(rest_) || refuse_dmabuf();
        }
        position -= parts_[part].size();
    }
    return false;
}

}  // namespace xprtrdma::rpc::tirpc
