#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <vector>

#include "base/list.hpp"
#include "xprt/iwarp/page_runs.hpp"
#include "xprt/queue_pair.hpp"

namespace xprtrdma::xprt::iwarp {

/// Tells the queue pairs of a device apart; never reused.
using StreamId = std::uint64_t;

class KeyReader;
class SharedRegions;

/// Set in the keys of SharedRegions, and in no others.
constexpr std::uint32_t shared_key_bit = 1U << 31;

/// What a key stands for: a region or a window. A shared one is read by several threads.
struct alignas(cache_line) TaggedBuffer : Linked {
    std::uint32_t key = 0;
    mr::Access access = mr::Access::none;
    bool window = false;
    /// The I/O addresses that the key covers.
    std::uint64_t start = 0;
    std::size_t length = 0;
    /// The memory behind them. If this is empty, they are its real addresses.
    mr::PageList pages;
    /// Counts revocations, through every reuse of this object.
    std::atomic<std::uint64_t> epoch = 0;
    bool bound = false;
    /// A bound window: the region that it lies in, if that is in the same table, and who bound it.
    TaggedBuffer* region = nullptr;
    StreamId stream = 0;
    /// A region: how many windows are bound to it.
    std::uint32_t windows = 0;
};

/// The right to go on with an access that was checked earlier. Whoever keeps a pointer to
/// registered memory keeps its Ticket too, and asks it before every use: that is the fence.
class Ticket {
public:
    /// For the provider's own memory, which nobody revokes.
    Ticket() = default;
    explicit Ticket(const TaggedBuffer& tagged) noexcept : tagged_(&tagged), epoch_(tagged.epoch) {}

    [[nodiscard]] bool revoked() const noexcept {
        return tagged_ != nullptr && tagged_->epoch != epoch_;
    }
    [[nodiscard]] const TaggedBuffer* tagged() const noexcept { return tagged_; }

private:
    const TaggedBuffer* tagged_ = nullptr;
    std::uint64_t epoch_ = 0;
};

enum class Refusal : std::uint8_t { none, key, stream, access, wrap, bounds };

/// The answer to a peer's access.
struct Permit {
    Refusal refusal = Refusal::none;
    /// The bytes that were asked for: their first run in memory, and the others.
    MutableBytes memory{};
    PageRuns more{};
    /// How many bytes the key covers after those.
    std::size_t beyond = 0;
    Ticket ticket{};
};

/// A protection domain: the table of keys. It pins nothing, since only the processor moves data.
/// It belongs to one thread at a time.
class ProtectionDomain final : public mr::ProtectionDomain {
public:
    static constexpr const char* device_name = "tcp";

    /// Each of its keys has `key_bit`, which is 0 or shared_key_bit.
    explicit ProtectionDomain(std::uint32_t key_bit = 0);
    /// The application's registered memory goes into `shared`.
    explicit ProtectionDomain(std::shared_ptr<SharedRegions> shared);
    ~ProtectionDomain() override;

    [[nodiscard]] const char* name() const noexcept override { return device_name; }
    [[nodiscard]] bool locks_memory() const noexcept override { return false; }
    [[nodiscard]] bool maps_page_lists() const noexcept override { return true; }
    [[nodiscard]] bool any_thread_may_register() const noexcept override { return false; }
    std::shared_ptr<mr::ProtectionDomain> shared_part(mr::Access access) override;
    int register_region(MutableBytes memory, mr::Access access,
                        mr::Region& region) noexcept override;
    int register_pages(const mr::PageList& pages, mr::Access access,
                       mr::Region& region) noexcept override;
    int deregister_region(const mr::Region& region) noexcept override;
    int allocate_window(mr::Window& window) noexcept override;
    void free_window(const mr::Window& window) noexcept override;

    /// Null unless the peer may use the keys of the shared regions.
    [[nodiscard]] KeyReader* reader() const noexcept { return reader_.get(); }
    [[nodiscard]] TaggedBuffer* find(std::uint32_t key) const noexcept {
        TaggedBuffer* tagged = slots_[slot_of(key)];
        return tagged != nullptr && tagged->key == key ? tagged : nullptr;
    }

    StreamId new_stream() noexcept { return ++streams_; }

    /// Returns why not, or null.
    const char* bind(const mr::Bind& bind, StreamId stream) noexcept;
    /// Our own request may name a window that the peer has just invalidated.
    bool invalidate_locally(std::uint32_t key, StreamId stream) noexcept;
    bool invalidate_remotely(std::uint32_t key, StreamId stream) noexcept;

    /// Checks a work request's buffer. `access` is none or local_write.
    bool ticket(const Local& buffer, mr::Access access, Ticket& ticket) const noexcept {
        if (buffer.memory.empty()) {
            ticket = {};
            return true;
        }
        const TaggedBuffer* tagged = find(buffer.lkey);
        if (tagged == nullptr || tagged->window || !covers(*tagged, buffer.memory) ||
            (access != mr::Access::none && !allows(tagged->access, access))) {
            return false;
        }
        ticket = Ticket(*tagged);
        return true;
    }

    /// Checks the peer's access (RFC 5041 §7.1).
    [[nodiscard]] Permit permit(const Remote& target, std::uint32_t length, mr::Access access,
                                StreamId stream) const noexcept;

private:
    static bool covers(const TaggedBuffer& tagged, std::uint64_t address,
                       std::size_t length) noexcept {
        const std::uint64_t offset = address - tagged.start;
        std::uint64_t end = 0;
        return !__builtin_add_overflow(offset, length, &end) && end <= tagged.length;
    }
    static bool covers(const TaggedBuffer& tagged, Bytes memory) noexcept {
        return tagged.pages.length == 0 && covers(tagged, address_of(memory.data()), memory.size());
    }

    [[nodiscard]] std::size_t slot_of(std::uint32_t key) const noexcept {
        return key >> 8 & slot_mask_;
    }
    [[nodiscard]] Ticket ticket_for(std::uint32_t key) const noexcept;

    int allocate(TaggedBuffer*& tagged) noexcept;
    void grow();
    int draw_key(std::uint32_t& key) noexcept;
    void release(TaggedBuffer& tagged) noexcept;

    /// Indexed by some of a key's upper 24 bits. Keys are drawn at random until one falls on an
    /// empty slot, so there are no collisions, and doubling the table makes none.
    std::vector<TaggedBuffer*> slots_;
    std::size_t slot_mask_;
    /// Never shrinks, because tickets point into it.
    std::deque<TaggedBuffer> tagged_;
    List<TaggedBuffer> unused_;
    std::array<std::uint32_t, 64> random_{};
    std::size_t random_left_ = 0;
    StreamId streams_ = 0;
    std::uint32_t key_bit_;
    std::shared_ptr<SharedRegions> shared_;
    std::unique_ptr<KeyReader> reader_;
};

}  // namespace xprtrdma::xprt::iwarp
