#include "rpc/libnfs/doorbell.hpp"

#include <fcntl.h>

#include <cerrno>
#include <tuple>

#include "base/fault.hpp"

namespace xprtrdma::libnfs {

void Doorbell::watch(int transport) {
    if (!waker_) {
        waker_ = std::make_unique<Waker>(transport, readable_);
        transport_ = transport;
        taken_ = false;
        open_direct_wait();
    }
}

void Doorbell::unwatch() noexcept {
    if (DirectWait* const direct = direct_.exchange(nullptr)) {
        direct->close();
        direct->announce();
        kick_.signal();
    }
    waker_.reset();
    transport_ = -1;
}

void Doorbell::replace_socket(int socket) {
    if (dup3(readable_.fd(), socket, O_CLOEXEC) < 0) {
        throw Error(errno, "cannot replace libnfs's socket: %s", describe(errno));
    }
    socket_ = socket;
    open_direct_wait();
}

void Doorbell::open_direct_wait() {
    if (socket_ >= 0 && transport_ >= 0) {
        direct_ = &DirectWait::open(socket_, transport_, kick_.fd());
    }
}

void Doorbell::leave_socket() noexcept {
    socket_ = -1;
    if (DirectWait* const direct = direct_.exchange(nullptr)) {
        direct->close();
    }
}

void Doorbell::ring() noexcept {
    keep_readable();
    if (DirectWait* const direct = direct_; direct != nullptr && direct->announce()) {
        kick_.signal();
    }
}

void Doorbell::keep_readable() noexcept {
    if (!waker_ || !waker_->fired()) {
        readable_.signal();
    }
}

// What is left after one look is not lost: the descriptor stays readable, which ends the next wait.
Doorbell::Work Doorbell::take_work() noexcept {
    DirectWait* const direct = direct_;
    if (direct != nullptr && direct->take_wakeup()) {
        taken_ = true;
        return Work::ready;
    }
    if (!waker_) {
        return Work::unknown;
    }
    if ((direct != nullptr && direct->used()) || waker_->waiting()) {
        return Work::none;
    }
    if (!waker_->fired()) {
        return Work::unknown;
    }
    return std::exchange(taken_, true) ? Work::none : Work::ready;
}

void Doorbell::rest() noexcept {
    if (kick_.signalled()) {
        kick_.clear();
    }
    if (DirectWait* const direct = direct_; direct != nullptr && direct->end_round()) {
        return keep_readable();
    }
    readable_.clear();
    if (waker_) {
        waker_->arm();
    }
    taken_ = false;
}

void Doorbell::after_fork(bool torn) {
    const int socket = socket_;
    leave_socket();
    if (torn) {
        return;
    }
    // Its AIO context or its thread is the parent's.
    std::ignore = waker_.release();
    transport_ = -1;
    kick_.renew();
    readable_.renew();
    readable_.signal();
    if (socket >= 0) {
        replace_socket(socket);
    }
}

}  // namespace xprtrdma::libnfs
