// Preregistration: pool buffers and registered memory are pinned once with remote rights, and a
// call only names their standing key. Mapping and unmapping then cost nothing on any device, but
// the server can reach all such memory for as long as it has a connection. The fence of a timeout
// or a cancel still holds, because that ends the connection. The peer must not invalidate a key.
//
// Memory that has no standing key is registered for its call, as by `fmr`.

#include "mr/mw.hpp"
#include "mr/strategy.hpp"

namespace xprtrdma::mr {
namespace {

bool has_standing_key(const Mw& mw) {
    return mw.backing != nullptr && !mw.needs_page_list;
}

class Prereg final : public Strategy {
public:
    [[nodiscard]] const char* name() const noexcept override { return "prereg"; }

    [[nodiscard]] std::size_t copy_limit(const Settings& settings) const noexcept override {
        return settings.prereg_copy;
    }
    [[nodiscard]] Access pool_rights() const noexcept override {
        return Access::local_write | Access::remote_read | Access::remote_write;
    }
    [[nodiscard]] Access call_rights(Access lent, bool backed) const noexcept override {
        return backed ? Access::none : fmr().call_rights(lent, false);
    }
    [[nodiscard]] const Strategy& for_dmabuf() const noexcept override { return *this; }

    Failure map(Domain& domain, Mw& mw) const noexcept override {
        if (!has_standing_key(mw)) {
            return fmr().map(domain, mw);
        }
        mw.key = mw.backing->rkey;
        return {};
    }

    bool post(Mw& mw, WindowQueue& /*queue*/) const noexcept override {
        return !has_standing_key(mw);
    }

    Unmapped unmap(Mw& mw, WindowQueue& queue) const noexcept override {
        return fmr().unmap(mw, queue);
    }
};

}  // namespace

const Strategy& prereg() noexcept {
    static constexpr Prereg strategy;
    return strategy;
}

}  // namespace xprtrdma::mr
