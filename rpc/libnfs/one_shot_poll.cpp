#include "rpc/libnfs/one_shot_poll.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/bytes.hpp"
#include "base/wakeup.hpp"
#include "rpc/libnfs/timer_thread.hpp"

namespace xprtrdma::libnfs {
namespace {

/// IOCB_CMD_POLL, which RHEL 8's kernel headers lack. A kernel that lacks it refuses the request.
constexpr std::uint16_t iocb_cmd_poll = 5;

/// Needs a ForkLock. Throws std::bad_alloc.
std::vector<aio_context_t>& idle_contexts() {
    struct Idle {
        ForkGuard guard;
        std::vector<aio_context_t> contexts;
    };
    // Never destroyed: a program may destroy a libnfs context in its exit handlers.
    static auto* const idle = new Idle;
    // A child has none of its parent's.
    idle->guard.renew_if_inherited([] { idle->contexts.clear(); });
    return idle->contexts;
}

aio_context_t take_context() noexcept try {
    const ForkLock lock;
    std::vector<aio_context_t>& idle = idle_contexts();
    aio_context_t context = 0;
    if (idle.empty()) {
        syscall(SYS_io_setup, 1, &context);
    } else {
        context = idle.back();
        idle.pop_back();
    }
    return context;
} catch (const std::bad_alloc&) {
    return 0;
}

bool keep_context(aio_context_t context) noexcept try {
    const ForkLock lock;
    idle_contexts().push_back(context);
    return true;
} catch (const std::bad_alloc&) {
    return false;
}

}  // namespace

/// A context is the address of a ring of completions, which begins with this. The kernel adds at
/// the tail, and lets a process take from the head.
struct OneShotPoll::Ring {
    std::uint32_t id;
    std::uint32_t entries;
    std::atomic<std::uint32_t> head;
    std::atomic<std::uint32_t> tail;
    std::uint32_t magic;
    std::uint32_t compatible_features;
    std::uint32_t incompatible_features;
};

/// Null if the ring has another layout, as in a sandbox that only imitates Linux.
OneShotPoll::Ring* OneShotPoll::ring() const noexcept {
    constexpr std::uint32_t ring_magic = 0xa10a10a1;
    auto* const ring = reinterpret_cast<Ring*>(pointer_to(context_));
    return ring != nullptr && ring->magic == ring_magic && ring->incompatible_features == 0
               ? ring
               : nullptr;
}

bool OneShotPoll::fired() const noexcept {
    const Ring* const completions = ring();
    return completions != nullptr && completions->head != completions->tail;
}

OneShotPoll::OneShotPoll(int watched, int eventfd) noexcept : context_(take_context()) {
    request_.aio_lio_opcode = iocb_cmd_poll;
    request_.aio_fildes = static_cast<std::uint32_t>(watched);
    request_.aio_buf = POLLIN;
    request_.aio_flags = IOCB_FLAG_RESFD;
    request_.aio_resfd = static_cast<std::uint32_t>(eventfd);
}

bool OneShotPoll::arm() noexcept try {
    if (context_ != 0) {
        iocb* requests = &request_;
        polling_ =
            (polling_ && !collect(0)) || syscall(SYS_io_submit, context_, 1L, &requests) == 1;
        if (polling_) {
            return true;
        }
        syscall(SYS_io_destroy, std::exchange(context_, 0));
    }
    if (!wake_thread_) {
        wake_thread_ = open_eventfd();
        closed_in_child_.emplace(wake_thread_.get(), InChild::closed);
    }
    if (!thread_.joinable()) {
        thread_ = start_quiet_thread([this] { relay(); });
    }
    return polling_.exchange(true) || eventfd_write(wake_thread_.get(), 1) == 0;
} catch (const std::exception&) {
    return false;
}

void OneShotPoll::relay() noexcept {
    const auto watched = static_cast<int>(request_.aio_fildes);
    while (!stopping_) {
        std::array<pollfd, 2> waits{{{wake_thread_.get(), POLLIN, 0}, {watched, POLLIN, 0}}};
        poll(waits.data(), polling_ ? 2 : 1, -1);
        if (eventfd_t count = 0; waits[0].revents != 0) {
            eventfd_read(wake_thread_.get(), &count);
        }
        if (waits[1].revents != 0) {
            polling_ = false;
            eventfd_write(static_cast<int>(request_.aio_resfd), 1);
        }
    }
}

/// Takes the poll's completion. False if it is still to come.
bool OneShotPoll::collect(long seconds) noexcept {
    Ring* const completions = ring();
    if (fired()) {
        completions->head.store(completions->tail, std::memory_order_release);
        return true;
    }
    if (completions != nullptr && seconds == 0) {
        return false;
    }
    io_event event{};
    timespec limit{seconds, 0};
    const long count = syscall(SYS_io_getevents, context_, 1L, 1L, &event, &limit);
    return count > 0 || (count < 0 && errno != EINTR);
}

OneShotPoll::~OneShotPoll() {
    if (thread_.joinable()) {
        stopping_ = true;
        eventfd_write(wake_thread_.get(), 1);
        thread_.join();
    }
    if (context_ == 0) {
        return;
    }
    if (polling_) {
        // A cancelled poll completes a moment later, like any other.
        io_event unused{};
        syscall(SYS_io_cancel, context_, &request_, &unused);
    }
    if ((polling_ && !collect(1)) || !keep_context(context_)) {
        syscall(SYS_io_destroy, context_);
    }
}

}  // namespace xprtrdma::libnfs
