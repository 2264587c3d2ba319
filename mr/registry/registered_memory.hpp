#pragma once

#include <memory>

#include "base/descriptor.hpp"
#include "mr/protection_domain.hpp"

namespace xprtrdma::mr {

/// The application's way to copy from the host's memory to a dma-buf; xprtrdma_copy_fn.
struct DmabufCopy {
    int (*function)(void* context, void* to, const void* from, std::size_t length) = nullptr;
    void* context = nullptr;
};

/// A range of memory that the application registered: the host's, or part of a dma-buf.
struct RegisteredMemory {
    /// For a dma-buf, these addresses only name the memory, and need not be mapped.
    MutableBytes range;
    /// Null for the host's memory. It is kept so that a device can be given the dma-buf again.
    std::shared_ptr<const Descriptor> dmabuf{};
    /// Where in the dma-buf the range begins.
    std::uint64_t offset = 0;

    /// For a dma-buf: what `addresses`, which lie in the range, stand for.
    [[nodiscard]] DmabufRange part(MutableBytes addresses) const noexcept {
        return {addresses, dmabuf->get(),
                offset + address_of(addresses.data()) - address_of(range.data())};
    }
};

}  // namespace xprtrdma::mr
