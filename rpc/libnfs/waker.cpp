#include "rpc/libnfs/waker.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <csignal>

#include "base/wakeup.hpp"

namespace xprtrdma::libnfs {
namespace {

void drain(int event) noexcept {
    eventfd_t count = 0;
    eventfd_read(event, &count);
}

/// A thread started meanwhile takes none of the application's signals.
class SignalsBlocked : Immovable {
public:
    SignalsBlocked() noexcept {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before_);
    }
    ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

private:
    sigset_t before_{};
};

}  // namespace

EventFd::EventFd() : event_(open_eventfd()) {}

void EventFd::signal() noexcept {
    if (!std::exchange(signalled_, true)) {
        const CancelGuard no_cancel;
        eventfd_write(fd(), 1);
    }
}

void EventFd::clear() noexcept {
    signalled_ = false;
    drain(fd());
}

void EventFd::renew() {
    event_ = Descriptor();
    signalled_ = false;
    event_ = open_eventfd();
}

Waker::Waker(int watched, EventFd& target) noexcept
    : watched_(watched), target_(target), aio_(watched, target.fd()) {
    arm();
}

Waker::~Waker() {
    if (thread_.joinable()) {
        stopping_ = true;
        eventfd_write(wake_thread_.get(), 1);
        thread_.join();
    }
}

void Waker::arm() noexcept {
    if (aio_.arm()) {
        return;
    }
    try {
        if (!thread_.joinable()) {
            start_thread();
        }
        if (!armed_.exchange(true)) {
            eventfd_write(wake_thread_.get(), 1);
        }
    } catch (...) {
        // Without a thread, the only way not to miss a reply is to make libnfs read again at once.
        target_.signal();
    }
}

void Waker::start_thread() {
    wake_thread_ = open_eventfd();
    const SignalsBlocked blocked;
    thread_ = std::thread([this] { relay(); });
}

void Waker::relay() noexcept {
    while (!stopping_) {
        std::array<pollfd, 2> waits{{{wake_thread_.get(), POLLIN, 0}, {watched_, POLLIN, 0}}};
        poll(waits.data(), armed_ ? 2 : 1, -1);
        if (waits[0].revents != 0) {
            drain(wake_thread_.get());
        }
        if (waits[1].revents != 0) {
            armed_ = false;
            eventfd_write(target_.fd(), 1);
        }
    }
}

}  // namespace xprtrdma::libnfs
