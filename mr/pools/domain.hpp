#pragma once

#include "mr/pools/buffer_pool.hpp"

namespace xprtrdma::mr {

/// Where one transport, or one client of a responder, pins memory in one protection domain, with
/// its pool of buffers there. The protection domain and the quota outlive it.
class Domain : Immovable {
public:
    /// `backing` is the rights with which pool buffers stay registered between calls. It is
    /// none where such memory needs no region.
    Domain(ProtectionDomain& protection_domain, Access backing, Quota& quota) noexcept
        : protection_domain_(protection_domain), backing_(backing), quota_(quota) {}

    [[nodiscard]] ProtectionDomain& protection_domain() const noexcept {
        return protection_domain_;
    }
    [[nodiscard]] Quota& quota() const noexcept { return quota_; }
    /// Whether the peer can read and write pool buffers between calls too.
    [[nodiscard]] bool has_standing_keys() const noexcept {
        return allows(backing_, Access::remote_write);
    }
    [[nodiscard]] BufferPool& buffers() noexcept { return buffers_; }

    /// Registers whatever Quota::pin takes. At a limit it frees idle buffers and tries again.
    template <typename Memory>
    Failure pin(const Memory& memory, Access access, Charge charge, Registration& into) noexcept {
        Failure failure = quota_.pin(protection_domain_, memory, access, charge, into);
        if (failure.is_shortage() && buffers_.trim()) {
            failure = quota_.pin(protection_domain_, memory, access, charge, into);
        }
        if (failure) {
            quota_.count_failure();
        }
        return failure;
    }
    /// Pins with the backing rights, if there are any.
    Failure back(MutableBytes memory, Charge charge, Registration& into) noexcept {
        return backing_ == Access::none ? Failure() : pin(memory, backing_, charge, into);
    }

    void explain(const Failure& failure, Fault& fault) const noexcept {
        quota_.explain(failure, protection_domain_, fault);
    }
    /// For set-up code: throws Error if `failure` is one.
    void require(const Failure& failure) const;

private:
    ProtectionDomain& protection_domain_;
    Access backing_;
    Quota& quota_;
    BufferPool buffers_{*this};
};

}  // namespace xprtrdma::mr
