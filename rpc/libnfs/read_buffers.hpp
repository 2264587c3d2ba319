#pragma once

#include <list>

#include "base/pages.hpp"
#include "rpc/client/client.hpp"

namespace xprtrdma::libnfs {

/// The memory in which a context's READs are placed when libnfs lends none: always before libnfs 6,
/// and in any release without hints.
///
/// A buffer is less than twice as long as its READ, and at least a page. Large ones are kept
/// registered from one READ to the next. An idle context cannot be asked to give locked memory
/// back, so it keeps them registered only in a process that has no limit on locked memory.
class ReadBuffers : Immovable {
public:
    /// The most that a context's buffers take together, unless its caller overrides has_room().
    static constexpr std::size_t busy_limit = 32 * mib;
    /// The most that a context keeps when it has no call.
    static constexpr std::size_t idle_limit = 4 * mib;

    struct Buffer {
        Pages pages;
        bool registered = false;
    };
    /// One buffer or none. A buffer moves between lists, so that reusing it allocates nothing.
    using Lease = std::list<Buffer>;

    /// Buffers may be registered with `client` until unbind(). `process` counts what that pins.
    void bind(rpc::Client& client, rpc::LockedMemory& process) noexcept;
    /// The client has been closed, which has ended its registrations.
    void unbind() noexcept;
    /// Says the same of a buffer that is in use.
    void unbind(Lease& lease) noexcept;

    [[nodiscard]] bool has_room(std::size_t length) const noexcept;
    /// Fills an empty lease. Throws std::bad_alloc.
    void take(Lease& lease, std::size_t length);
    /// The buffer's call must have passed the fence. This makes no call to the client.
    void give_back(Lease& lease) noexcept;
    /// The context has no call left.
    void on_idle() noexcept;
    /// For a child process. Before Linux 5.12, memory that its parent pinned is not mapped there.
    void abandon_spares() noexcept;

private:
    XPRTRDMA_SLOW_PATH void shrink_spares_to(std::size_t limit) noexcept;
    XPRTRDMA_SLOW_PATH void try_register(Buffer& buffer) noexcept;
    XPRTRDMA_SLOW_PATH void deregister(Buffer& buffer) noexcept;
    void forget_registration(Buffer& buffer) noexcept;

    rpc::Client* client_ = nullptr;
    const rpc::LockedMemory* process_ = nullptr;
    /// Its limit, or SIZE_MAX.
    std::size_t memlock_ = 0;
    /// How much may be registered, and how much is.
    std::size_t quota_ = 0;
    std::size_t registered_bytes_ = 0;

    /// The most recently used first.
    std::list<Buffer> spares_;
    std::size_t spare_bytes_ = 0;
    std::size_t leased_bytes_ = 0;
};

}  // namespace xprtrdma::libnfs
