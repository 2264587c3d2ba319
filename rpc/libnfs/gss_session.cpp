#include "rpc/libnfs/gss_session.hpp"

#include <cerrno>
#include <tuple>
#include <utility>

#include "base/cancellation.hpp"
#include "base/fault.hpp"
#include "base/rpc_message.hpp"
#include "rpc/binding/cursor.hpp"
#include "rpc/libnfs/index.hpp"

namespace xprtrdma::libnfs {
namespace {

/// Where the credential's length and its sequence number are in a call (RFC 2203 §5).
constexpr std::size_t credential_length_at = 28;
constexpr std::size_t sequence_at = 40;
constexpr std::uint32_t remembered_numbers = 64;

constinit Index<GssSession> by_security_context;

/// The reply that this thread has last given to libnfs.
struct ExpectedVerifier {
    GssSession* session = nullptr;
    std::uint32_t libnfs_sequence = 0;
    std::uint32_t sent_sequence = 0;
};
thread_local ExpectedVerifier expected;

/// A checksum or an encrypted message, which the GSS library has allocated.
class Token : Immovable {
public:
    enum class Kind : bool { checksum, encrypted };

    /// Throws Error.
    Token(Kind kind, gss::Context context, MutableBytes message) {
        gss::Status minor = 0;
        gss::Buffer input{message.size(), message.data()};
        const gss::Status major =
            kind == Kind::checksum
                ? gss::api.get_mic(&minor, context, 0, &input, &buffer_)
                : gss::api.wrap(&minor, context, 1, 0, &input, nullptr, &buffer_);
        if (major != 0) {
            throw Error(EACCES,
                        "cannot sign a call again: GSS-API status %#x, %#x; renew the Kerberos "
                        "ticket and mount again",
                        major, minor);
        }
    }
    ~Token() {
        gss::Status minor = 0;
        gss::api.release_buffer(&minor, &buffer_);
    }

    [[nodiscard]] Bytes bytes() const noexcept {
        return {static_cast<const std::byte*>(buffer_.value), buffer_.length};
    }

private:
    gss::Buffer buffer_{};
};

void append_word(std::vector<std::byte>& out, std::uint32_t word) {
    out.resize(out.size() + 4);
    store32(&out[out.size() - 4], word);
}

void append_opaque(std::vector<std::byte>& out, Bytes bytes) {
    append_word(out, static_cast<std::uint32_t>(bytes.size()));
    out.insert(out.end(), bytes.begin(), bytes.end());
    out.resize(padded(out.size()));
}

void append_slice(std::vector<std::byte>& out, const Scatter& slice) {
    out.resize(out.size() + slice.length());
    slice.copy_to(out.data() + out.size() - slice.length());
}

/// Where the parts of a numbered call are (RFC 2203 §5.3).
struct GssLayout {
    /// Throws Error if the call is malformed.
    GssLayout(const CallHeader& header, const Scatter& message) {
        rpc::Cursor cursor(message);
        cursor.skip(credential_length_at);
        cursor.skip_opaque();
        verifier_at = cursor.offset();
        cursor.skip(4);
        cursor.skip_opaque();
        arguments_at = cursor.offset();
        if (!cursor.ok() || verifier_at < sequence_at + 4) {
            throw Error(EINVAL, "cannot send a call: its credential is cut short; update libnfs");
        }
        if (header.plain()) {
            return;
        }
        body = cursor.item();
        cursor.skip_padded(static_cast<std::uint32_t>(body.length));
        if (header.protection == Protection::integrity) {
            cursor.skip_opaque();
        }
        // libnfs 6.0.2 and 7.0.0 do this to every WRITE. The server would refuse it, but only after
        // data that should be secret had crossed the network.
        if (!cursor.ok() || cursor.offset() != message.length() || body.length < 4) {
            throw Error(EPROTO,
                        "cannot send a call: libnfs left its data outside what Kerberos signs or "
                        "encrypts; to write, use sec=krb5 or a libnfs without this fault");
        }
    }

    std::size_t verifier_at = 0;
    std::size_t arguments_at = 0;
    /// Under integrity or privacy, the sequence number and the arguments.
    Extent body;
};

}  // namespace

void GssSession::start(const CallHeader& header, const Scatter& message, GssCall& call) {
    call.message.clear();
    call.sequence = header.sequence;
    if (header.protection == Protection::none) {
        return;
    }
    plain_ = header.plain();
    if (header.protection == Protection::control) {
        // The numbers of a new security context start afresh.
        forget_context();
        highest_ = 0;
        spent_ = 0;
    } else if (header.protection == Protection::privacy) {
        const std::lock_guard guard(mutex_);
        if (auto kept = plaintexts_.extract(header.sequence)) {
            call.plaintext = std::move(kept.mapped());
        }
    }
    if (header.numbered()) {
        std::ignore = GssLayout(header, message);
    }
}

void GssSession::note_window(Bytes results) noexcept {
    rpc::Cursor cursor(results);
    cursor.skip_opaque();
    const auto [major, minor, window] = cursor.words<3>();
    window_ = window;
}

// Half of the window is for calls that overtake others on the way, and half for those that libnfs's
// threads hand over out of order.
bool GssSession::window_full(const GssCall& oldest) const noexcept {
    return window_ > 0 && highest_ - oldest.sequence + 1 >= window_ / 2;
}

bool GssSession::acceptable(std::uint32_t sequence) const noexcept {
    const std::uint32_t behind = highest_ - sequence;
    return sequence > highest_ ||
           (behind < std::min(window_ / 2, remembered_numbers) && (spent_ >> behind & 1) == 0);
}

void GssSession::spend(const GssCall& call) noexcept {
    if (call.sequence > highest_) {
        const std::uint32_t ahead = call.sequence - std::exchange(highest_, call.sequence);
        spent_ = ahead < remembered_numbers ? spent_ << ahead : 0;
    }
    if (const std::uint32_t behind = highest_ - call.sequence; behind < remembered_numbers) {
        spent_ |= std::uint64_t{1} << behind;
    }
}

std::size_t GssSession::renumber(const CallHeader& header, const Scatter& message, GssCall& call) {
    if (acceptable(call.sequence) && !call.outdated) {
        return 0;
    }
    const std::lock_guard guard(mutex_);
    if (context_ == nullptr) {
        return 0;
    }
    call.sequence = highest_ + 1;
    sign(header, message, call);
    return call.rewritten.size();
}

/// Builds `call.message` from libnfs's `message`, with the call's new number (RFC 2203 §5.3).
void GssSession::sign(const CallHeader& header, const Scatter& message, GssCall& call) const {
    const GssLayout layout(header, message);
    std::vector<std::byte>& out = call.rewritten;
    out.clear();
    append_slice(out, message.slice(0, layout.verifier_at));
    store32(&out[sequence_at], call.sequence);
    const Token verifier(Token::Kind::checksum, context_, out);
    append_word(out, rpc_message::rpcsec_gss);
    append_opaque(out, verifier.bytes());

    // A signed or encrypted body begins with the number too.
    if (header.protection == Protection::integrity) {
        append_word(out, static_cast<std::uint32_t>(layout.body.length));
        const std::size_t body_at = out.size();
        append_slice(out, message.slice(layout.body.offset, padded(layout.body.length)));
        store32(&out[body_at], call.sequence);
        const Token checksum(Token::Kind::checksum, context_, {&out[body_at], layout.body.length});
        append_opaque(out, checksum.bytes());
    } else if (header.protection == Protection::privacy) {
        if (call.plaintext.empty()) {
            throw Error(ECONNRESET,
                        "cannot resend an encrypted call: its arguments are no longer known; make "
                        "the call again");
        }
        store32(call.plaintext.data(), call.sequence);
        append_opaque(out, Token(Token::Kind::encrypted, context_, call.plaintext).bytes());
    }

    call.message.assign(1, as_iovec(out));
    if (header.plain()) {
        const std::size_t at = layout.arguments_at;
        message.slice(at, message.length() - at).append_to(call.message);
    }
}

void GssSession::expect_verifier(const CallHeader& header, const GssCall& call) noexcept {
    expected = {this, header.sequence, call.sequence};
}

void GssSession::expect_no_verifier() noexcept {
    expected.session = nullptr;
}

gss::Status GssSession::verify_mic(gss::Status* minor, gss::Context context, gss::Buffer* message,
                                   gss::Buffer* mic, std::uint32_t* quality) noexcept {
    const CancelGuard no_cancel;
    GssSession* const session = std::exchange(expected.session, nullptr);
    if (session == nullptr || message->length != 4 ||
        load32(static_cast<const std::byte*>(message->value)) != expected.libnfs_sequence) {
        return gss::api.verify_mic(minor, context, message, mic, quality);
    }
    std::array<std::byte, 4> number{};
    store32(number.data(), expected.sent_sequence);
    gss::Buffer sent{number.size(), number.data()};
    const std::lock_guard guard(session->mutex_);
    const gss::Status major = gss::api.verify_mic(minor, context, &sent, mic, quality);
    if (major == 0 && session->context_ == nullptr) {
        session->adopt_context(context);
    }
    return major;
}

void GssSession::adopt_context(gss::Context context) noexcept {
    try {
        by_security_context.insert(address_of(context), *this);
        context_ = context;
    } catch (const std::bad_alloc&) {
        // The next reply gives another chance.
        context_ = nullptr;
    }
}

GssSession* GssSession::of(gss::Context context) noexcept {
    return by_security_context.find(address_of(context));
}

void GssSession::keep_plaintext(Bytes plaintext) {
    if (plaintext.size() >= 4) {
        plaintexts_[load32(plaintext.data())].assign(plaintext.begin(), plaintext.end());
    }
}

void GssSession::forget_context() noexcept {
    const std::lock_guard guard(mutex_);
    if (context_ != nullptr) {
        by_security_context.take(address_of(std::exchange(context_, nullptr)));
    }
    plaintexts_.clear();
}

}  // namespace xprtrdma::libnfs
