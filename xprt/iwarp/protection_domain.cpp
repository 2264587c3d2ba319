#include "xprt/iwarp/protection_domain.hpp"

#include <sys/random.h>

#include <cerrno>
#include <new>

namespace xprtrdma::xprt::iwarp {
namespace {

using mr::Access;

constexpr std::size_t first_slots = 64;
/// Leaves fifteen of every sixteen 24-bit indexes unused.
constexpr std::size_t max_keys = std::size_t{1} << 20;

void revoke(TaggedBuffer& tagged) {
    ++tagged.epoch;
    if (tagged.region != nullptr) {
        --std::exchange(tagged.region, nullptr)->windows;
    }
}

}  // namespace

ProtectionDomain::ProtectionDomain() : slots_(first_slots), slot_mask_(first_slots - 1) {}

int ProtectionDomain::register_region(MutableBytes memory, Access access,
                                      mr::Region& region) noexcept {
    if (memory.empty() ||
        (allows(access, Access::remote_write) && !allows(access, Access::local_write))) {
        return EINVAL;
    }
    TaggedBuffer* tagged = nullptr;
    if (const int code = allocate(tagged)) {
        return code;
    }
    tagged->window = false;
    tagged->memory = memory;
    tagged->access = access;
    region = {tagged, tagged->key, tagged->key};
    return 0;
}

int ProtectionDomain::deregister_region(const mr::Region& region) noexcept {
    TaggedBuffer* tagged = find(region.lkey);
    if (tagged == nullptr || tagged->window) {
        return EINVAL;
    }
    if (tagged->windows != 0) {
        return EBUSY;
    }
    release(*tagged);
    return 0;
}

int ProtectionDomain::allocate_window(mr::Window& window) noexcept {
    TaggedBuffer* tagged = nullptr;
    if (const int code = allocate(tagged)) {
        return code;
    }
    tagged->window = true;
    window = {tagged, tagged->key};
    return 0;
}

void ProtectionDomain::free_window(const mr::Window& window) noexcept {
    TaggedBuffer* tagged = slots_[slot_of(window.key)];
    if (tagged != nullptr && tagged == window.handle && tagged->window) {
        release(*tagged);
    }
}

const char* ProtectionDomain::bind(const mr::Bind& bind, StreamId stream) noexcept {
    TaggedBuffer* window = slots_[slot_of(bind.window.key)];
    if (window == nullptr || !window->window || window->key >> 8 != bind.window.key >> 8)
        [[unlikely]] {
        return "a bind named no window";
    }
    if (window->region != nullptr) [[unlikely]] {
        return "a bind named a window that is still bound";
    }
    TaggedBuffer* region = find(bind.region.lkey);
    if (region == nullptr || region->window || !allows(region->access, Access::bind)) [[unlikely]] {
        return "a bind named no region that allows windows";
    }
    if (!covers(*region, bind.memory)) [[unlikely]] {
        return "a bind reached outside its region";
    }
    if (allows(bind.access, Access::remote_write) && !allows(region->access, Access::local_write))
        [[unlikely]] {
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

bool ProtectionDomain::invalidate_locally(std::uint32_t key, StreamId stream) noexcept {
    const TaggedBuffer* tagged = find(key);
    return (tagged != nullptr && tagged->window && tagged->region == nullptr) ||
           invalidate_remotely(key, stream);
}

bool ProtectionDomain::invalidate_remotely(std::uint32_t key, StreamId stream) noexcept {
    TaggedBuffer* tagged = find(key);
    if (tagged == nullptr || tagged->region == nullptr || tagged->stream != stream) [[unlikely]] {
        return false;
    }
    revoke(*tagged);
    return true;
}

Permit ProtectionDomain::permit(const Remote& target, std::uint32_t length, Access access,
                                StreamId stream) const noexcept {
    const TaggedBuffer* tagged = find(target.key);
    if (tagged == nullptr || (tagged->window && tagged->region == nullptr)) [[unlikely]] {
        return {Refusal::key};
    }
    if (tagged->window && tagged->stream != stream) [[unlikely]] {
        return {Refusal::stream};
    }
    if (!allows(tagged->access, access)) [[unlikely]] {
        return {Refusal::access};
    }
    if (target.offset + length < target.offset) [[unlikely]] {
        return {Refusal::wrap};
    }
    if (!covers(*tagged, target.offset, length)) [[unlikely]] {
        return {Refusal::bounds};
    }
    return {Refusal::none,
            tagged->memory.subspan(target.offset - address_of(tagged->memory.data())),
            Ticket(*tagged)};
}

int ProtectionDomain::allocate(TaggedBuffer*& tagged) noexcept {
    if (unused_.empty()) {
        if (tagged_.size() == max_keys) {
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
    tagged = &unused_.pop_back();
    tagged->key = key;
    slots_[slot_of(key)] = tagged;
    return 0;
}

// The table stays at most half full, so a key takes two draws at worst, on average.
void ProtectionDomain::grow() {
    if (tagged_.size() == slots_.size() / 2) {
        const auto before = std::exchange(slots_, std::vector<TaggedBuffer*>(slots_.size() * 2));
        slot_mask_ = slots_.size() - 1;
        for (TaggedBuffer* tagged : before) {
            if (tagged != nullptr) {
                slots_[slot_of(tagged->key)] = tagged;
            }
        }
    }
    unused_.push_back(tagged_.emplace_back());
}

int ProtectionDomain::draw_key(std::uint32_t& key) noexcept {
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

void ProtectionDomain::release(TaggedBuffer& tagged) noexcept {
    revoke(tagged);
    slots_[slot_of(tagged.key)] = nullptr;
    unused_.push_back(tagged);
}

}  // namespace xprtrdma::xprt::iwarp
