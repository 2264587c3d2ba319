#include "bench/load/slot.hpp"

#include <cstring>

#include "bench/load/pattern.hpp"
#include "bench/nfs/nfs_status.hpp"
#include "bench/support/text.hpp"

namespace rpcbench {

Slot::Slot(const Workload& workload, const TestFile& file, std::uint32_t index,
           std::span<char> buffer, std::uint64_t seed)
    : workload_(workload), synthetic_(file.synthetic), index_(index), buffer_(buffer), seed_(seed) {
    // Without --verify, every WRITE sends these bytes. A server cannot compress or skip them, as it
    // could zeros.
    Pattern(seed, index).fill(buffer);
}

bool Slot::begin(Meter& meter, Phase phase) noexcept {
    meter_ = &meter;
    phase_ = phase;
    const std::uint64_t count = meter.limit().count;
    remaining_ = count / workload_.slots() + (index_ < count % workload_.slots() ? 1 : 0);
    request_.op = phase == Phase::fill ? Op::write : workload_.op;
    return next(meter.started());
}

void Slot::prepare_pattern() noexcept {
    request_.op = phase_ == Phase::fill ? Op::write : workload_.op;
    // A real file that is only read keeps the stamp with which it was filled.
    request_.stamp = workload_.op == Op::read && !synthetic_ ? seed_ : seed_ + pass_;
    // A READ's buffer need not be cleared: it holds another block's pattern, which would not match.
    if (request_.op == Op::write) {
        Pattern(request_.stamp, request_.offset).fill(buffer_);
    }
}

bool Slot::check_reply(std::uint32_t status, std::uint32_t count) {
    if (status != 0) {
        return failed(synthetic_ && status == wrong_pattern_status
                          ? "the server received wrong bytes"
                          : explain_nfs_status(status));
    }
    if (count != buffer_.size()) {
        return failed(fmt::format("the server moved {} of {} bytes", count, buffer_.size()));
    }
    if (request_.op == Op::read) {
        const std::size_t wrong = Pattern(request_.stamp, request_.offset).mismatch(buffer_);
        if (wrong != buffer_.size()) {
            return failed(
                fmt::format("wrong data, from byte {} of the file", request_.offset + wrong));
        }
    } else if (request_.op == Op::write && phase_ == Phase::run) {
        meter_->record_call(nullptr);
        std::memset(buffer_.data(), ~buffer_.data()[0], buffer_.size());
        request_.op = Op::read;
        return true;
    }
    return next(meter_->record_call(&began_));
}

bool Slot::failed(std::string_view cause, int code) {
    meter_->fail(fmt::format("{} failed: {}", name_of(request_.op), cause), code);
    return next(meter_->record_call(nullptr));
}

}  // namespace rpcbench
