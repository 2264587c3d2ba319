#include "rpc/libnfs/direct_wait.hpp"

#include <array>
#include <memory>

#include "base/cancellation.hpp"
#include "rpc/libnfs/index.hpp"

namespace xprtrdma::libnfs {
namespace {

constinit Index<DirectWait> waits_by_socket;

DirectWait* wait_for(int socket) noexcept {
    return waits_by_socket.find(static_cast<std::uint64_t>(socket));
}

}  // namespace

DirectWait* DirectWait::for_poll(const pollfd* waits, nfds_t count) noexcept {
    const bool usual = count == 1 && waits != nullptr && (waits->events & ~POLLOUT) == POLLIN;
    DirectWait* const wait = usual ? wait_for(waits->fd) : nullptr;
    return wait != nullptr && wait->transport_ >= 0 ? wait : nullptr;
}

DirectWait& DirectWait::open(int socket, int transport, int kick) {
    DirectWait* wait = wait_for(socket);
    if (wait == nullptr) {
        auto made = std::make_unique<DirectWait>();
        waits_by_socket.insert(static_cast<std::uint64_t>(socket), *made);
        wait = made.release();
    }
    // The channel may have had news before it had this socket.
    wait->news_ = true;
    wait->used_ = false;
    wait->kick_ = kick;
    wait->transport_ = transport;
    return *wait;
}

int DirectWait::poll(pollfd& wait, int timeout_ms) {
    used_.store(true, std::memory_order_relaxed);
    // The socket is always writable. A program that always asks for that must still hear of
    // replies, so at least every other call goes to the kernel.
    const bool writable = (wait.events & POLLOUT) != 0;
    const bool ready = writable || news_;
    const bool alone = ready && !answered_alone_.load(std::memory_order_relaxed);
    answered_alone_.store(alone, std::memory_order_relaxed);
    const int woken = alone ? 0 : sleep(ready ? 0 : timeout_ms);
    const bool readable = woken > 0 || news_;
    wait.revents = static_cast<short>((readable ? POLLIN : 0) | (writable ? POLLOUT : 0));
    return wait.revents != 0 ? 1 : woken;
}

/// Returns what poll() does.
int DirectWait::sleep(int timeout_ms) {
    std::array<pollfd, 2> waits{{{transport_, POLLIN, 0}, {kick_, POLLIN, 0}}};
    // Whoever makes news or closes the channel from now on sees this, and kicks.
    ++sleepers_;
    const int limit = news_ || waits[0].fd < 0 ? 0 : timeout_ms;
    // A process's only thread has nobody to kick it.
    const nfds_t watched = __libc_single_threaded != 0 ? 1 : waits.size();
    const int count =
        undo_if_unwound([&] { return ::poll(waits.data(), watched, limit); }, [&] { --sleepers_; });
    --sleepers_;
    if (waits[0].revents != 0) {
        woken_.store(true, std::memory_order_relaxed);
    }
    return waits[0].fd < 0 ? 1 : count;
}

}  // namespace xprtrdma::libnfs
