#include "rpc/libnfs/read_buffers.hpp"

#include <bit>

namespace xprtrdma::libnfs {
namespace {

/// Shorter READs are copied out of the transport's own pools, or are cheap to pin for each call.
constexpr std::size_t worth_registering = 128 * kib;
/// Buffers take at most this fraction of maxpinned. With all else that is registered, they take at
/// most as much of the process's limit on locked memory. The rest is left to the transports.
constexpr std::size_t share_of_limit = 4;
/// How many spares are compared with a READ before a new buffer is made for it.
constexpr std::size_t spares_searched = 64;

std::size_t buffer_size_for(std::size_t length) noexcept {
    return std::max(std::bit_ceil(length), page_size());
}

std::size_t size_of(const ReadBuffers::Buffer& buffer) noexcept {
    return buffer.pages.memory().size();
}

}  // namespace

void ReadBuffers::bind(rpc::Client& client, rpc::LockedMemory& process) noexcept {
    client_ = &client;
    process_ = &process;
    memlock_ = process.read_limit();
    quota_ = client.options().transport.memory.max_pinned / share_of_limit;
}

void ReadBuffers::unbind() noexcept {
    client_ = nullptr;
    quota_ = 0;
    shrink_spares_to(0);
}

void ReadBuffers::unbind(Lease& lease) noexcept {
    for (Buffer& buffer : lease) {
        forget_registration(buffer);
    }
}

bool ReadBuffers::has_room(std::size_t length) const noexcept {
    return leased_bytes_ + buffer_size_for(length) <= busy_limit;
}

void ReadBuffers::take(Lease& lease, std::size_t length) {
    const std::size_t size = buffer_size_for(length);
    auto spare = spares_.begin();
    for (std::size_t i = 1; i < spares_searched && spare != spares_.end(); ++i, ++spare) {
        if (size_of(*spare) == size) {
            break;
        }
    }
    if (spare != spares_.end() && size_of(*spare) == size) {
        lease.splice(lease.end(), spares_, spare);
        spare_bytes_ -= size;
    } else {
        shrink_spares_to(busy_limit - std::min(leased_bytes_ + size, busy_limit));
        lease.push_back({Pages(size)});
    }
    leased_bytes_ += size;
    if (length >= worth_registering && !lease.front().registered) {
        try_register(lease.front());
    }
}

void ReadBuffers::give_back(Lease& lease) noexcept {
    if (!lease.empty()) {
        leased_bytes_ -= size_of(lease.front());
        spare_bytes_ += size_of(lease.front());
        spares_.splice(spares_.begin(), lease);
    }
}

void ReadBuffers::on_idle() noexcept {
    shrink_spares_to(idle_limit);
    if (memlock_ != SIZE_MAX && registered_bytes_ > 0) {
        for (Buffer& buffer : spares_) {
            deregister(buffer);
        }
    }
}

void ReadBuffers::abandon_spares() noexcept {
    for (Buffer& buffer : spares_) {
        deregister(buffer);
        // Other memory may lie at its address by now.
        buffer.pages.forget();
    }
    spares_.clear();
    spare_bytes_ = 0;
}

void ReadBuffers::shrink_spares_to(std::size_t limit) noexcept {
    while (spare_bytes_ > limit) {
        deregister(spares_.back());
        spare_bytes_ -= size_of(spares_.back());
        spares_.pop_back();
    }
}

// A buffer that is not registered still works: each call pins it, or waits until it can.
void ReadBuffers::try_register(Buffer& buffer) noexcept {
    const std::size_t size = size_of(buffer);
    if (registered_bytes_ + size > quota_ ||
        process_->registered() + size > memlock_ / share_of_limit) {
        return;
    }
    try {
        const rpc::Client::Use use(*client_);
        client_->register_memory(buffer.pages.memory());
        registered_bytes_ += size;
        buffer.registered = true;
    } catch (...) {
        // Trying again would add a failed system call to every READ.
        quota_ = registered_bytes_;
    }
}

void ReadBuffers::deregister(Buffer& buffer) noexcept {
    if (buffer.registered && client_ != nullptr) {
        // It fails only for memory that a call uses, and no call uses a spare.
        rpc::guarded([&] {
            const rpc::Client::Use use(*client_);
            client_->deregister_memory(buffer.pages.memory().data());
        });
    }
    forget_registration(buffer);
}

void ReadBuffers::forget_registration(Buffer& buffer) noexcept {
    if (std::exchange(buffer.registered, false)) {
        registered_bytes_ -= size_of(buffer);
    }
}

}  // namespace xprtrdma::libnfs
