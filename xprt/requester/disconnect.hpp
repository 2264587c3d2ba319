#pragma once

#include <cstdint>

#include "base/fault.hpp"

namespace xprtrdma::xprt {

/// Why a connection, or an attempt to make one, has ended.
struct Disconnect {
    enum class Reason : std::uint8_t {
        /// The server or the network ended it, or could not be reached.
        failure,
        device_removed,
        port_down,
        /// The server refused it because it still knew an old connection with the same queue pair
        /// number. The next attempt should work.
        stale_connection,
        /// The process has changed its user, and must open the device again.
        credentials_changed,
        /// Buffers that it cannot do without could not be pinned within `ulimit -l`, or maxpinned.
        locked_memory,
        maxpinned,
        /// `auto` has given up on `frwr`.
        strategy_changed,
        /// For a timeout or a cancel, or because the transport is being closed.
        our_choice,
    };

    Reason reason = Reason::failure;
    Fault fault;

    /// Whether this side meant it to end, so that it is neither counted nor waited out.
    [[nodiscard]] bool intended() const noexcept {
        return reason == Reason::strategy_changed || reason == Reason::our_choice;
    }
    [[nodiscard]] bool for_want_of_memory() const noexcept {
        return reason == Reason::locked_memory || reason == Reason::maxpinned;
    }
    /// Whether something that a call did could be the cause.
    [[nodiscard]] bool may_blame_a_call() const noexcept { return reason == Reason::failure; }
};

}  // namespace xprtrdma::xprt
