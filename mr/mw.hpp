#pragma once

#include <memory>

#include "base/list.hpp"
#include "mr/budget/quota.hpp"
#include "mr/registry/registered_memory.hpp"

namespace xprtrdma::mr {

class Strategy;

/// One key's worth of lent memory, recorded as a list of pages. It becomes one segment on the wire.
/// MW is the kernel's name for this; only `frwr` backs it with a memory window.
class Mw : public Linked, Immovable {
public:
    /// Throws std::bad_alloc.
    explicit Mw(std::size_t max_payload);
    /// In pages.
    static std::size_t capacity_for(std::size_t max_payload) noexcept;

    /// Records the pages of as much of `memory` as fits, and returns how many bytes that is. It
    /// takes none unless `memory` continues what is there. With `may_scatter`, a jump from the end
    /// of one page to the start of any other counts as continuing.
    std::size_t append(Bytes memory, bool may_scatter = false) noexcept;
    void clear() noexcept {
        pages_.length = 0;
        needs_page_list = false;
        dmabuf = nullptr;
    }

    /// What is mapped. User space sees no physical addresses, so the entries are virtual ones.
    [[nodiscard]] const PageList& pages() const noexcept { return pages_; }
    /// The same as one run, for a device that takes no page list. Needs `needs_page_list` false.
    [[nodiscard]] MutableBytes memory() const noexcept {
        return {pointer_to(pages_.io_address()), pages_.length};
    }

    /// Whether its pages are not adjacent, or do not all lie in `backing`.
    bool needs_page_list = false;
    /// What the peer may do.
    Access access = Access::none;
    /// Valid once mapped.
    std::uint32_t key = 0;
    /// Whether the device has been given a key for this call, and nothing has begun to revoke it.
    bool live = false;
    /// The standing region that holds the memory, or null.
    const Region* backing = nullptr;
    /// The dma-buf that holds the memory, or null.
    const RegisteredMemory* dmabuf = nullptr;
    /// What maps and unmaps it.
    const Strategy* strategy = nullptr;
    /// A region made for this call alone.
    Registration registration;
    Window window;

private:
    std::size_t page_size_;
    std::size_t capacity_;
    /// On the heap, so that no stack frame grows with the payload.
    std::unique_ptr<std::uint64_t[]> physaddrs_;
    PageList pages_;
};

}  // namespace xprtrdma::mr
