#pragma once

#include <array>

#include "xprt/iwarp/mpa.hpp"
#include "xprt/iwarp/socket.hpp"

namespace xprtrdma::xprt::iwarp {

/// Exchanges the start-up frames. It reads nothing beyond the peer's, where the FPDUs begin.
class Handshake : Immovable {
public:
    /// The socket and the peer's name outlive it.
    Handshake(Role role, const Descriptor& socket, const char* peer, bool want_crc) noexcept
        : role_(role), socket_(socket), peer_(peer), want_crc_(want_crc) {}

    /// Starts the TCP connection and queues the request.
    void request(const Address& server, Bytes private_data) noexcept;
    /// Queues the reply to a request that was heard.
    void accept(Bytes private_data) noexcept;
    /// Tells an initiator that awaits a reply that it is refused.
    void reject() noexcept;

    /// Write what is queued, and read the peer's frame, as far as the socket allows.
    void write() noexcept;
    void read() noexcept;

    [[nodiscard]] bool writing() const noexcept { return written_ != out_size_; }
    [[nodiscard]] bool heard() const noexcept { return heard_; }
    [[nodiscard]] bool done() const noexcept { return heard_ && out_size_ != 0 && !writing(); }
    [[nodiscard]] const Fault& fault() const noexcept { return fault_; }

    [[nodiscard]] Bytes peer_private_data() const noexcept { return theirs_.private_data; }
    [[nodiscard]] Terms terms() const noexcept { return settle(ours_, theirs_); }

private:
    void queue(Bytes private_data) noexcept;
    void judge() noexcept;
    void expect_silence() noexcept;
    void fail(int code) noexcept;
    void fail(int code, const char* reason) noexcept;

    Role role_;
    const Descriptor& socket_;
    const char* peer_;
    bool want_crc_;
    bool heard_ = false;
    Startup ours_;
    Startup theirs_;
    Fault fault_;

    std::size_t out_size_ = 0;
    std::size_t written_ = 0;
    std::size_t in_size_ = 0;
    std::array<std::byte, max_startup_size> out_{};
    std::array<std::byte, max_startup_size> in_{};
};

}  // namespace xprtrdma::xprt::iwarp
