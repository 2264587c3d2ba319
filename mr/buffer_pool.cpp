#include "mr/buffer_pool.hpp"

#include <bit>
#include <cerrno>

#include "mr/domain.hpp"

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

BufferPool::Lease BufferPool::take(std::size_t size) noexcept {
    const std::size_t size_class = class_of(size);
    if (size_class >= free_.size()) {
        domain_.fault().set(EMSGSIZE, "cannot buffer a message of %s", SizeText(size).c_str());
        return nullptr;
    }
    List<Buffer>& free = free_[size_class];
    return free.empty() ? grow(size_class) : Lease(&free.pop_front());
}

BufferPool::Lease BufferPool::grow(std::size_t size_class) noexcept {
    try {
        std::unique_ptr<Buffer> buffer(new Buffer(*this, size_class, size_of(size_class)));
        if (!domain_.back(buffer->memory(), Charge::library, buffer->registration_)) {
            return nullptr;
        }
        return Lease(buffer.release());
    } catch (...) {
        domain_.fault().capture();
        return nullptr;
    }
}

bool BufferPool::trim() noexcept {
    bool freed = false;
    for (List<Buffer>& free : free_) {
        for (Buffer& buffer : free) {
            delete &free.remove(buffer);
            freed = true;
        }
    }
    return freed;
}

}  // namespace xprtrdma::mr
