#pragma once

#include <cerrno>
#include <cstdint>
#include <memory>

#include "base/bytes.hpp"
#include "base/immovable.hpp"

namespace xprtrdma::mr {

/// Rights on a region or a window. Local reading is always allowed.
enum class Access : std::uint8_t {
    none = 0,
    local_write = 1,
    remote_read = 2,
    remote_write = 4,
    bind = 8,
    /// Not a right: the region holds headers, so its device must not use relaxed ordering.
    ordered = 16,
};

constexpr Access operator|(Access a, Access b) {
    return static_cast<Access>(static_cast<unsigned>(a) | static_cast<unsigned>(b));
}

constexpr bool allows(Access rights, Access wanted) {
    return (static_cast<unsigned>(rights) & static_cast<unsigned>(wanted)) != 0;
}

/// Registered memory. The peer addresses it by `rkey` and virtual address.
struct Region {
    void* handle = nullptr;
    std::uint32_t lkey = 0;
    std::uint32_t rkey = 0;
};

/// A type 2 memory window. The owner chooses the low 8 bits of `key` at each bind.
struct Window {
    void* handle = nullptr;
    std::uint32_t key = 0;
};

/// Bytes in pages that need not be adjacent. Under a key they are one run of I/O addresses, which
/// starts at the address of the first byte.
struct PageList {
    /// The address of each page.
    std::span<const std::uint64_t> physaddrs;
    /// Where the bytes begin in the first page. They fill every page between that and the last.
    std::size_t offset = 0;
    std::size_t length = 0;

    [[nodiscard]] std::uint64_t io_address() const noexcept { return physaddrs[0] + offset; }
};

/// Part of a dma-buf, which is memory of another device, such as a GPU.
struct DmabufRange {
    /// The addresses that stand for it, in calls and under its key. The processor never uses them.
    MutableBytes addresses;
    int fd = -1;
    /// Where in the dma-buf it begins.
    std::uint64_t offset = 0;
};

/// A protection domain: the scope in which keys are valid, on one device. It is all that mr/ needs
/// from a provider. Functions that can fail return 0 or an errno.
class ProtectionDomain : Immovable {
public:
    virtual ~ProtectionDomain() = default;

    /// The device's name.
    [[nodiscard]] virtual const char* name() const noexcept = 0;
    /// Whether it is of no more use, because its device was removed or because the kernel no longer
    /// takes this process for the one that opened the device.
    [[nodiscard]] virtual bool lost() const noexcept { return false; }
    /// Whether its regions count against `ulimit -l`.
    [[nodiscard]] virtual bool locks_memory() const noexcept { return true; }
    /// Whether register_pages() and Bind::pages work.
    [[nodiscard]] virtual bool maps_page_lists() const noexcept { return false; }
    /// Whether the device checks a peer's access against the window's bounds. If not, a window's
    /// key opens the whole region that the window is bound to.
    [[nodiscard]] virtual bool enforces_window_bounds() const noexcept { return true; }
    /// Whether the memory that an RDMA Read fills needs the right remote_write.
    [[nodiscard]] virtual bool reads_need_remote_write() const noexcept { return false; }
    /// Whether several threads may register and deregister at once, while others use it.
    [[nodiscard]] virtual bool any_thread_may_register() const noexcept { return true; }
    /// Where any_thread_may_register() is false, returns the thread-safe protection domain in which
    /// the application's memory is registered instead, with these rights. Its regions work here
    /// too. Otherwise returns null. Throws std::bad_alloc.
    virtual std::shared_ptr<ProtectionDomain> shared_part(Access /*access*/) { return nullptr; }

    virtual int register_region(MutableBytes memory, Access access, Region& region) noexcept = 0;
    /// The list's array stays unchanged until the region is deregistered.
    virtual int register_pages(const PageList& /*pages*/, Access /*access*/,
                               Region& /*region*/) noexcept {
        return EOPNOTSUPP;
    }
    virtual int register_dmabuf(const DmabufRange& /*range*/, Access /*access*/,
                                Region& /*region*/) noexcept {
        return EOPNOTSUPP;
    }
    /// On success the device has stopped using the memory. Fails while a window is bound to it.
    virtual int deregister_region(const Region& region) noexcept = 0;

    virtual int allocate_window(Window& window) noexcept = 0;
    /// Also revokes the window if it is bound.
    virtual void free_window(const Window& window) noexcept = 0;
};

struct Bind {
    Window window;  ///< with the key that it is to have
    Region region;
    MutableBytes memory;
    Access access = Access::none;
    /// If not null, the window covers these pages, and `region` and `memory` are not used. The list
    /// stays unchanged until the window is invalidated or freed.
    const PageList* pages = nullptr;
};

/// The send queue, as far as windows need it. Requests are staged and run in order.
class WindowQueue : Immovable {
public:
    virtual ~WindowQueue() = default;

    virtual void bind(const Bind& bind) noexcept = 0;
    virtual void invalidate(std::uint32_t key) noexcept = 0;
};

}  // namespace xprtrdma::mr
