#include "xprt/verbs/protection_domain.hpp"

#include <cerrno>

#include "base/fault.hpp"
#include "base/memlock.hpp"

namespace xprtrdma::xprt::verbs {
namespace {

// A device's name is its administrator's choice, so Soft-RoCE is known by this.
constexpr std::uint32_t rxe_vendor = 0xffffff;

/// Some drivers fail without setting errno, and 0 would read as success.
int failure() noexcept {
    return errno != 0 ? errno : EIO;
}

}  // namespace

ProtectionDomain::ProtectionDomain(ibv_context* context) : pd_(ibv_alloc_pd(context)) {
    if (const int code = pd_ ? ibv_query_device(context, &limits_) : failure()) {
        throw Error(code,
                    "cannot allocate a protection domain on %s: %s; check the device with "
                    "ibv_devinfo",
                    ibv_get_device_name(context->device), describe(code));
    }
}

const char* ProtectionDomain::name() const noexcept {
    return ibv_get_device_name(context()->device);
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

unsigned ProtectionDomain::invalidation_flags() const noexcept {
    // rxe passes on the kernel's value of the flag, which means something else in user space.
    return limits_.vendor_id == rxe_vendor ? IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK : IBV_WC_WITH_INV;
}

void ProtectionDomain::refuse_queue(const char* queue, std::uint32_t entries, int code) const {
    // Hardware pins its queues.
    if (is_memlock_error(code)) {
        throw Error(ENOMEM,
                    "cannot create a %s of %u entries on %s: locked-memory limit is %s; "
                    "raise it with ulimit -l",
                    queue, entries, name(), SizeText(memlock_limit()).c_str());
    }
    throw Error(code,
                "cannot create a %s of %u entries on %s: %s; compare rdma resource show "
                "with the limits in ibv_devinfo -v",
                queue, entries, name(), describe(code));
}

void prepare_for_fork() noexcept {
    // It costs an madvise for each registration, and a kernel that copies pinned pages at fork
    // needs none. It fails only if the application has registered memory, and so chosen, already.
    [[maybe_unused]] static const int once =
        ibv_is_fork_initialized() == IBV_FORK_DISABLED ? ibv_fork_init() : 0;
}

}  // namespace xprtrdma::xprt::verbs
