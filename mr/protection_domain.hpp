#pragma once

#include <cstdint>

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

/// One protection domain on one device: all that mr/ needs from a provider.
/// Functions that can fail return 0 or an errno.
class ProtectionDomain : Immovable {
public:
    virtual ~ProtectionDomain() = default;

    [[nodiscard]] virtual const char* name() const noexcept = 0;

    virtual int register_region(MutableBytes memory, Access access, Region& region) noexcept = 0;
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
};

/// The send queue, as far as windows need it. Requests are staged and run in order.
class WindowQueue : Immovable {
public:
    virtual ~WindowQueue() = default;

    virtual void bind(const Bind& bind) noexcept = 0;
    virtual void invalidate(std::uint32_t key) noexcept = 0;
};

}  // namespace xprtrdma::mr
