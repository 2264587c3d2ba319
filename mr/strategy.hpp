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
    /// It will have, once the send queue's requests so far have completed.
    on_completion,
    /// It may not have: only dropping the connection will do.
    refused,
};

/// A way to give an MW a key and take it away. It keeps no state of its own.
class Strategy {
public:
    struct Traits {
        const char* name;
        /// Whether the peer may invalidate its keys (the R flag of RFC 8797).
        bool remote_invalidation;
        /// The rights with which pool buffers and registered memory stay pinned between calls.
        Access backing;
        /// The option that says up to what size unregistered memory is copied.
        std::size_t Settings::*copy_limit;

        [[nodiscard]] bool binds_windows() const noexcept { return allows(backing, Access::bind); }
        [[nodiscard]] bool has_standing_keys() const noexcept {
            return allows(backing, Access::remote_read);
        }
        /// Whether even memory that has a backing region is registered for each call.
        [[nodiscard]] bool pins_every_payload() const noexcept { return backing == Access::none; }
        /// The rights of a region that is made for one call, which lends the peer `lent`.
        [[nodiscard]] Access rights_for_call(Access lent) const noexcept {
            if (binds_windows()) {
                return backing;
            }
            // Verbs allows remote writing only together with local writing.
            return lent == Access::remote_write ? lent | Access::local_write : lent;
        }
    };

    [[nodiscard]] const Traits& traits() const noexcept { return traits_; }

    /// Gives a new MW what it keeps for life.
    virtual Failure equip(ProtectionDomain& domain, Mw& mw) const noexcept = 0;
    /// Gives the MW its key. Until post(), releasing the MW's registration undoes that. If it
    /// has a registration already, that came from a Staging, with rights_for_call().
    virtual Failure map(Domain& domain, Mw& mw) const noexcept = 0;
    /// Stages whatever must run ahead of the Send that carries the key. Returns whether the key is
    /// this call's own, and so has to be unmapped.
    virtual bool post(Mw& mw, WindowQueue& queue) const noexcept = 0;
    virtual Unmapped unmap(Mw& mw, WindowQueue& queue) const noexcept = 0;

protected:
    explicit constexpr Strategy(const Traits& traits) : traits_(traits) {}
    ~Strategy() = default;

private:
    Traits traits_;
};

const Strategy& fmr() noexcept;
const Strategy& frwr() noexcept;
const Strategy& prereg() noexcept;

}  // namespace xprtrdma::mr
