#include "xprt/verbs/protection_domain.hpp"

#include <cerrno>

#include "base/fault.hpp"

namespace xprtrdma::xprt::verbs {
namespace {

/// Some drivers fail without setting errno, and 0 would read as success.
int failure() noexcept {
    return errno != 0 ? errno : EIO;
}

}  // namespace

ProtectionDomain::ProtectionDomain(std::shared_ptr<Device> device)
    : device_(std::move(device)), pd_(ibv_alloc_pd(device_->context())) {
    if (!pd_) {
        const int code = failure();
        throw Error(
            code,
            "cannot allocate a protection domain on %s: %s; check the device with ibv_devinfo",
            device_->name(), describe(code));
    }
}

int ProtectionDomain::register_region(MutableBytes memory, mr::Access access,
                                      mr::Region& region) noexcept {
    ibv_mr* made = ibv_reg_mr(pd(), memory.data(), memory.size(), access_flags(access));
    if (made == nullptr) {
        return failure();
    }
    region = {made, made->lkey, made->rkey};
    return 0;
}

int ProtectionDomain::deregister_region(const mr::Region& region) noexcept {
    // EIO: the device was removed, and the kernel has already taken the memory from it.
    const int code = ibv_dereg_mr(static_cast<ibv_mr*>(region.handle));
    return code == EIO ? 0 : code;
}

int ProtectionDomain::allocate_window(mr::Window& window) noexcept {
    ibv_mw* made = ibv_alloc_mw(pd(), IBV_MW_TYPE_2);
    if (made == nullptr) {
        return failure();
    }
    window = {made, made->rkey};
    return 0;
}

void ProtectionDomain::free_window(const mr::Window& window) noexcept {
    ibv_dealloc_mw(static_cast<ibv_mw*>(window.handle));
}

}  // namespace xprtrdma::xprt::verbs
