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

ProtectionDomain::ProtectionDomain(std::shared_ptr<Device> device, bool relaxed_ordering)
    : device_(std::move(device)),
      pd_(ibv_alloc_pd(device_->context())),
      relaxed_ordering_(relaxed_ordering) {
    if (!pd_) {
        const int code = failure();
        throw Error(
            code,
            "cannot allocate a protection domain on %s: %s; check the device with ibv_devinfo",
            device_->name(), describe(code));
    }
}

template <typename Register>
int ProtectionDomain::make_region(mr::Access access, mr::Region& region,
                                  Register register_with) const noexcept {
    const unsigned flags = access_flags(access);
    const bool relaxed = relaxed_ordering_ && !allows(access, mr::Access::ordered);
    errno = 0;
    ibv_mr* made = register_with(relaxed ? flags | IBV_ACCESS_RELAXED_ORDERING : flags);
    // The flag is meant to be ignored where it is unknown, but a driver may refuse it.
    if (made == nullptr && relaxed && (errno == EINVAL || errno == EOPNOTSUPP)) {
        made = register_with(flags);
    }
    if (made == nullptr) {
        return failure();
    }
    region = {made, made->lkey, made->rkey};
    return 0;
}

int ProtectionDomain::register_region(MutableBytes memory, mr::Access access,
                                      mr::Region& region) noexcept {
    return make_region(access, region, [&](unsigned flags) {
        return ibv_reg_mr(pd(), memory.data(), memory.size(), flags);
    });
}

int ProtectionDomain::register_dmabuf(const mr::DmabufRange& range, mr::Access access,
                                      mr::Region& region) noexcept {
    const int code = make_region(access, region, [&](unsigned flags) {
        return ibv_reg_dmabuf_mr(pd(), range.offset, range.addresses.size(),
                                 address_of(range.addresses.data()), range.fd,
                                 static_cast<int>(flags));
    });
    // That is the answer of a kernel which is too old for the command.
    return code == EPROTONOSUPPORT ? EOPNOTSUPP : code;
}

int ProtectionDomain::deregister_region(const mr::Region& region) noexcept {
    // EIO: the device was removed, and the kernel has already taken the memory from it.
    const int code = ibv_dereg_mr(static_cast<ibv_mr*>(region.handle));
    return code == EIO ? 0 : code;
}

int ProtectionDomain::allocate_window(mr::Window& window) noexcept {
    if (!device_->claims_windows()) {
        return EOPNOTSUPP;
    }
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
