#pragma once

// A device that only keeps books, and holds its user to the contract of mr/protection_domain.hpp.
// The books are std::pmr maps, which allocate inside the C++ library. So the tests that count the
// project's allocations, by wrapping operator new at link time, do not see them.

#include <functional>
#include <map>
#include <memory_resource>
#include <optional>

#include "xprt/queue_pair.hpp"

/// Aborts, since most promises are checked inside noexcept functions.
#define MUST(promise) ((promise) ? void() : ::model::breach(__FILE__, __LINE__, #promise))

namespace model {

using namespace xprtrdma;

[[noreturn]] void breach(const char* file, int line, const char* promise);

struct Host;
class Link;

/// A protection domain's key table.
class Nic : public mr::ProtectionDomain {
public:
    struct Entry {
        std::uint32_t key = 0;
        bool window = false;
        MutableBytes memory{};
        mr::Access access = mr::Access::none;
        /// A bound window's region and queue pair.
        std::uint32_t region = 0;
        const Link* link = nullptr;
        /// If it is part of a dma-buf, where in that it begins. It then counts against no limit.
        std::optional<std::uint64_t> dmabuf_offset{};

        [[nodiscard]] bool remote() const {
            return allows(access, mr::Access::remote_read | mr::Access::remote_write);
        }
        /// Only a standing key lends in both directions.
        [[nodiscard]] bool standing() const {
            return allows(access, mr::Access::remote_read) &&
                   allows(access, mr::Access::remote_write);
        }
        [[nodiscard]] bool covers(std::uint64_t address, std::size_t length) const {
            const std::uint64_t offset = address - address_of(memory.data());
            return offset <= memory.size() && length <= memory.size() - offset;
        }
    };

    explicit Nic(Host& host) : host_(host) {}
    ~Nic() override { MUST(entries_.empty() || keeps_regions); }

    [[nodiscard]] const char* name() const noexcept override { return "model0"; }
    [[nodiscard]] bool lost() const noexcept override { return removed; }
    [[nodiscard]] bool enforces_window_bounds() const noexcept override;
    [[nodiscard]] bool maps_page_lists() const noexcept override { return has_page_lists; }
    int register_region(MutableBytes memory, mr::Access access,
                        mr::Region& region) noexcept override;
    int register_pages(const mr::PageList& pages, mr::Access access,
                       mr::Region& region) noexcept override;
    int register_dmabuf(const mr::DmabufRange& range, mr::Access access,
                        mr::Region& region) noexcept override;
    int deregister_region(const mr::Region& region) noexcept override;
    int allocate_window(mr::Window& window) noexcept override;
    void free_window(const mr::Window& window) noexcept override;

    void bind(const mr::Bind& bind, const Link& link);
    /// False unless `key` is that of a window bound on `link`.
    bool invalidate(std::uint32_t key, const Link& link);
    [[nodiscard]] const Entry* find(std::uint32_t key) const;
    void check_local(const xprt::Local& buffer) const;
    [[nodiscard]] std::size_t live_windows() const;
    [[nodiscard]] std::size_t live_regions() const { return entries_.size() - live_windows(); }

    bool removed = false;
    /// It refuses every region that is not for sends and receives, and every window.
    bool cannot_lend = false;
    /// It refuses a region that begins here, as the kernel does read-only memory.
    const std::byte* unpinnable = nullptr;
    /// It refuses to deregister.
    bool keeps_regions = false;
    bool has_page_lists = false;
    bool has_dmabuf = true;

private:
    int add_region(const Entry& wanted, mr::Region& region);
    void unbind(Entry& window);

    Host& host_;
    /// By the upper 24 bits of the key, which no two entries of a host ever share.
    std::pmr::map<std::uint32_t, Entry> entries_;
};

enum class Step : std::uint8_t { dial, resolve, create, connect, post, bind, pin, window };

/// What the devices of one machine share.
struct Host {
    virtual ~Host() = default;
    /// Whether an unfinished work request names this region.
    [[nodiscard]] virtual bool has_request_in(std::uint32_t /*region*/) const { return false; }

    /// An errno with which to fail a step, or 0. `port` is 0 for steps of the device.
    std::function<int(Step, unsigned port)> fail = [](Step, unsigned) { return 0; };
    std::size_t pin_limit = SIZE_MAX;
    /// Whether the strategy may come to bounce or prereg.
    bool allows_standing_keys = false;
    /// If not, as on Soft-RoCE, a window's key opens all of its region.
    bool checks_window_bounds = true;

    /// What a peer can reach now, by key, apart from what it can under standing keys.
    std::pmr::map<std::uint32_t, const Nic::Entry*> exposed;
    std::pmr::map<std::uint32_t, const Nic::Entry*> standing;
    std::size_t pinned = 0;
    std::uint32_t last_index = 0;
    unsigned registrations = 0;
};

}  // namespace model
