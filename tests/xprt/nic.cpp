#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "base/pages.hpp"
#include "tests/xprt/fabric.hpp"

namespace model {

using mr::Access;

namespace {

std::size_t charge(const Nic::Entry& region) {
    const std::size_t length =
        address_of(region.memory.data()) % page_size() + region.memory.size();
    return region.dmabuf ? 0 : round_up(length, page_size());
}

}  // namespace

void breach(const char* file, int line, const char* promise) {
    (void)std::fprintf(stderr, "%s:%d: broken promise: %s\n", file, line, promise);
    std::abort();
}

bool Nic::enforces_window_bounds() const noexcept {
    return fabric_.checks_window_bounds;
}

int Nic::register_region(MutableBytes memory, Access access, mr::Region& region) noexcept {
    return add_region({.memory = memory, .access = access}, region);
}

int Nic::register_dmabuf(const mr::DmabufRange& range, Access access, mr::Region& region) noexcept {
    MUST(!allows(access, Access::bind));
    return add_region({.memory = range.addresses, .access = access, .dmabuf = true}, region);
}

int Nic::add_region(const Entry& wanted, mr::Region& region) {
    const Access access = wanted.access;
    MUST(!wanted.memory.empty());
    MUST(!allows(access, Access::remote_write) || allows(access, Access::local_write));
    if (const int code = removed ? EIO : fabric_.fail(Step::pin, 0)) {
        return code;
    }
    if (cannot_lend && !allows(access, Access::ordered)) {
        return EIO;
    }
    if (fabric_.pinned + charge(wanted) > fabric_.pin_limit) {
        return ENOMEM;
    }
    fabric_.pinned += charge(wanted);
    ++fabric_.registrations;
    const std::uint32_t key = ++fabric_.last_index << 8;
    Entry& entry = entries_[key >> 8] = wanted;
    entry.key = key;
    if (entry.remote()) {
        MUST(!entry.standing() || fabric_.allows_standing_keys);
        (entry.standing() ? fabric_.standing : fabric_.exposed)[key] = &entry;
    }
    region = {&entry, key, key};
    return 0;
}

int Nic::deregister_region(const mr::Region& region) noexcept {
    const Entry* entry = find(region.lkey);
    MUST(entry != nullptr && entry == region.handle && !entry->window);
    if (!entry->remote()) {
        for (const auto& [key, window] : fabric_.exposed) {
            MUST(window->region != region.lkey);
        }
        for (const Link* link : fabric_.links) {
            MUST(!link->uses(region.lkey));
        }
    }
    fabric_.pinned -= charge(*entry);
    fabric_.exposed.erase(region.lkey);
    fabric_.standing.erase(region.lkey);
    entries_.erase(region.lkey >> 8);
    return 0;
}

int Nic::allocate_window(mr::Window& window) noexcept {
    if (const int code = removed || cannot_lend ? EIO : fabric_.fail(Step::window, 0)) {
        return code;
    }
    const std::uint32_t key = ++fabric_.last_index << 8 | 0xfe;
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
    fabric_.exposed[bind.window.key] = &found->second;
}

bool Nic::invalidate(std::uint32_t key, const Link& link) {
    if (find(key) == nullptr || find(key)->link != &link) {
        return false;
    }
    unbind(entries_.at(key >> 8));
    return true;
}

void Nic::unbind(Entry& window) {
    fabric_.exposed.erase(window.key);
    window = {window.key, true};
}

const Nic::Entry* Nic::find(std::uint32_t key) const {
    const auto found = entries_.find(key >> 8);
    return found != entries_.end() && found->second.key == key ? &found->second : nullptr;
}

void Nic::check_local(const xprt::Local& buffer) const {
    const Entry* region = find(buffer.lkey);
    MUST(region != nullptr && !region->window && !region->remote());
    MUST(region->covers(address_of(buffer.memory.data()), buffer.memory.size()));
}

std::unique_ptr<xprt::QueuePair> Fabric::connect(const xprt::Route& route) {
    ++attempts;
    if (const int code = fail(Step::dial, route.server.port())) {
        throw Error(code, "cannot dial");
    }
    return std::make_unique<Link>(*this, route);
}

void Fabric::remove_device(unsigned index) {
    if (const auto nic = std::exchange(devices.at(index), {}).lock()) {
        nic->removed = true;
    }
}

}  // namespace model
