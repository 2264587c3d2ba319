#include "mr/pools/buffer_pool.hpp"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <utility>

#include "mr/pools/domain.hpp"

namespace xprtrdma::mr {
namespace {

// A class holds a power of two and one unit more, since a message is a round payload with headers.
constexpr std::size_t unit = 4 * kib;

constexpr std::size_t size_of(std::size_t size_class) {
    return (unit << size_class) + unit;
}

constexpr std::size_t class_of(std::size_t size) {
    return size <= size_of(0) ? 0
                              : static_cast<std::size_t>(std::bit_width((size - unit - 1) / unit));
}

static_assert(size_of(class_of(mib + unit)) == mib + unit);
static_assert(class_of(mib + unit + 1) == class_of(mib) + 1);

}  // namespace

struct Buffer::Slab {
    Pages pages;
    Registration registration;
    std::size_t buffers = 0;
    /// How many of those BufferPool::trim() has found free.
    std::size_t idle = 0;
};

Buffer::Buffer(BufferPool& pool, std::size_t size_class, std::shared_ptr<Slab> slab,
               MutableBytes memory) noexcept
    : pool_(pool),
      size_class_(size_class),
      memory_(memory),
      region_(slab->registration.region()),
      slab_(std::move(slab)) {}

bool BufferPool::shares_regions() noexcept {
    return page_size() / size_of(0) > 1;
}

Failure BufferPool::take(std::size_t size, Lease& into) noexcept {
    const std::size_t size_class = class_of(size);
    if (size_class >= free_.size()) {
        return {Failure::Cause::too_long, EMSGSIZE, size};
    }
    List<Buffer>& free = free_[size_class];
    if (free.empty()) {
        return grow(size_class, into);
    }
    into.reset(&free.pop_front());
    return {};
}

Failure BufferPool::grow(std::size_t size_class, Lease& into) noexcept {
    try {
        const auto slab = std::make_shared<Buffer::Slab>();
        slab->pages = Pages(size_of(size_class));
        const MutableBytes memory = slab->pages.memory();
        if (const Failure failure = domain_.back(memory, Charge::pool, slab->registration)) {
            return failure;
        }
        const std::size_t count = std::max<std::size_t>(page_size() / size_of(size_class), 1);
        const std::size_t size = count > 1 ? size_of(size_class) : memory.size();
        for (; slab->buffers < count; ++slab->buffers) {
            free_[size_class].push_back(
                *new Buffer(*this, size_class, slab, memory.subspan(slab->buffers * size, size)));
        }
        into.reset(&free_[size_class].pop_front());
        return {};
    } catch (const std::bad_alloc&) {
        return {Failure::Cause::heap, ENOMEM, size_of(size_class)};
    }
}

bool BufferPool::trim(bool keep_small) noexcept {
    bool freed = false;
    for (List<Buffer>& free : free_) {
        const Buffer::Slab* const kept =
            std::exchange(keep_small, false) && !free.empty() ? free.front().slab_.get() : nullptr;
        for (const Buffer& buffer : free) {
            buffer.slab_->idle = 0;
        }
        for (const Buffer& buffer : free) {
            ++buffer.slab_->idle;
        }
        const std::size_t before = free.size();
        free.remove_and_dispose_if(
            [&](const Buffer& buffer) {
                return buffer.slab_.get() != kept && buffer.slab_->idle == buffer.slab_->buffers;
            },
            std::default_delete<Buffer>());
        freed = freed || free.size() < before;
    }
    return freed;
}

}  // namespace xprtrdma::mr
