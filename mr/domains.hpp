#pragma once

#include "base/log.hpp"
#include "base/roster.hpp"
#include "mr/domain.hpp"
#include "mr/strategy.hpp"

namespace xprtrdma::mr {

/// The domains of one transport: one per device in use, shared by its connections on that device
/// and gone with the last of them. What the application registered outlives them all.
class Domains : Immovable {
public:
    Domains(std::size_t max_pinned, Counters& counters) noexcept
        : budget_{max_pinned}, counters_(counters) {}

    std::shared_ptr<Domain> on(ProtectionDomain& device, const Strategy& strategy);
    /// Registers the application's memory in a domain that has just come into use, in the
    /// application's order. What cannot be registered is logged, and then handled like other
    /// memory.
    void restore(Domain& domain, const Log& log) noexcept;

    /// Throws Error.
    void add(MutableBytes memory);
    /// What was added at `start`; empty if nothing was.
    [[nodiscard]] MutableBytes find(const std::byte* start) const noexcept;
    void remove(const std::byte* start) noexcept;

    /// Frees idle pool buffers; false if there were none.
    bool trim() noexcept;

private:
    struct Registered : Linked {
        MutableBytes memory;
    };

    Budget budget_;
    Counters& counters_;
    Roster<Domain> domains_;
    std::map<const std::byte*, Registered> registered_;
    List<Registered> oldest_first_;
};

}  // namespace xprtrdma::mr
