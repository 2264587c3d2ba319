#include "tests/xprt/nic.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "base/pages.hpp"

namespace model {

using mr::Access;

namespace {

std::size_t charge(const Nic::Entry& region) {
    const std::size_t length =
        address_of(region.memory.data()) % page_size() + region.memory.size();
    return region.dmabuf_offset ? 0 : round_up(length, page_size());
}

}  // namespace

void breach(const char* file, int line, const char* promise) {
    (void)std::fprintf(stderr, "%s:%d: broken promise: %s\n", file, line, promise);
    std::abort();
}

bool Nic::enforces_window_bounds() const noexcept {
    return host_.checks_window_bounds;
}

int Nic::register_region(MutableBytes memory, Access access, mr::Region& region) noexcept {
    return add_region({.memory = memory, .access = access}, region);
}

int Nic::register_pages(const mr::PageList& pages, Access access, mr::Region& region) noexcept {
    MUST(has_page_lists);
    return register_region({pointer_to(pages.io_address()), pages.length}, access, region);
}

int Nic::register_dmabuf(const mr::DmabufRange& range, Access access, mr::Region& region) noexcept {
    MUST(!allows(access, Access::bind));
    if (!has_dmabuf) {
        return EOPNOTSUPP;
    }
    return add_region({.memory = range.addresses, .access = access, .dmabuf_offset = range.offset},
                      region);
}

int Nic::add_region(const Entry& wanted, mr::Region& region) {
    const Access access = wanted.access;
    MUST(!wanted.memory.empty());
    MUST(!allows(access, Access::remote_write) || allows(access, Access::local_write));
    if (const int code = removed ? EIO : host_.fail(Step::pin, 0)) {
        return code;
    }
    if (wanted.memory.data() == unpinnable) {
        return EFAULT;
    }
    if (cannot_lend && !allows(access, Access::ordered)) {
        return EIO;
    }
    if (host_.pinned + charge(wanted) > host_.pin_limit) {
        return ENOMEM;
    }
    host_.pinned += charge(wanted);
    ++host_.registrations;
    const std::uint32_t key = ++host_.last_index << 8;
    Entry& entry = entries_[key >> 8] = wanted;
    entry.key = key;
    if (entry.remote()) {
        MUST(!entry.standing() || host_.allows_standing_keys);
        (entry.standing() ? host_.standing : host_.exposed)[key] = &entry;
    }
    region = {&entry, key, key};
    return 0;
}

int Nic::deregister_region(const mr::Region& region) noexcept {
    const Entry* entry = find(region.lkey);
    MUST(entry != nullptr && entry == region.handle && !entry->window);
    if (keeps_regions) {
        return EIO;
    }
    if (!entry->remote()) {
        for (const auto& [key, window] : host_.exposed) {
            MUST(window->region != region.lkey);
        }
        MUST(!host_.has_request_in(region.lkey));
    }
    host_.pinned -= charge(*entry);
    host_.exposed.erase(region.lkey);
    host_.standing.erase(region.lkey);
    entries_.erase(region.lkey >> 8);
    return 0;
}

int Nic::allocate_window(mr::Window& window) noexcept {
    if (const int code = removed || cannot_lend ? EIO : host_.fail(Step::window, 0)) {
        return code;
    }
    const std::uint32_t key = ++host_.last_index << 8 | 0xfe;
    window = {&(entries_[key >> 8] = {key, true}), key};
    return 0;
}

void Nic::free_window(const mr::Window& window) noexcept {
    const auto found = entries_.find(window.key >> 8);
    MUST(found != entries_.end() && &found->second == window.handle);
    unbind(found->second);
    entries_.erase(found);
}

void Nic::bind(const mr::Bind& bind, const Link& link) {
    const auto found = entries_.find(bind.window.key >> 8);
    MUST(found != entries_.end() && found->second.window && found->second.link == nullptr);
    MUST(found->second.key != bind.window.key);
    const Entry* region = find(bind.region.lkey);
    MUST(region != nullptr && allows(region->access, Access::bind) && !region->remote());
    MUST(!bind.memory.empty() &&
         region->covers(address_of(bind.memory.data()), bind.memory.size()));
    found->second = {bind.window.key, true, bind.memory, bind.access, region->key, &link};
    host_.exposed[bind.window.key] = &found->second;
}

bool Nic::invalidate(std::uint32_t key, const Link& link) {
    if (find(key) == nullptr || find(key)->link != &link) {
        return false;
    }
    unbind(entries_.at(key >> 8));
    return true;
}

void Nic::unbind(Entry& window) {
    host_.exposed.erase(window.key);
    window = {window.key, true};
}

const Nic::Entry* Nic::find(std::uint32_t key) const {
    const auto found = entries_.find(key >> 8);
    return found != entries_.end() && found->second.key == key ? &found->second : nullptr;
}

std::size_t Nic::live_windows() const {
    return std::ranges::count_if(entries_, [](const auto& each) { return each.second.window; });
}

void Nic::check_local(const xprt::Local& buffer) const {
    const Entry* region = find(buffer.lkey);
    MUST(region != nullptr && !region->window && !region->remote());
    MUST(region->covers(address_of(buffer.memory.data()), buffer.memory.size()));
}

}  // namespace model
