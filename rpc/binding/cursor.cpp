#include "rpc/binding/cursor.hpp"

namespace xprtrdma::rpc {

std::uint32_t Cursor::word_across() noexcept {
    return words<1>()[0];
}

void Cursor::copy_across(MutableBytes target) noexcept {
    const std::size_t from = offset();
    skip_across(target.size());
    if (ok_) {
        message_->slice(from, target.size()).copy_to(target.data());
    } else {
        std::fill(target.begin(), target.end(), std::byte{});
    }
}

void Cursor::skip_across(std::uint64_t length) noexcept {
    if (!ok_ || message_ == nullptr || length > message_->length() - offset()) {
        fail();
        return;
    }
    const std::size_t to = offset() + length;
    enter({}, to);
    message_->slice(to, message_->length() - to).each([&](Bytes piece) {
        enter(piece, to);
        return false;
    });
}

}  // namespace xprtrdma::rpc
