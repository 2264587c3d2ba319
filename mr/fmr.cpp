// FMR: mapping and unmapping are synchronous calls into the driver, and the send queue plays no
// part. libibverbs has no FMR verb, so a map registers exactly the payload with the remote right,
// and an unmap deregisters it. That works on every device. The peer must not invalidate such a key.

#include "mr/mw.hpp"
#include "mr/pools/domain.hpp"
#include "mr/strategy.hpp"

namespace xprtrdma::mr {
namespace {

Failure pin(Domain& domain, Mw& mw, Access access) noexcept {
    if (mw.dmabuf != nullptr) {
        return domain.pin(mw.dmabuf->part(mw.memory()), access, Charge::dmabuf, mw.registration);
    }
    return mw.needs_page_list ? domain.pin(mw.pages(), access, Charge::call, mw.registration)
                              : domain.pin(mw.memory(), access, Charge::call, mw.registration);
}

class Fmr final : public Strategy {
public:
    [[nodiscard]] const char* name() const noexcept override { return "fmr"; }

    [[nodiscard]] std::size_t copy_limit(const Settings& settings) const noexcept override {
        return settings.fmr_copy;
    }
    [[nodiscard]] Access pool_rights() const noexcept override { return Access::none; }
    [[nodiscard]] Access call_rights(Access lent, bool /*backed*/) const noexcept override {
        // Verbs allows remote writing only together with local writing.
        return lent == Access::remote_write ? lent | Access::local_write : lent;
    }

    Failure map(Domain& domain, Mw& mw) const noexcept override {
        const Failure failure =
            mw.registration ? Failure() : pin(domain, mw, call_rights(mw.access, false));
        mw.key = mw.registration.region().rkey;
        return failure;
    }

    bool post(Mw& /*mw*/, WindowQueue& /*queue*/) const noexcept override { return true; }

    Unmapped unmap(Mw& mw, WindowQueue& /*queue*/) const noexcept override {
        return mw.registration.release() ? Unmapped::now : Unmapped::refused;
    }
};

}  // namespace

const Strategy& fmr() noexcept {
    static constexpr Fmr strategy;
    return strategy;
}

}  // namespace xprtrdma::mr
