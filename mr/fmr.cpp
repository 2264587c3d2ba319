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
    constexpr Fmr() : Strategy({"fmr", false, Access::none, &Settings::fmr_copy}) {}

    Failure equip(ProtectionDomain& /*domain*/, Mw& /*mw*/) const noexcept override { return {}; }

    Failure map(Domain& domain, Mw& mw) const noexcept override {
        const Failure failure =
            mw.registration ? Failure() : pin(domain, mw, traits().rights_for_call(mw.access));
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
