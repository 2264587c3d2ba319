#include "tests/soak/lane.hpp"

#include <algorithm>
#include <cstring>

#include "tests/support/observe.hpp"

namespace soak {
namespace {

constexpr char poison = '\xa5';

/// Each WRITE is a slice of this.
const test::Data noise = test::pattern(2 * Lane::longest_call, 1);

}  // namespace

Lane::Lane(std::string name, std::uint64_t start, std::span<const char> content, std::uint64_t seed,
           Tally& tally)
    : name_(std::move(name)),
      start_(start),
      dice_(seed),
      tally_(tally),
      acknowledged_(content.begin(), content.end()),
      memory_(2 * length) {
    std::memset(memory_.data(), poison, memory_.size());
}

void Lane::choose_range() {
    // Each power of two is as likely as the next, and half of the sizes are one or lie beside one.
    const std::size_t power = std::size_t{1} << dice_.between(1, 20);
    size_ = dice_.one_in(2) ? dice_.between(power / 2, power) : dice_.between(power - 1, power + 1);
    size_ = std::min(size_, longest_call);
    at_ = dice_.between(0, length - size_);
}

const Call& Lane::begin(bool may_cut, bool can_cancel) {
    call_ = {};
    if (!owes_read_) {
        choose_range();
        call_.writes = !dice_.one_in(4);
    }
    turn_ = 1 - turn_;
    call_.offset = start_ + at_;
    call_.buffer = memory().subspan(turn_ * length + dice_.between(0, length - size_), size_);
    check_poison(std::exchange(last_used_[turn_], call_.buffer));
    check_poison(call_.buffer);
    if (call_.writes) {
        written_ = std::span(noise).subspan(dice_.between(0, noise.size() - size_), size_);
        std::memcpy(call_.buffer.data(), written_.data(), size_);
    }
    if (may_cut && dice_.one_in(40)) {
        call_.cut = dice_.one_in(2) && can_cancel ? Call::Cut::cancel : Call::Cut::deadline;
        call_.after = dice_.up_to(std::chrono::microseconds(1 << dice_.between(8, 17)));
    }
    call_.started = Clock::now();
    busy_ = true;
    return call_;
}

void Lane::end(Outcome outcome, const char* why) {
    if (!std::exchange(busy_, false)) {
        fail(name_ + ": a call ended twice");
    }
    ++tally_.calls;
    if (call_.writes && std::memcmp(call_.buffer.data(), written_.data(), size_) != 0) {
        fail(name_ + ": the buffer of a WRITE was changed");
    }
    if (outcome != Outcome::replied) {
        if (call_.cut == Call::Cut::never) {
            fail(name_ + ": a call failed: " + why);
        }
        ++(call_.cut == Call::Cut::cancel ? tally_.cancelled : tally_.timed_out);
        if (call_.writes && outcome == Outcome::may_have_run) {
            doubts_.push_back({at_, written_});
            ++tally_.in_doubt;
        }
    } else if (call_.writes) {
        std::memcpy(&acknowledged_[at_], written_.data(), size_);
        tally_.bytes += size_;
        owes_read_ = true;
    } else {
        check_content(at_, call_.buffer, "a READ");
        tally_.bytes += size_;
        tally_.read_back += std::exchange(owes_read_, false) ? 1 : 0;
    }
    std::memset(call_.buffer.data(), poison, size_);
}

void Lane::settle(std::span<const char> content) {
    if (busy_ || owes_read_) {
        fail(name_ + ": a call never ended, or a WRITE was not read back");
    }
    check_poison(memory_);
    check_content(0, content, "the server's copy");
    std::memcpy(acknowledged_.data(), content.data(), length);
    doubts_.clear();
}

void Lane::check_content(std::size_t at, std::span<const char> found, const char* where) const {
    // Comparing runs of bytes first spares most of them the slow test.
    constexpr std::size_t run = 256;
    const auto allowed = [&](std::size_t i, std::size_t count) {
        const std::size_t place = at + i;
        return std::memcmp(&found[i], &acknowledged_[place], count) == 0 ||
               std::any_of(doubts_.begin(), doubts_.end(), [&](const Write& doubt) {
                   return place >= doubt.at && place + count <= doubt.at + doubt.bytes.size() &&
                          std::memcmp(&found[i], &doubt.bytes[place - doubt.at], count) == 0;
               });
    };
    if (allowed(0, found.size())) {
        return;
    }
    for (std::size_t first = 0; first < found.size(); first += run) {
        const std::size_t end = std::min(first + run, found.size());
        if (allowed(first, end - first)) {
            continue;
        }
        for (std::size_t i = first; i < end; ++i) {
            if (!allowed(i, 1)) {
                fail(name_ + ": " + where + " of " + std::to_string(found.size()) + " bytes from " +
                     std::to_string(start_ + at) + " has " +
                     (found[i] == poison ? "poison" : "a wrong byte") + " at " +
                     std::to_string(start_ + at + i) + ", with " + std::to_string(doubts_.size()) +
                     " WRITEs in doubt");
            }
        }
    }
}

void Lane::check_poison(std::span<const char> bytes) const {
    // Bytes that equal their neighbours all equal the first.
    if (!bytes.empty() && (bytes[0] != poison ||
                           std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) != 0)) {
        fail(name_ + ": memory was written that no unfinished call had lent");
    }
}

}  // namespace soak
