#include "mr/pools/buffer_pool.hpp"

#include <bit>
#include <cerrno>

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
        std::unique_ptr<Buffer> buffer(new Buffer(*this, size_class, size_of(size_class)));
        const Failure failure = domain_.back(buffer->memory(), Charge::pool, buffer->registration_);
        if (!failure) {
            into.reset(buffer.release());
        }
        return failure;
    } catch (const std::bad_alloc&) {
        return {Failure::Cause::heap, ENOMEM, size_of(size_class)};
    }
}

bool BufferPool::trim(std::size_t keep) noexcept {
    bool freed = false;
    for (List<Buffer>& free : free_) {
        while (free.size() > keep) {
            delete &free.pop_back();
            freed = true;
        }
        keep = 0;
    }
    return freed;
}

}  // namespace xprtrdma::mr
