#include "rpc/tirpc/result_tap.hpp"

#include "base/xdrproc.hpp"

namespace xprtrdma::rpc::tirpc {

xdrproc_t ResultTap::routine() noexcept {
    return as_xdrproc(run);
}

bool_t ResultTap::run(XDR* stream, ResultTap* tap) {
    XDR::xdr_ops operations{};
    operations.x_getlong = [](XDR* tapped, long* value) -> bool_t {
        std::array<char, 4> word{};
        const bool got = of(tapped).get_bytes(word.data(), word.size());
        // Without its sign, as libtirpc's own streams give it.
        *value = load32(reinterpret_cast<std::byte*>(word.data()));
        return got;
    };
    operations.x_getbytes = [](XDR* tapped, char* into, u_int length) -> bool_t {
        return of(tapped).get_bytes(into, length);
    };
    operations.x_getpostn = [](XDR* tapped) { return XDR_GETPOS(of(tapped).stream_); };
    operations.x_setpostn = [](XDR* tapped, u_int position) -> bool_t {
        return of(tapped).seek(position);
    };
    // This would take bytes unseen. A routine has to expect a stream to refuse it.
    operations.x_inline = [](XDR*, u_int) -> std::int32_t* { return nullptr; };

    tap->stream_ = stream;
    XDR tapped{};
    tapped.x_op = XDR_DECODE;
    tapped.x_ops = &operations;
    tapped.x_private = tap;
    return tap->decode_(&tapped, tap->results_);
}

bool ResultTap::get_bytes(char* into, u_int length) noexcept try {
    const bool is_result = !found_ && at_result(length);
    const bool fits = length <= destination_.iov_len;
    // Over RDMA the server could not have written beyond the destination either.
    if ((into == destination_.iov_base && !fits) || XDR_GETBYTES(stream_, into, length) == 0) {
        return false;
    }
    if (is_result && fits && into != destination_.iov_base) {
        std::memmove(destination_.iov_base, into, length);
    }
    found_ = found_ || is_result;
    if (!found_) {
        const auto* const bytes = reinterpret_cast<const std::byte*>(into);
        seen_.insert(seen_.end(), bytes, bytes + length);
    }
    return true;
} catch (const std::bad_alloc&) {
    return false;
}

/// Bytes that are skipped are read all the same, since the result is found by what precedes it.
bool ResultTap::seek(u_int position) noexcept {
    auto ahead = static_cast<std::int32_t>(position - XDR_GETPOS(stream_));
    if (ahead < 0) {
        if (XDR_SETPOS(stream_, position) == 0) {
            return false;
        }
        const std::size_t behind = 0U - static_cast<u_int>(ahead);
        seen_.resize(seen_.size() - std::min(seen_.size(), behind));
    }
    for (char skipped = 0; ahead > 0; --ahead) {
        if (!get_bytes(&skipped, 1)) {
            return false;
        }
    }
    return true;
}

/// Whether the last word was the eligible result's length, and this is that length.
bool ResultTap::at_result(u_int length) const noexcept {
    if (seen_.size() < 4 || load32(&seen_[seen_.size() - 4]) != length) {
        return false;
    }
    Cursor results{Bytes(seen_)};
    return binding_.seek_result(procedure_, results) && results.ok() &&
           results.offset() == seen_.size() - 4;
}

}  // namespace xprtrdma::rpc::tirpc
