#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "base/immovable.hpp"
#include "rpc/libnfs/gss_api.hpp"
#include "rpc/libnfs/record.hpp"

namespace xprtrdma::libnfs {

/// What a GssSession keeps for one call.
struct GssCall {
    /// The sequence number of the latest try.
    std::uint32_t sequence = 0;
    /// Whether the arguments have been changed since libnfs signed them.
    bool outdated = false;
    /// Under privacy, the sequence number and arguments as they were before libnfs encrypted them.
    std::vector<std::byte> plaintext;
    /// The call, signed with `sequence`; empty while libnfs's own message is the one to send.
    std::vector<iovec> message;
    /// The part of `message` that differs from libnfs's.
    std::vector<std::byte> rewritten;
};

/// Keeps the sequence numbers of a libnfs context's RPCSEC_GSS calls acceptable to the server.
///
/// A server silently drops a call whose number it has seen, or which is a whole window behind the
/// highest (RFC 2203 §5.3.3.1). libnfs resends a call byte for byte, so a call whose reply was lost
/// would never be answered. The session gives such a call the next number, and signs it again with
/// libnfs's own security context. That number is the one that libnfs will use next, so from then on
/// its new calls are renumbered too.
///
/// The channel calls the first group of members under its own lock. The hooks call the second.
class GssSession : Immovable {
public:
    ~GssSession() { forget_context(); }

    /// Notes a call that libnfs has sent for the first time. Throws Error if it is malformed.
    void start(const CallHeader& header, const Scatter& message, GssCall& call);
    /// Whether the next call's arguments and results will be bare XDR.
    [[nodiscard]] bool plain() const noexcept { return plain_; }
    /// Whether renumber() can sign a call.
    [[nodiscard]] bool can_sign() {
        const std::lock_guard guard(mutex_);
        return context_ != nullptr;
    }
    /// Takes the server's window from the results of a control call.
    XPRTRDMA_SLOW_PATH void note_window(Bytes results) noexcept;
    /// Whether one more call could make the server drop the unanswered call `oldest`, by
    /// overtaking it on another connection.
    [[nodiscard]] bool window_full(const GssCall& oldest) const noexcept;
    /// Gives the call a number that the server will accept, if the security context is known.
    /// Returns how many bytes it copied. Throws Error.
    XPRTRDMA_SLOW_PATH std::size_t renumber(const CallHeader& header, const Scatter& message,
                                            GssCall& call);
    /// The call has been submitted, so its number is spent.
    void spend(const GssCall& call) noexcept;
    /// This thread is giving libnfs the call's reply, whose verifier libnfs will check next.
    void expect_verifier(const CallHeader& header, const GssCall& call) noexcept;

    /// This thread is about to read from a socket, so the last reply has been dealt with.
    static void expect_no_verifier() noexcept;
    /// As gss_verify_mic, but checks a reply against the number that its call was really sent with.
    /// The first success shows which security context is the session's.
    static gss::Status verify_mic(gss::Status* minor, gss::Context context, gss::Buffer* message,
                                  gss::Buffer* mic, std::uint32_t* quality) noexcept;
    /// Null if no session has this security context.
    static GssSession* of(gss::Context context) noexcept;
    /// Locks the security context, which the GSS-API lets only one thread use at a time.
    [[nodiscard]] std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }
    /// Keeps what libnfs is encrypting, until start(). Hold the lock. Throws std::bad_alloc.
    void keep_plaintext(Bytes plaintext);
    XPRTRDMA_SLOW_PATH void forget_context() noexcept;

private:
    [[nodiscard]] bool acceptable(std::uint32_t sequence) const noexcept;
    void sign(const CallHeader& header, const Scatter& message, GssCall& call) const;
    void adopt_context(gss::Context context) noexcept;

    bool plain_ = true;
    std::uint32_t window_ = 0;
    std::uint32_t highest_ = 0;
    /// Bit n is set if highest_ - n has been spent.
    std::uint64_t spent_ = 0;

    /// Guards the two members below, and each use of the security context.
    std::mutex mutex_;
    gss::Context context_ = nullptr;
    std::map<std::uint32_t, std::vector<std::byte>> plaintexts_;
};

}  // namespace xprtrdma::libnfs
