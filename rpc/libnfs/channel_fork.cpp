// How a channel goes on in a child process.

#include "rpc/libnfs/channel.hpp"

namespace xprtrdma::libnfs {

void Channel::after_fork() noexcept {
    torn_ = torn_ || !std::unique_lock(mutex_, std::try_to_lock).owns_lock();
    if (torn_ || !readable_) {
        return;
    }
    // The eventfd is the parent's. A new one, which is readable, makes libnfs call the channel.
    rpc::guarded([this] {
        readable_->renew();
        readable_->signal();
        if (socket_ >= 0) {
            replace_socket(socket_);
        }
    });
}

void Channel::restart_in_child() noexcept {
    if (!readable_) {
        return;  // It has never been open.
    }
    // Its AIO context or its thread is the parent's.
    std::ignore = waker_.release();
    try {
        if (client_ && !shut_) {
            client_->connect_anew_if_inherited();
            waker_ = std::make_unique<Waker>(client_->fd(), *readable_);
        }
    } catch (...) {
        report();
    }
    // The replies to these go to the parent.
    while (!in_transport_.empty()) {
        lose(in_transport_.front());
    }
    if (waker_) {
        buffers_.abandon_spares();
    } else {
        // The application may still have a pointer to the client. libnfs's next connect makes
        // another.
        std::ignore = client_.release();
        close_transport();
    }
}

}  // namespace xprtrdma::libnfs
