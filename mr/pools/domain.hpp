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
        : protection_domain_(protection_domain),
          backing_(backing),
          quota_(quota),
          exposes_buffers_(allows(backing, Access::remote_write) ||
                           (allows(backing, Access::bind) &&
                            !protection_domain.enforces_window_bounds() &&
                            BufferPool::shares_regions())) {}

    [[nodiscard]] ProtectionDomain& protection_domain() const noexcept {
        return protection_domain_;
    }
    [[nodiscard]] Quota& quota() const noexcept { return quota_; }
    /// Whether the peer can write to a pool buffer after the fence of its call, so that a reply has
    /// to be copied out before it is read. A standing key allows that. So does another call's
    /// window, if it opens its whole region and the two buffers share one.
    [[nodiscard]] bool exposes_buffers() const noexcept { return exposes_buffers_; }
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
    bool exposes_buffers_;
    BufferPool buffers_{*this};
};

}  // namespace xprtrdma::mr
