#pragma once

// Calls name a dma-buf by addresses that the processor must not touch. Whatever reads or writes the
// application's memory asks here first.

#include "mr/registry/registry_view.hpp"
#include "rpc/binding/binding.hpp"

namespace xprtrdma::rpc {

/// A client's registered dma-bufs. It is false if there were none when it was made.
class Dmabufs {
public:
    Dmabufs() = default;
    /// For any thread. Each question takes a lock.
    explicit Dmabufs(const mr::ServerMemory& memory) noexcept
        : memory_(&memory), any_(memory.has_dmabuf()) {}
    /// For the transport's owner.
    explicit Dmabufs(const mr::RegistryView& view) noexcept
        : memory_(&view.server()), view_(&view), any_(memory_->has_dmabuf()) {}

    explicit operator bool() const noexcept { return any_; }
    [[nodiscard]] bool overlap(Bytes piece) const noexcept {
        return any_ && !piece.empty() && !under(piece).empty();
    }

    /// From the first to the last byte of `memory` that lies in one; empty if none does. Throws
    /// Error if a piece crosses the edge of one.
    [[nodiscard]] XPRTRDMA_SLOW_PATH Extent extent_in(const Scatter& memory) const;
    /// Whether the call's eligible item lies in one, or partly so. Throws Error if any other part
    /// of the call does. It reads only the bytes that come before.
    [[nodiscard]] bool hold_item_of(const Scatter& call, Bindings& bindings) const;
    /// As Scatter::fill_from, but the application's functions copy the pieces that lie in one. Sets
    /// `fault` if a function is missing or fails.
    XPRTRDMA_SLOW_PATH void fill(const Scatter& destination, const std::byte* source,
                                 Fault& fault) const noexcept;

private:
    [[nodiscard]] Bytes under(Bytes piece) const noexcept {
        return view_ != nullptr ? view_->dmabuf_under(piece) : memory_->dmabuf_under(piece);
    }

    const mr::ServerMemory* memory_ = nullptr;
    const mr::RegistryView* view_ = nullptr;
    bool any_ = false;
};

/// The ends of messages about a payload that only the processor could have moved.
inline constexpr const char* dmabuf_argument_rule =
    "only a call's first eligible item, such as a WRITE's data, can be in a dma-buf, and not under "
    "krb5i or krb5p; put the rest in the host's memory";
inline constexpr const char* dmabuf_result_rule =
    "only a reply's one eligible item, such as a READ's data, can go to a dma-buf, and not under "
    "krb5i or krb5p";

}  // namespace xprtrdma::rpc
