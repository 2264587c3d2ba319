#include "xprt/iwarp/device.hpp"

#include <sys/random.h>

#include <cerrno>
#include <new>

namespace xprtrdma::xprt::iwarp {
namespace {

using mr::Access;

constexpr std::size_t first_slots = 64;
/// Leaves fifteen of every sixteen 24-bit indexes unused.
constexpr std::size_t max_grants = std::size_t{1} << 20;

void revoke(Grant& grant) {
    ++grant.epoch;
    if (grant.region != nullptr) {
        --std::exchange(grant.region, nullptr)->windows;
    }
}

}  // namespace

Device::Device() : slots_(first_slots) {}

int Device::register_region(MutableBytes memory, Access access, mr::Region& region) noexcept {
    if (memory.empty() ||
        (allows(access, Access::remote_write) && !allows(access, Access::local_write))) {
        return EINVAL;
    }
    Grant* grant = nullptr;
    if (const int code = allocate(grant)) {
        return code;
    }
    grant->window = false;
    grant->memory = memory;
    grant->access = access;
    region = {grant, grant->key, grant->key};
    return 0;
}

int Device::deregister_region(const mr::Region& region) noexcept {
    Grant* grant = find(region.lkey);
    if (grant == nullptr || grant->window) {
        return EINVAL;
    }
    if (grant->windows != 0) {
        return EBUSY;
    }
    release(*grant);
    return 0;
}

int Device::allocate_window(mr::Window& window) noexcept {
    Grant* grant = nullptr;
    if (const int code = allocate(grant)) {
        return code;
    }
    grant->window = true;
    window = {grant, grant->key};
    return 0;
}

void Device::free_window(const mr::Window& window) noexcept {
    Grant* grant = slots_[slot_of(window.key)];
    if (grant != nullptr && grant == window.handle && grant->window) {
        release(*grant);
    }
}

const char* Device::bind(const mr::Bind& bind, StreamId stream) noexcept {
    Grant* window = slots_[slot_of(bind.window.key)];
    if (window == nullptr || !window->window || window->key >> 8 != bind.window.key >> 8) {
        return "a bind named no window";
    }
    if (window->region != nullptr) {
        return "a bind named a window that is still bound";
    }
    Grant* region = find(bind.region.lkey);
    if (region == nullptr || region->window || !allows(region->access, Access::bind)) {
        return "a bind named no region that allows windows";
    }
    if (!covers(*region, bind.memory)) {
        return "a bind reached outside its region";
    }
    if (allows(bind.access, Access::remote_write) && !allows(region->access, Access::local_write)) {
        return "a bind asked for writing in a read-only region";
    }
    window->key = bind.window.key;
    window->memory = bind.memory;
    window->access = bind.access;
    window->stream = stream;
    window->region = region;
    ++region->windows;
    return nullptr;
}

bool Device::invalidate_locally(std::uint32_t key, StreamId stream) noexcept {
    const Grant* grant = find(key);
    return (grant != nullptr && grant->window && grant->region == nullptr) ||
           invalidate_remotely(key, stream);
}

bool Device::invalidate_remotely(std::uint32_t key, StreamId stream) noexcept {
    Grant* grant = find(key);
    if (grant == nullptr || grant->region == nullptr || grant->stream != stream) {
        return false;
    }
    revoke(*grant);
    return true;
}

Permit Device::permit(const Remote& target, std::uint32_t length, Access access,
                      StreamId stream) const noexcept {
    const Grant* grant = find(target.key);
    if (grant == nullptr || (grant->window && grant->region == nullptr)) {
        return {Refusal::key};
    }
    if (grant->window && grant->stream != stream) {
        return {Refusal::stream};
    }
    if (!allows(grant->access, access)) {
        return {Refusal::access};
    }
    if (target.offset + length < target.offset) {
        return {Refusal::wrap};
    }
    if (!covers(*grant, target.offset, length)) {
        return {Refusal::bounds};
    }
    return {Refusal::none, grant->memory.subspan(target.offset - address_of(grant->memory.data())),
            Lease(*grant)};
}

int Device::allocate(Grant*& grant) noexcept {
    if (unused_.empty()) {
        if (grants_.size() == max_grants) {
            return ENOMEM;
        }
        try {
            grow();
        } catch (const std::bad_alloc&) {
            return ENOMEM;
        }
    }
    std::uint32_t key = 0;
    if (const int code = draw_key(key)) {
        return code;
    }
    grant = &unused_.pop_back();
    grant->key = key;
    slots_[slot_of(key)] = grant;
    return 0;
}

// The table stays at most half full, so a key takes two draws at worst, on average.
void Device::grow() {
    if (grants_.size() == slots_.size() / 2) {
        for (Grant* grant : std::exchange(slots_, std::vector<Grant*>(slots_.size() * 2))) {
            if (grant != nullptr) {
                slots_[slot_of(grant->key)] = grant;
            }
        }
    }
    unused_.push_back(grants_.emplace_back());
}

int Device::draw_key(std::uint32_t& key) noexcept {
    do {
        while (random_left_ == 0) {
            // Up to 256 bytes arrive whole, or not at all.
            static_assert(sizeof random_ <= 256);
            if (getrandom(random_.data(), sizeof random_, 0) > 0) {
                random_left_ = random_.size();
            } else if (errno != EINTR) {
                return errno;
            }
        }
        key = random_[--random_left_];
        // Peers take a key of zero to mean none.
    } while (key >> 8 == 0 || slots_[slot_of(key)] != nullptr);
    return 0;
}

void Device::release(Grant& grant) noexcept {
    revoke(grant);
    slots_[slot_of(grant.key)] = nullptr;
    unused_.push_back(grant);
}

}  // namespace xprtrdma::xprt::iwarp
