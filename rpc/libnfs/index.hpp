#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace xprtrdma::libnfs {

/// A hash table in which a hook finds our object for a descriptor or an address that libnfs passed.
///
/// Every libnfs context of the process comes through here, so it takes no lock: threads do not
/// contend, and a fork cannot leave it locked. Two threads must not change the same key at once.
/// Entries are reused and never freed. It cannot grow, so `bucket_bits` must suit the most keys.
template <typename T, unsigned bucket_bits = 8>
class Index {
public:
    using Key = std::uint64_t;

    /// Throws std::bad_alloc.
    void insert(Key key, T& value) {
        std::atomic<Entry*>& head = heads_[bucket(key)];
        Entry* entry = head.load();
        for (; entry != nullptr; entry = entry->next) {
            if (Key expected = vacant; entry->key.compare_exchange_strong(expected, claimed)) {
                break;
            }
        }
        if (entry == nullptr) {
            entry = new Entry{claimed, nullptr, head.load()};
            while (!head.compare_exchange_weak(entry->next, entry)) {
            }
        }
        entry->value = &value;
        entry->key.store(key, std::memory_order_release);
    }

    [[nodiscard]] T* find(Key key) const noexcept {
        const Entry* entry = locate(key);
        return entry != nullptr ? entry->value : nullptr;
    }

    /// Removes a key, and returns its value or null.
    T* take(Key key) noexcept {
        Entry* entry = locate(key);
        if (entry == nullptr) {
            return nullptr;
        }
        T* const value = entry->value;
        entry->key.store(vacant, std::memory_order_release);
        return value;
    }

    /// The value whose key is less than `distance` below `key`, or null. It looks at every entry.
    [[nodiscard]] T* find_below(Key key, Key distance) const noexcept {
        for (const std::atomic<Entry*>& head : heads_) {
            for (const Entry* entry = head.load(); entry != nullptr; entry = entry->next) {
                if (const Key start = entry->key.load(); start <= key && key - start < distance) {
                    return entry->value;
                }
            }
        }
        return nullptr;
    }

private:
    // No address is this high, and no descriptor, even a negative one, converts to these.
    static constexpr Key vacant = Key{1} << 63;
    static constexpr Key claimed = vacant + 1;

    struct Entry {
        std::atomic<Key> key;
        T* value;
        Entry* next;
    };

    /// Fibonacci hashing, since addresses differ little in their low bits.
    static std::size_t bucket(Key key) noexcept {
        return (key * 0x9e3779b97f4a7c15U) >> (64 - bucket_bits);
    }

    [[nodiscard]] Entry* locate(Key key) const noexcept {
        Entry* entry = heads_[bucket(key)].load();
        while (entry != nullptr && entry->key.load() != key) {
            entry = entry->next;
        }
        return entry;
    }

    std::array<std::atomic<Entry*>, 1U << bucket_bits> heads_{};
};

}  // namespace xprtrdma::libnfs
