#pragma once

#include <vector>

#include "rpc/binding/nfs/outline.hpp"
#include "rpc/libnfs/record.hpp"

namespace xprtrdma::libnfs {

/// Carries one of libnfs's READs or WRITEs whole, as several calls in turn if need be.
///
/// libnfs asks an NFSv4 server for any length. A result with fewer bytes would be taken for the end
/// of the file, or be filled with zeros as QEMU does. So a call that is longer than the transport
/// takes is divided, and a READ that the server cuts short is continued.
class Pieces {
public:
    /// Each piece has at most `longest` bytes, and all of them together at most `most`.
    void start(const rpc::nfs::Io& io, std::size_t longest, std::size_t most) noexcept;
    /// Goes back to the first piece.
    void rewind() noexcept { done_ = number_ = 0; }

    /// Whether the present piece is less than the call that libnfs made.
    [[nodiscard]] bool partial() const noexcept { return length() != io_.count; }
    /// How many bytes the earlier pieces moved, and how many this one asks for.
    [[nodiscard]] std::uint32_t done() const noexcept { return done_; }
    [[nodiscard]] std::uint32_t length() const noexcept { return std::min(longest_, end_ - done_); }
    /// The present piece's XID, given libnfs's. Those of later pieces lie far from libnfs's recent
    /// ones, and from each other.
    [[nodiscard]] std::uint32_t xid(std::uint32_t first) const noexcept {
        return first + number_ * 0x9e3779b9U;
    }

    /// The present piece's call, made from libnfs's, whose payload it does not copy. It is valid
    /// until the next. Throws std::bad_alloc.
    XPRTRDMA_SLOW_PATH std::span<const iovec> message(const CallHeader& header,
                                                      const Scatter& whole);
    /// Takes the present piece's result, and returns whether there is another piece. If not, done()
    /// is what all of them moved. Throws Error if there is more to read than `most`.
    bool advance(const rpc::nfs::IoResult& result);

private:
    rpc::nfs::Io io_;
    std::uint32_t longest_ = 0;
    std::uint32_t end_ = 0;
    std::uint32_t done_ = 0;
    std::uint32_t number_ = 0;

    /// The call up to its count, and all of its parts.
    std::vector<std::byte> head_;
    std::vector<iovec> message_;
};

}  // namespace xprtrdma::libnfs
