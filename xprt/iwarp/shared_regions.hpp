#pragma once

#include <mutex>
#include <unordered_map>

#include "xprt/iwarp/protection_domain.hpp"

namespace xprtrdma::xprt::iwarp {

/// The regions of the application's registered memory. A table of keys belongs to one thread, so
/// each clone has a ProtectionDomain of its own; this is the part that they share. Any thread may
/// register and deregister here.
///
/// A window is bound to such a region through its handle, which no thread changes while a call uses
/// the memory. Only under `prereg` does the peer name one by its key. A KeyReader then finds it.
class SharedRegions final : public mr::ProtectionDomain {
public:
    [[nodiscard]] const char* name() const noexcept override { return table_.name(); }
    [[nodiscard]] bool locks_memory() const noexcept override { return false; }
    int register_region(MutableBytes memory, mr::Access access,
                        mr::Region& region) noexcept override;
    /// Waits for each KeyReader that has entered to leave, which takes a few system calls at most.
    int deregister_region(const mr::Region& region) noexcept override;
    int allocate_window(mr::Window& /*window*/) noexcept override { return EOPNOTSUPP; }
    void free_window(const mr::Window& /*window*/) noexcept override {}

private:
    friend class KeyReader;

    /// Held throughout a change, so that no region's entry is reused while a KeyReader may have it.
    std::mutex change_mutex_;
    List<KeyReader> readers_;

    /// Taken after that one. A KeyReader takes it too, so nobody waits for a KeyReader while
    /// holding it.
    std::mutex table_mutex_;
    iwarp::ProtectionDomain table_{shared_key_bit};
    std::uint64_t removals_ = 0;
};

/// One thread's way to the regions by their keys. It takes a lock only for a key that is new.
class KeyReader : public Linked, Immovable {
public:
    explicit KeyReader(SharedRegions& regions) noexcept;
    ~KeyReader();

    /// The thread touches the regions' memory only between these two, which nest.
    void enter() noexcept {
        if (depth_++ == 0) {
            ++turns_;
        }
    }
    void leave() noexcept {
        if (--depth_ == 0) {
            turns_.store(turns_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
        }
    }
    /// Null if there is no such region. Needs enter().
    const Ticket* find(std::uint32_t key) noexcept;

private:
    friend class SharedRegions;
    SharedRegions& regions_;
    /// Odd between enter() and leave().
    std::atomic<std::uint64_t> turns_ = 0;
    unsigned depth_ = 0;
    std::unordered_map<std::uint32_t, Ticket> known_;
    /// What `removals_` was when `known_` was last emptied.
    std::uint64_t removals_ = 0;
    Ticket latest_;
};

/// Enters a KeyReader, if there is one, for as long as a stream is moving bytes.
class Touching : Immovable {
public:
    explicit Touching(KeyReader* reader) noexcept : reader_(reader) {
        if (reader_ != nullptr) {
            reader_->enter();
        }
    }
    ~Touching() {
        if (reader_ != nullptr) {
            reader_->leave();
        }
    }

private:
    KeyReader* reader_;
};

}  // namespace xprtrdma::xprt::iwarp
