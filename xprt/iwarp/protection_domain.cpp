#include "xprt/iwarp/protection_domain.hpp"

#include <sys/random.h>

#include <cerrno>
#include <new>

#include "xprt/iwarp/shared_regions.hpp"

namespace xprtrdma::xprt::iwarp {
namespace {

using mr::Access;

constexpr std::size_t first_slots = 64;
/// Leaves seven of every eight 23-bit indexes unused.
constexpr std::size_t max_keys = std::size_t{1} << 20;

void revoke(TaggedBuffer& tagged) {
    tagged.epoch.store(tagged.epoch + 1, std::memory_order_relaxed);
    tagged.bound = false;
    if (tagged.region != nullptr) {
        --std::exchange(tagged.region, nullptr)->windows;
    }
}

void cover(TaggedBuffer& tagged, Bytes memory) {
    tagged.start = address_of(memory.data());
    tagged.length = memory.size();
    tagged.pages = {};
}

void cover(TaggedBuffer& tagged, const mr::PageList& pages) {
    tagged.start = pages.io_address();
    tagged.length = pages.length;
    tagged.pages = pages;
}

}  // namespace

ProtectionDomain::ProtectionDomain(std::uint32_t key_bit)
    : slots_(first_slots), slot_mask_(first_slots - 1), key_bit_(key_bit) {}

ProtectionDomain::ProtectionDomain(std::shared_ptr<SharedRegions> shared) : ProtectionDomain() {
    shared_ = std::move(shared);
}

ProtectionDomain::~ProtectionDomain() = default;

std::shared_ptr<mr::ProtectionDomain> ProtectionDomain::shared_part(Access access) {
    if (shared_ && !reader_ && allows(access, Access::remote_read | Access::remote_write)) {
        reader_ = std::make_unique<KeyReader>(*shared_);
    }
    return shared_;
}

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
    cover(*tagged, memory);
    tagged->access = access;
    region = {tagged, tagged->key, tagged->key};
    return 0;
}

int ProtectionDomain::register_pages(const mr::PageList& pages, Access access,
                                     mr::Region& region) noexcept {
    const int code =
        register_region({pointer_to(pages.io_address()), pages.length}, access, region);
    if (code == 0) {
        cover(*static_cast<TaggedBuffer*>(region.handle), pages);
    }
    return code;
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
    if (window == nullptr || !window->window || window->key >> 8 != bind.window.key >> 8) {
        return "a bind named no window";
    }
    if (window->bound) {
        return "a bind named a window that is still bound";
    }
    if (bind.pages != nullptr) {
        cover(*window, *bind.pages);
    } else {
        const bool shared = shared_ && (bind.region.lkey & shared_key_bit) != 0;
        TaggedBuffer* region =
            shared ? static_cast<TaggedBuffer*>(bind.region.handle) : find(bind.region.lkey);
        if (region == nullptr || region->window || !allows(region->access, Access::bind)) {
            return "a bind named no region that allows windows";
        }
        if (!covers(*region, bind.memory)) {
            return "a bind reached outside its region";
        }
        if (allows(bind.access, Access::remote_write) &&
            !allows(region->access, Access::local_write)) {
            return "a bind asked for writing in a read-only region";
        }
        cover(*window, bind.memory);
        // Windows are not counted in a shared region, because threads would contend for that count.
        // The call's hold keeps such a region registered instead.
        if (!shared) {
            window->region = region;
            ++region->windows;
        }
    }
    window->key = bind.window.key;
    window->access = bind.access;
    window->stream = stream;
    window->bound = true;
    return nullptr;
}

bool ProtectionDomain::invalidate_locally(std::uint32_t key, StreamId stream) noexcept {
    const TaggedBuffer* tagged = find(key);
    return (tagged != nullptr && tagged->window && !tagged->bound) ||
           invalidate_remotely(key, stream);
}

bool ProtectionDomain::invalidate_remotely(std::uint32_t key, StreamId stream) noexcept {
    TaggedBuffer* tagged = find(key);
    if (tagged == nullptr || !tagged->bound || tagged->stream != stream) {
        return false;
    }
    revoke(*tagged);
    return true;
}

/// It names nothing if no region or window has this key.
Ticket ProtectionDomain::ticket_for(std::uint32_t key) const noexcept {
    if (const TaggedBuffer* own = find(key)) {
        return Ticket(*own);
    }
    const Ticket* shared = reader_ ? reader_->find(key) : nullptr;
    return shared != nullptr ? *shared : Ticket();
}

Permit ProtectionDomain::permit(const Remote& target, std::uint32_t length, Access access,
                                StreamId stream) const noexcept {
    const Ticket ticket = ticket_for(target.key);
    const TaggedBuffer* tagged = ticket.tagged();
    if (tagged == nullptr || (tagged->window && !tagged->bound)) {
        return {Refusal::key};
    }
    if (tagged->window && tagged->stream != stream) {
        return {Refusal::stream};
    }
    if (!allows(tagged->access, access)) {
        return {Refusal::access};
    }
    if (target.offset + length < target.offset) {
        return {Refusal::wrap};
    }
    if (!covers(*tagged, target.offset, length)) {
        return {Refusal::bounds};
    }
    const std::size_t offset = target.offset - tagged->start;
    Permit permit{.beyond = tagged->length - offset - length, .ticket = ticket};
    if (tagged->pages.length == 0 || length == 0) {
        permit.memory = {pointer_to(target.offset), length};
    } else {
        permit.more = PageRuns(tagged->pages, offset, length);
        permit.memory = permit.more.next();
    }
    return permit;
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
        key = (random_[--random_left_] & ~shared_key_bit) | key_bit_;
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
