#include "rpc/client/event_loop.hpp"

#include <climits>

namespace xprtrdma::rpc {
namespace {

using namespace std::chrono_literals;

/// While spinning finds every reply, timers and connection events are looked at this often.
constexpr Duration poll_interval = 100ms;
/// While guessing finds replies, they are looked at once in this many rounds.
constexpr int guesses_in_a_row = 64;

}  // namespace

void EventLoop::check_may_wait() const {
    if (in_callback()) {
        throw Error(EDEADLK, "a callback cannot wait on its own transport; submit and return");
    }
}

std::size_t EventLoop::process(int timeout_ms, CancelPoint cancel) {
    check_may_wait();
    transport_.flush();
    return threads_.take_one_turn(timeout_ms, cancel, [&] { return lead(timeout_ms, cancel); });
}

// With one connection, what woke the owner is nearly always what did the last time: a reply. To
// assume so saves asking the Poller. A wrong guess costs one system call that finds nothing.
XPRTRDMA_SIDE_PATH std::size_t EventLoop::process_readable() {
    check_may_wait();
    return threads_.take_one_turn(0, {}, [&] {
        for (;;) {
            const bool guessing = guesses_left_ > 0;
            if (!guessing) {
                poller_.wait(likely_events_, 0);
            }
            poller_.mark(likely_events_);
            const std::size_t completed = transport_.process(false);
            const bool usual =
                completed > 0 && likely_events_.count == 1 && transport_.paths().size() == 1;
            guesses_left_ = !usual ? 0 : guessing ? guesses_left_ - 1 : guesses_in_a_row;
            if (usual || !guessing) {
                return completed;
            }
        }
    });
}

/// One turn of the thread that waits for all.
XPRTRDMA_FAST_PATH std::size_t EventLoop::lead(int timeout_ms, CancelPoint cancel) {
    if (busy_poll_ > Duration::zero()) {
        cancel.check();
        if (const std::size_t completed = spin(timeout_ms)) {
            return completed;
        }
    }
    Poller::Events events;
    sleep(events, timeout_ms, cancel);
    poller_.mark(events);
    return transport_.process(false);
}

void EventLoop::sleep(Poller::Events& events, int timeout_ms, CancelPoint cancel) {
    const auto wait = [&] { cancel.during([&] { poller_.wait(events, timeout_ms); }); };
    // A thread can be cancelled after the kernel has given it events, which the next leader needs.
    const auto pass_on_events = [&] {
        poller_.mark_all();
        wakeup_.request();
    };
    undo_if_unwound([&] { threads_.unlocked(wait); }, pass_on_events);
}

XPRTRDMA_SIDE_PATH std::size_t EventLoop::spin(int timeout_ms) noexcept {
    Time time = now();
    if (time > last_poll_ + poll_interval) {
        last_poll_ = time;
        poller_.poll(0);
    }
    const Duration limit = timeout_ms < 0 ? Duration::max() : std::chrono::milliseconds(timeout_ms);
    const Time until = time + std::min(busy_poll_, limit);
    for (;; time = now()) {
        const std::size_t completed = transport_.process(true);
        if (completed > 0 || time >= until) {
            return completed;
        }
        threads_.unlocked([] {});
    }
}

int EventLoop::milliseconds_to(Time until) noexcept {
    if (until == never) {
        return -1;
    }
    const std::int64_t left = std::chrono::ceil<std::chrono::milliseconds>(until - now()).count();
    return static_cast<int>(std::clamp<std::int64_t>(left, 0, INT_MAX));
}

}  // namespace xprtrdma::rpc
