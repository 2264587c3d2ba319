#pragma once

#include <span>

#include "bench/load/meter.hpp"
#include "bench/load/workload.hpp"

namespace rpcbench {

/// One call in flight: decides what it is, judges its reply, and decides the next. A slot has one
/// buffer, and takes turns between two blocks of the file that no other slot touches.
class Slot {
public:
    static constexpr std::uint32_t blocks = 2;

    enum class Phase : std::uint8_t {
        /// Writes what a READ workload is to find.
        fill,
        run,
    };

    struct Call {
        Op op = Op::null;
        std::uint64_t offset = 0;
        /// Names the pattern in the block, or is 0 if nobody will look.
        std::uint64_t stamp = 0;
    };

    /// `seed` is the first stamp, and not 0.
    Slot(const Workload& workload, const File& file, std::uint32_t index, std::span<char> buffer,
         std::uint64_t seed);

    /// This and the two that end a call return whether call() is now to be made.
    bool begin(Meter& meter, Phase phase) noexcept;

    /// The server ran the call: its NFS status, and how many bytes it moved.
    bool replied(std::uint32_t status, std::uint32_t count) {
        if (status != 0 || count != buffer_.size() || workload_.verify) {
            return examine(status, count);
        }
        return next(meter_->tick(&began_));
    }

    /// `code` is an errno, or 0.
    bool failed(std::string_view cause, int code = 0);

    [[nodiscard]] const Call& call() const noexcept { return call_; }
    [[nodiscard]] std::span<char> buffer() const noexcept { return buffer_; }

private:
    bool examine(std::uint32_t status, std::uint32_t count);
    void prepare_pattern() noexcept;

    bool next(Clock::time_point now) noexcept {
        if (remaining_ == 0 || !meter_->open(now)) {
            return false;
        }
        --remaining_;
        began_ = now;
        call_.offset = (std::uint64_t{index_} * blocks + ++pass_ % blocks) * buffer_.size();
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
    Call call_;
};

}  // namespace rpcbench
