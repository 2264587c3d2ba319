#pragma once

// The oracle. A lane is one stretch of a file, with at most one unfinished call. It chooses each
// call, knows what the stretch may hold, and watches the buffers of the calls that have ended.
//
// Only the latest acknowledged WRITE may show in a byte, with one exception. A WRITE that was
// cancelled or timed out after it was sent is in doubt: the server may run it at any later time,
// even after newer WRITEs and in the middle of a READ, until its threads have been stopped. A WRITE
// that was resent and then acknowledged gets no such allowance. Every try comes from one address,
// so Linux's duplicate request cache runs only one of them.

#include <array>
#include <atomic>
#include <span>
#include <utility>
#include <vector>

#include "tests/soak/dice.hpp"
#include "tests/soak/verdict.hpp"

namespace soak {

struct Call {
    /// How the front end is to cut the call short, `after` its start.
    enum class Cut { never, deadline, cancel };

    bool writes = false;
    std::uint64_t offset = 0;
    std::span<char> buffer;
    Cut cut = Cut::never;
    std::chrono::microseconds after{};
    Clock::time_point started;
};

enum class Outcome { replied, never_sent, may_have_run };

/// What the calls of one file have come to.
struct Tally {
    using Count = std::atomic<std::uint64_t>;
    Count calls, bytes, read_back, timed_out, cancelled, in_doubt;
};

class Lane {
public:
    static constexpr std::size_t longest_call = 1 << 20;
    static constexpr std::size_t length = longest_call + 4099;

    /// `content` is what the stretch that begins at `start` holds now.
    Lane(std::string name, std::uint64_t start, std::span<const char> content, std::uint64_t seed,
         Tally& tally);

    /// All the memory that its calls use.
    std::span<char> memory() { return memory_; }
    Dice& dice() { return dice_; }
    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] bool busy() const { return busy_; }
    [[nodiscard]] const Call& call() const { return call_; }
    /// Whether an acknowledged WRITE has yet to be read back, which the next call will do.
    [[nodiscard]] bool owes_read() const { return owes_read_; }

    /// Chooses the next call. A WRITE's buffer is filled. A front end that cannot cancel gets
    /// deadlines instead.
    const Call& begin(bool may_cut, bool can_cancel = true);
    /// `why` explains any outcome but a reply, which only a call that was to be cut may have.
    void end(Outcome outcome, const char* why = "");
    /// Checks the server's own copy of the stretch, once no WRITE can land any more, and takes that
    /// as the answer to every doubt.
    void settle(std::span<const char> content);

private:
    struct Write {
        std::size_t at;
        std::span<const char> bytes;
    };

    void choose_range();
    void check_content(std::size_t at, std::span<const char> found, const char* where) const;
    void check_poison(std::span<const char> bytes) const;

    std::string name_;
    std::uint64_t start_;
    Dice dice_;
    Tally& tally_;
    std::vector<char> acknowledged_;
    std::vector<Write> doubts_;

    /// Two buffers take turns, so each is watched for at least as long as a call takes. Every byte
    /// outside the unfinished call's buffer is poison.
    std::vector<char> memory_;
    std::array<std::span<char>, 2> last_used_;
    std::size_t turn_ = 0;

    Call call_;
    std::size_t at_ = 0;
    std::size_t size_ = 0;
    std::span<const char> written_;
    bool busy_ = false;
    bool owes_read_ = false;
};

}  // namespace soak
