#pragma once

#include <span>

#include "bench/load/meter.hpp"
#include "bench/load/workload.hpp"

namespace rpcbench {

/// One unit of queue depth. A slot chooses a call, checks its reply, and chooses the next. It has
/// one buffer, and alternates between two blocks of the file that no other slot touches.
class Slot {
public:
    static constexpr std::uint32_t blocks = 2;

    enum class Phase : std::uint8_t {
        /// Writes the data that a READ workload will read.
        fill,
        run,
    };

    struct Request {
        Op op = Op::null;
        std::uint64_t offset = 0;
        /// The stamp of the block's Pattern, or 0 if the data is not verified.
        std::uint64_t stamp = 0;
    };

    /// `seed` is the first stamp. It must not be 0.
    Slot(const Workload& workload, const TestFile& file, std::uint32_t index,
         std::span<char> buffer, std::uint64_t seed);

    /// begin(), replied() and failed() return true if the driver must now send request().
    bool begin(Meter& meter, Phase phase) noexcept;

    /// Reports a reply, with its NFS status and the number of bytes that the server moved.
    bool replied(std::uint32_t status, std::uint32_t count) {
        if (status != 0 || count != buffer_.size() || workload_.verify) {
            return check_reply(status, count);
        }
        return next(meter_->record_call(&began_));
    }

    /// `code` is an errno, or 0.
    XPRTRDMA_SLOW_PATH bool failed(std::string_view cause, int code = 0);

    [[nodiscard]] const Request& request() const noexcept { return request_; }
    /// Whether WRITEs in this phase are FILE_SYNC.
    [[nodiscard]] bool stable(Phase phase) const noexcept {
        return phase == Phase::fill || workload_.stable;
    }
    [[nodiscard]] std::span<char> buffer() const noexcept { return buffer_; }

private:
    [[gnu::noinline]] bool check_reply(std::uint32_t status, std::uint32_t count);
    [[gnu::noinline]] void prepare_pattern() noexcept;

    bool next(Clock::time_point now) noexcept {
        if (remaining_ == 0 || !meter_->may_begin(now)) {
            return false;
        }
        --remaining_;
        began_ = now;
        request_.offset = (std::uint64_t{index_} * blocks + ++pass_ % blocks) * buffer_.size();
        if (workload_.verify) {
            prepare_pattern();
        }
        return true;
    }

    Workload workload_;
    bool synthetic_;
    std::uint32_t index_;
    std::span<char> buffer_;
    std::uint64_t seed_;

    Meter* meter_ = nullptr;
    Phase phase_ = Phase::run;
    std::uint64_t remaining_ = 0;
    std::uint64_t pass_ = 0;
    Clock::time_point began_;
    Request request_;
};

}  // namespace rpcbench
