#pragma once

// When to give up on a call or a connection, and when to try again. Everything here is a pure
// function of its arguments and the options. docs/reliability.md describes the rules for users.

#include "xprt/settings.hpp"

namespace xprtrdma::xprt {

/// Who sends a call again after its connection is lost.
enum class Resend : std::uint8_t {
    nobody,
    transport,
    /// The call is handed back to the upper layer, which submits it again with its History.
    upper,
};

/// How many segments a call's chunks may have.
enum class SegmentLimit : std::uint8_t {
    /// As many as the transport has learnt that its server takes.
    usual,
    /// One each, because the usual several drew ERR_CHUNK.
    single,
    /// As many as it needs, because a Reply chunk kept to the usual one drew ERR_CHUNK.
    several,
};

/// What each try of a call passes on to the next, whoever makes that.
struct History {
    /// For all tries together. The transport brings it forward to the limit of `soft`.
    Time deadline = never;
    /// When it was first seen waiting. One that is sent at once has none, unless that try is lost.
    Time waiting_since = never;
    /// How many times it has been sent again, by the transport or by the upper layer.
    std::uint16_t retransmits = 0;
    /// How many tries got no reply within their timeout.
    std::uint16_t timeouts = 0;
    /// If it is `lost`, the index of the path that the last try took.
    std::uint16_t last_path = 0;
    /// Whether it may be what breaks its connections: see transport_suspects.cpp.
    bool suspect = false;
    /// Whether an earlier try was sent, and so may have run.
    bool lost = false;
    /// It changes at most once, so ERR_CHUNK earns a call only one more try.
    SegmentLimit segments = SegmentLimit::usual;
    /// The last try was a long call, and the server had not said how much it can receive inline.
    bool long_call_by_default = false;
};

class RetryPolicy {
public:
    /// The longest that suspects rest between two tries.
    static constexpr Duration longest_rest = std::chrono::seconds(10);

    /// What becomes of a call whose try has come to nothing.
    enum class Verdict : std::uint8_t {
        resend,
        hand_back,
        /// It fails: its time is up.
        time_out,
        /// It fails: it may have run, and must not run twice.
        not_resendable,
    };

    /// The calls that one connection has in flight.
    struct Load {
        /// Those that the upper layer waits for, and whether all of them would outlast a drop.
        std::size_t awaited = 0;
        bool all_resendable = true;
        /// Those that nobody waits for, and that the server has left unanswered for too long.
        std::size_t overdue_abandoned = 0;
    };

    explicit RetryPolicy(const Settings& settings) noexcept
        : timeo_(settings.timeo), retrans_(settings.retrans), hard_(settings.hard) {}

    /// When `soft` fails a call that starts now. Under `hard` this does not read the clock.
    [[nodiscard]] Time soft_deadline(const Timer& clock) const noexcept {
        return hard_ ? never : clock.now() + timeo_ * (retrans_ + 1);
    }
    /// How long one try waits for its reply.
    [[nodiscard]] Duration reply_timeout(const History& history) const noexcept;

    /// How long suspects rest, after so many breaks in a row under them. A rest is for
    /// the sake of other calls, so there is none without those.
    static Duration rest(std::size_t breaks, bool other_calls) noexcept;

    /// Whether to drop a connection to get back the credits of abandoned calls. That must fail no
    /// other call, and it makes others start again only if the queue is short of those credits.
    static bool should_reclaim_credits(const Load& load, bool calls_waiting) noexcept;

    /// For a call whose connection has ended. `timed_out` means that this call's timeout ended it.
    static Verdict after_disconnect(Resend resend, const History& history, bool timed_out,
                                    Time now) noexcept;
    /// For a call that drew an ERR_CHUNK which another number of segments might not.
    static Verdict after_refused_segments(Resend resend) noexcept;

    /// How long to wait before connecting, after so many attempts in a row have failed. `urgent`
    /// means that calls are waiting and no path is up.
    static Duration reconnect_delay(std::uint32_t failures, bool urgent) noexcept;

private:
    Duration timeo_;
    std::uint32_t retrans_;
    bool hard_;
};

/// Ends the message about a call that got no answer, with a remedy if one is likely. Some servers
/// drop long calls, and take far more inline than a server that says nothing is assumed to.
inline const char* no_answer_remedy(const History& history) noexcept {
    if (history.long_call_by_default) {
        return "; it was a long call, which some servers drop, so try peer_inline=4k";
    }
    return history.suspect ? "; it kept losing its connection, so if small calls work, check "
                             "the MTU of both ends and every switch"
                           : "";
}

}  // namespace xprtrdma::xprt
