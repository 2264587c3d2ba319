#include "rpc/libnfs/notifier.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>

#include <tuple>

#include "base/wakeup.hpp"
#include "rpc/libnfs/abi.hpp"
#include "rpc/libnfs/index.hpp"

namespace xprtrdma::libnfs {

/// What poll() and the notifier tell each other. There is one for each descriptor number that a
/// notifier has had, and it is never freed.
struct Notifier::Shared {
    /// What makes libnfs read next.
    enum class Cause : std::uint8_t {
        /// A wait of the program's own.
        elsewhere,
        /// poll() has reported POLLIN, and libnfs has not yet finished reading.
        poll,
        /// The same, except that libnfs may have finished without our knowing.
        either,
    };

    static Index<Shared> by_socket;
    /// poll() never finds this one.
    static Shared spare;

    // From the notifier.
    /// The transport's descriptor, or -1 if this is not in use.
    std::atomic<int> transport = -1;
    std::atomic<bool> signalled = false;
    /// Whether busy_poll is set, and a call has been written since libnfs last spun in vain.
    std::atomic<bool> may_spin = false;

    // From poll().
    std::atomic<int> sleepers = 0;
    std::atomic<Cause> cause = Cause::elsewhere;
    /// Whether it has found the transport's descriptor readable.
    std::atomic<bool> woken = false;
    /// Not 0 if it has returned without sleeping so that libnfs's read spins; then its timeout.
    std::atomic<int> spin_ms = 0;
    /// Whether the last call was answered without asking the kernel.
    std::atomic<bool> skipped_kernel = false;
};

constinit Index<Notifier::Shared> Notifier::Shared::by_socket;
constinit Notifier::Shared Notifier::Shared::spare;

namespace {

constexpr auto relaxed = std::memory_order_relaxed;

/// Throws Error.
Descriptor readable_eventfd() {
    Descriptor event = open_eventfd();
    mark_as_ours(event.get());
    eventfd_write(event.get(), 1);
    return event;
}

}  // namespace

int Notifier::poll(pollfd* waits, nfds_t count, int timeout_ms) {
    // With no time to wait, it is a loop that sleeps elsewhere and is asking what has happened.
    const bool usual =
        count == 1 && timeout_ms != 0 && waits != nullptr && (waits->events & ~POLLOUT) == POLLIN;
    Shared* const found =
        usual ? Shared::by_socket.find(static_cast<std::uint64_t>(waits->fd)) : nullptr;
    if (found == nullptr || found->transport < 0) {
        return ::poll(waits, count, timeout_ms);
    }
    Shared& shared = *found;
    const bool writable = (waits->events & POLLOUT) != 0;
    const bool spins = !writable && shared.may_spin.load(relaxed);
    shared.spin_ms.store(spins ? timeout_ms : 0, relaxed);
    // The socket is always writable. A program that always asks for that must still hear of
    // replies, so at least every other such call goes to the kernel.
    const bool ready = writable || shared.signalled;
    const bool skips = spins || (ready && !shared.skipped_kernel.load(relaxed));
    shared.skipped_kernel.store(skips, relaxed);
    const int woken = skips ? 0 : sleep(shared, ready ? 0 : timeout_ms);
    const bool readable = woken > 0 || spins || shared.signalled;
    if (readable) {
        shared.cause.store(Shared::Cause::poll, relaxed);
    }
    waits->revents = static_cast<short>((readable ? POLLIN : 0) | (writable ? POLLOUT : 0));
    return waits->revents != 0 ? 1 : woken;
}

/// Returns what ::poll() does.
int Notifier::sleep(Shared& shared, int timeout_ms) {
    // Whoever notifies or stops watching from now on sees this, and wakes the transport.
    ++shared.sleepers;
    pollfd transport{shared.transport, POLLIN, 0};
    const int limit = shared.signalled || transport.fd < 0 ? 0 : timeout_ms;
    const int count =
        undo_if_unwound([&] { return ::poll(&transport, 1, limit); }, [&] { --shared.sleepers; });
    --shared.sleepers;
    if (transport.revents != 0) {
        shared.woken.store(true, relaxed);
    }
    return transport.fd < 0 ? 1 : count;
}

Notifier::Notifier() : stops_early_(loaded_abi() != Abi::task), shared_(&Shared::spare) {
    open_eventfd();
}

/// In a child, that is the one which after_fork() has given libnfs, if the program has kept it.
void Notifier::open_eventfd() {
    socket_ = is_ours(socket_) ? socket_ : -1;
    const ForkLock lock;
    event_ = socket_ >= 0 ? Descriptor(fcntl(socket_, F_DUPFD_CLOEXEC, 0)) : readable_eventfd();
    if (!event_) {
        throw Error(errno, "cannot duplicate a descriptor: %s; check ulimit -n", describe(errno));
    }
    closed_in_child_.emplace(event_.get(), InChild::closed);
}

void Notifier::watch(rpc::Client& client) {
    if (!event_) {
        open_eventfd();
    }
    if (client_ == nullptr) {
        one_shot_ = std::make_unique<OneShotPoll>(client.fd(), event_.get());
        client_ = &client;
        share();
    }
}

void Notifier::unwatch() noexcept {
    Shared& shared = *shared_.exchange(&Shared::spare);
    shared.transport = -1;
    // A sleeper would not notice that the descriptor has been closed. One that a signal handler has
    // jumped out of is counted for good, so it is not waited for long.
    for (int tries = 0; client_ != nullptr && shared.sleepers > 0 && tries < 1000; ++tries) {
        client_->wake_owner();
        usleep(1000);
    }
    one_shot_.reset();
    client_ = nullptr;
    state_ = State::signalled;
    signal();
}

void Notifier::replace_socket(int socket) {
    if (dup3(event_.get(), socket, O_CLOEXEC) < 0) {
        throw Error(errno, "cannot replace libnfs's socket: %s", describe(errno));
    }
    socket_ = socket;
    share();
    // libnfs stopped reading at an end of file, and has to come back.
    reading_ = false;
    notify();
}

/// Lets poll() sleep on the transport. Throws std::bad_alloc.
void Notifier::share() {
    if (socket_ < 0 || client_ == nullptr) {
        return;
    }
    const auto key = static_cast<std::uint64_t>(socket_);
    if (Shared::by_socket.find(key) == nullptr) {
        auto made = std::make_unique<Shared>();
        Shared::by_socket.insert(key, *made);
        std::ignore = made.release();
    }
    Shared& shared = *Shared::by_socket.find(key);
    shared.signalled = state_ == State::signalled;
    shared.cause = Shared::Cause::elsewhere;
    shared.may_spin = false;
    shared.spin_ms = 0;
    shared.transport = client_->fd();
    shared_ = &shared;
}

void Notifier::leave_socket() noexcept {
    socket_ = -1;
    shared_.exchange(&Shared::spare)->transport = -1;
}

// Each look at the transport is a system call, so there is one for each wake-up. What is left after
// it is not lost: the transport's descriptor stays readable, which ends the next wait.
void Notifier::run_transport() {
    Shared& shared = *shared_;
    reading_ = true;
    if (const int limit = shared.spin_ms.load(relaxed); limit != 0) {
        shared.spin_ms.store(0, relaxed);
        shared.may_spin.store(client_->spin(limit) > 0, relaxed);
    } else if (shared.woken.load(relaxed)) {
        shared.woken.store(false, relaxed);
        client_->process_readable();
    } else if (shared.cause.load(relaxed) == Shared::Cause::poll) {
        return;
    } else if (state_ == State::armed && one_shot_->fired()) {
        client_->process_readable();
    } else if (state_ != State::armed || !one_shot_->waiting()) {
        client_->process(0);
    }
}

void Notifier::notify() noexcept {
    if (state_ != State::signalled) {
        enter(State::signalled);
    }
    if (reading_) {
        return;
    }
    signal();
    if (client_ != nullptr && shared_.load()->sleepers > 0) {
        const rpc::Client::Use use(*client_, std::nothrow);
        client_->wake_owner();
    }
}

void Notifier::on_written() noexcept {
    Shared& shared = *shared_;
    if (client_ != nullptr && client_->options().busy_poll > Duration::zero()) {
        shared.may_spin.store(true, relaxed);
    }
    // libnfs may have spent the last event on finishing its connect, or have stopped with replies
    // unread, to calls that it had given up on.
    if ((stops_early_ || !reading_) && state_ == State::signalled &&
        shared.cause.load(relaxed) == Shared::Cause::elsewhere) {
        signal();
    }
}

void Notifier::on_replies_read(bool more) noexcept {
    Shared& shared = *shared_;
    if (!stops_early_ || more) {
        return;
    }
    reading_ = false;
    const bool polled = shared.cause.load(relaxed) == Shared::Cause::poll;
    shared.cause.store(polled ? Shared::Cause::either : Shared::Cause::elsewhere, relaxed);
    if (!polled) {
        enter(State::armed);
    }
}

void Notifier::on_nothing_read(bool busy) noexcept {
    Shared& shared = *shared_;
    const Shared::Cause cause = shared.cause.exchange(Shared::Cause::elsewhere, relaxed);
    enter(cause == Shared::Cause::elsewhere ? State::armed : State::direct);
    // If it was the program's own wait after all, this brings it back once more.
    if (cause == Shared::Cause::either) {
        signal();
    }
    reading_ = false;
    if (!busy) {
        shared.may_spin.store(false, relaxed);
    }
}

XPRTRDMA_SIDE_PATH void Notifier::enter(State state) noexcept {
    const bool quiet = state_ == State::armed && one_shot_ && !one_shot_->fired();
    if (state != State::armed && quiet) {
        signal();
    } else if (state == State::armed && !(quiet && one_shot_->waiting())) {
        eventfd_t count = 0;
        eventfd_read(event_.get(), &count);
        // If nothing can watch the transport, libnfs has to read again at once.
        if (one_shot_ && !one_shot_->arm()) {
            signal();
        }
    }
    state_ = state;
    shared_.load()->signalled = state == State::signalled;
}

XPRTRDMA_SIDE_PATH void Notifier::signal() noexcept {
    const CancelGuard no_cancel;
    eventfd_write(event_.get(), 1);
}

void Notifier::after_fork() noexcept {
    Shared& shared = *shared_.exchange(&Shared::spare);
    shared.transport = -1;
    shared.sleepers = 0;
    client_ = nullptr;
    state_ = State::signalled;
    reading_ = false;
    // Its AIO context or its thread is the parent's, and the ForkRule has closed the other.
    std::ignore = one_shot_.release();
    event_.release();
    const auto replace = [this] { return dup3(readable_eventfd().get(), socket_, O_CLOEXEC); };
    if (!is_ours(socket_) || rpc::guarded(replace) < 0) {
        socket_ = -1;
    }
}

}  // namespace xprtrdma::libnfs
