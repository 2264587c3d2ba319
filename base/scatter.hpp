#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <vector>

#include "base/bytes.hpp"

namespace xprtrdma {

/// A run of bytes within a scatter list. It owns neither the list nor the memory.
class Scatter {
public:
    Scatter() = default;
    explicit Scatter(std::span<const iovec> parts) : parts_(parts) {
        for (const iovec& part : parts) {
            length_ += part.iov_len;
        }
    }

    /// `length` is the sum of the parts' lengths.
    Scatter(std::span<const iovec> parts, std::size_t length) : parts_(parts), length_(length) {}

    [[nodiscard]] std::size_t length() const { return length_; }
    [[nodiscard]] std::span<const iovec> parts() const { return parts_; }

    /// Whether both are the same run of the same list.
    [[nodiscard]] bool same_as(const Scatter& other) const {
        return parts_.data() == other.parts_.data() && offset_ == other.offset_ &&
               length_ == other.length_;
    }

    /// The caller keeps the slice within this run.
    [[nodiscard]] Scatter slice(std::size_t offset, std::size_t length) const {
        Scatter result = *this;
        result.offset_ += offset;
        result.length_ = length;
        return result;
    }

    /// Calls `visit(MutableBytes)` on each non-empty piece in order, while it returns true.
    template <typename Visit>
    bool each(Visit visit) const {
        if (length_ > 0 && offset_ + length_ <= parts_[0].iov_len) {
            return visit(
                MutableBytes{static_cast<std::byte*>(parts_[0].iov_base) + offset_, length_});
        }
        std::size_t skip = offset_;
        std::size_t left = length_;
        for (const iovec* part = parts_.data(); left > 0; ++part) {
            if (skip >= part->iov_len) {
                skip -= part->iov_len;
                continue;
            }
            const std::size_t size = std::min(part->iov_len - skip, left);
            if (!visit(MutableBytes{static_cast<std::byte*>(part->iov_base) + skip, size})) {
                return false;
            }
            skip = 0;
            left -= size;
        }
        return true;
    }

    /// Returns the end of the copy.
    std::byte* copy_to(std::byte* target) const {
        each([&](MutableBytes piece) {
            std::memcpy(target, piece.data(), piece.size());
            target += piece.size();
            return true;
        });
        return target;
    }

    /// Adds its pieces to a list of them. Throws std::bad_alloc.
    void append_to(std::vector<iovec>& list) const {
        each([&](MutableBytes piece) {
            list.push_back({piece.data(), piece.size()});
            return true;
        });
    }

    void fill_from(const std::byte* source) const {
        each([&](MutableBytes piece) {
            std::memcpy(piece.data(), source, piece.size());
            source += piece.size();
            return true;
        });
    }

private:
    std::span<const iovec> parts_;
    std::size_t offset_ = 0;
    std::size_t length_ = 0;
};

/// iovec has no const form; memory that is only sent is never written through it.
inline iovec as_iovec(Bytes bytes) {
    return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

/// Where an item's bytes lie in a message, without its length word and its pad.
struct Extent {
    std::size_t offset = 0;
    std::size_t length = 0;
};

}  // namespace xprtrdma
