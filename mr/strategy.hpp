#pragma once

#include "mr/failure.hpp"
#include "mr/protection_domain.hpp"
#include "mr/settings.hpp"

namespace xprtrdma::mr {

class Domain;
class Mw;

enum class Unmapped : std::uint8_t {
    /// The peer has lost access.
    now,
    /// The peer will lose access once the send queue's requests so far have completed.
    on_completion,
    /// The peer may still have access. Only dropping the connection ends that.
    refused,
};

/// Which payloads in the application's registered memory are lent through the region that it has
/// for as long as it is registered. The others count as unregistered.
enum class InPlace : std::uint8_t { never, whole_ranges, always };

/// A way to give an MW a key and take it away. It keeps no state of its own.
class Strategy {
public:
    [[nodiscard]] virtual const char* name() const noexcept = 0;

    // What it needs of memory.
    /// Unregistered payloads up to this size are copied through a pool buffer.
    [[nodiscard]] virtual std::size_t copy_limit(const Settings& settings) const noexcept = 0;
    /// The rights with which pool buffers stay pinned between calls; none if they do not.
    [[nodiscard]] virtual Access pool_rights() const noexcept = 0;
    /// The rights with which the host's registered memory stays pinned; none if it does not.
    [[nodiscard]] virtual Access registered_rights() const noexcept { return pool_rights(); }
    [[nodiscard]] virtual InPlace lends_registered(const ProtectionDomain& /*domain*/,
                                                   StrategyWanted /*wanted*/) const noexcept {
        return InPlace::always;
    }
    /// The rights of the region that map() makes for one call; none if it makes none. `backed` is
    /// whether the memory has a region already, as a pool buffer or as registered memory.
    [[nodiscard]] virtual Access call_rights(Access lent, bool backed) const noexcept = 0;
    /// The strategy that lends a dma-buf in its place.
    [[nodiscard]] virtual const Strategy& for_dmabuf() const noexcept;

    // What it needs of a connection.
    /// Whether the peer may invalidate its keys (the R flag of RFC 8797).
    [[nodiscard]] virtual bool allows_remote_invalidation() const noexcept { return false; }
    /// How many entries of the send queue to provide for each call in flight.
    [[nodiscard]] virtual std::uint32_t requests_per_call() const noexcept { return 1; }
    /// Whether it may fail on a device that claims to support it, or on one queue pair only.
    [[nodiscard]] virtual bool needs_trial() const noexcept { return false; }

    /// Allocates what a new MW needs for its whole life, such as a memory window.
    virtual Failure equip(ProtectionDomain& /*domain*/, Mw& /*mw*/) const noexcept { return {}; }
    /// Gives the MW its key. Until post(), releasing the MW's registration undoes that. If it
    /// has a registration already, that was made beforehand with call_rights().
    virtual Failure map(Domain& domain, Mw& mw) const noexcept = 0;
    /// Stages whatever must run ahead of the Send that carries the key. Returns whether the key is
    /// this call's own, and so has to be unmapped.
    virtual bool post(Mw& mw, WindowQueue& queue) const noexcept = 0;
    virtual Unmapped unmap(Mw& mw, WindowQueue& queue) const noexcept = 0;

protected:
    ~Strategy() = default;
};

const Strategy& bounce() noexcept;
const Strategy& fmr() noexcept;
const Strategy& frwr() noexcept;
const Strategy& prereg() noexcept;

inline const Strategy& Strategy::for_dmabuf() const noexcept {
    return fmr();
}

}  // namespace xprtrdma::mr
