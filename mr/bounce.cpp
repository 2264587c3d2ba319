// Bounce buffers: a small payload is copied through a pool buffer that has a standing key, so a
// warm call makes no call into the driver on any device. A larger one is registered for its call,
// as by `fmr`. The application's memory never has a standing key, even if it is registered.
//
// The server can reach the pool at any time. That gives it nothing new, because:
//
// - A pool belongs to one server, and holds only bytes that came from it or go to it.
// - Whatever is parsed or handed to the application is first copied out, once: Call::copy_out.
// - A call keeps its buffers until it is answered or its connection has ended, even if it is
//   cancelled, so a server that is merely late writes into no other call's.

#include "mr/strategy.hpp"

namespace xprtrdma::mr {
namespace {

class Bounce final : public Strategy {
public:
    [[nodiscard]] const char* name() const noexcept override { return "bounce"; }

    [[nodiscard]] std::size_t copy_limit(const Settings& settings) const noexcept override {
        return settings.bounce_copy;
    }
    [[nodiscard]] Access pool_rights() const noexcept override { return prereg().pool_rights(); }
    [[nodiscard]] Access registered_rights() const noexcept override { return Access::none; }
    [[nodiscard]] InPlace lends_registered(const ProtectionDomain& /*domain*/,
                                           StrategyWanted /*wanted*/) const noexcept override {
        return InPlace::never;
    }

    // Only pool buffers have a backing region here, so `prereg` names no other standing key.
    [[nodiscard]] Access call_rights(Access lent, bool backed) const noexcept override {
        return prereg().call_rights(lent, backed);
    }
    Failure map(Domain& domain, Mw& mw) const noexcept override { return prereg().map(domain, mw); }
    bool post(Mw& mw, WindowQueue& queue) const noexcept override {
        return prereg().post(mw, queue);
    }
    Unmapped unmap(Mw& mw, WindowQueue& queue) const noexcept override {
        return prereg().unmap(mw, queue);
    }
};

}  // namespace

const Strategy& bounce() noexcept {
    static constexpr Bounce strategy;
    return strategy;
}

}  // namespace xprtrdma::mr
