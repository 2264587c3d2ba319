#pragma once

#include <array>
#include <cstdint>

namespace xprtrdma::libnfs {

/// Where one of libnfs's calls is.
enum class PduState : std::uint8_t {
    /// The object is kept for a later call.
    free,
    /// libnfs has the call, and the channel has nothing to do for it.
    idle,
    /// It, or its next piece, waits for room in the transport or for a READ buffer.
    queued,
    /// The transport has it.
    submitted,
    /// The transport has it, but libnfs has read an end of file and has not sent it again yet.
    orphaned,
    /// Its connection broke. It waits for libnfs to send it again.
    lost,
    /// The reply to an orphan, which libnfs would discard. It waits for libnfs to send the call.
    held,
    /// Its reply waits for libnfs to read it.
    ready,
    /// libnfs is reading its reply.
    replaying,
    /// libnfs has sent the call again while reading its reply, which it will therefore discard.
    resent,
};

enum class PduEvent : std::uint8_t {
    /// The object is taken for a new call.
    allocate,
    /// libnfs writes the call to its socket, for the first time or again.
    write,
    /// The transport accepts it.
    submit,
    /// The server's reply has come, or the channel has made one that reports a failure.
    reply,
    /// The server has answered one piece of it, and there is another.
    advance,
    /// The transport hands it back, or it is still unsent when libnfs's timeout passes.
    lose,
    /// libnfs reads an end of file, and will resend the calls that it still wants.
    end_of_file,
    /// libnfs starts to read the reply.
    begin_read,
    /// libnfs has read the whole reply, or has reconnected in the middle of it.
    end_read,
    /// libnfs no longer wants a reply. This passes the fence.
    withdraw,
    /// libnfs can no longer refer to the call.
    release,
};

struct PduTransition {
    PduState from;
    PduEvent event;
    PduState to;
};

/// Every change of state. An event that has no row for a state leaves the call where it is.
inline constexpr auto pdu_transitions = [] {
    using enum PduState;
    using enum PduEvent;
    // clang-format off
    return std::to_array<PduTransition>({
        {free,      allocate,    idle},
        {idle,      write,       queued},
        {idle,      release,     free},
        {queued,    submit,      submitted},
        {queued,    reply,       ready},
        {queued,    lose,        lost},
        {queued,    end_of_file, lost},
        {queued,    withdraw,    idle},
        {submitted, reply,       ready},
        {submitted, advance,     queued},
        {submitted, lose,        lost},
        {submitted, end_of_file, orphaned},
        {submitted, withdraw,    idle},
        {orphaned,  write,       submitted},
        {orphaned,  reply,       held},
        {orphaned,  advance,     lost},
        {orphaned,  lose,        lost},
        {orphaned,  withdraw,    idle},
        {lost,      write,       queued},
        {lost,      withdraw,    idle},
        {held,      write,       ready},
        {held,      withdraw,    idle},
        {ready,     begin_read,  replaying},
        {ready,     withdraw,    idle},
        {replaying, write,       resent},
        {replaying, end_read,    idle},
        {resent,    end_read,    ready},
        {resent,    withdraw,    replaying},
    });
    // clang-format on
}();

constexpr PduState next_state(PduState from, PduEvent event) noexcept {
    // Each caller names its event, so the compiler keeps only the few rows that have it.
#pragma GCC unroll 32
    for (const PduTransition& row : pdu_transitions) {
        if (row.event == event && row.from == from) {
            return row.to;
        }
    }
    return from;
}

constexpr bool in_transport(PduState state) noexcept {
    return state == PduState::submitted || state == PduState::orphaned;
}

}  // namespace xprtrdma::libnfs
