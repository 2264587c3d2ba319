#pragma once

#include "mr/protection_domain.hpp"
#include "xprt/verbs/device.hpp"

namespace xprtrdma::xprt::verbs {

constexpr unsigned access_flags(mr::Access access) {
    const auto flag = [access](mr::Access right, unsigned value) {
        return mr::allows(access, right) ? value : 0;
    };
    return flag(mr::Access::local_write, IBV_ACCESS_LOCAL_WRITE) |
           flag(mr::Access::remote_read, IBV_ACCESS_REMOTE_READ) |
           flag(mr::Access::remote_write, IBV_ACCESS_REMOTE_WRITE) |
           flag(mr::Access::bind, IBV_ACCESS_MW_BIND);
}

/// An ibv_pd. It keeps its device open.
class ProtectionDomain final : public mr::ProtectionDomain {
public:
    /// Throws Error.
    explicit ProtectionDomain(std::shared_ptr<Device> device);

    [[nodiscard]] const char* name() const noexcept override { return device_->name(); }
    [[nodiscard]] bool lost() const noexcept override { return device_->lost(); }
    int register_region(MutableBytes memory, mr::Access access,
                        mr::Region& region) noexcept override;
    int deregister_region(const mr::Region& region) noexcept override;
    int allocate_window(mr::Window& window) noexcept override;
    void free_window(const mr::Window& window) noexcept override;

    [[nodiscard]] ibv_pd* pd() const noexcept { return pd_.get(); }
    [[nodiscard]] Device& device() const noexcept { return *device_; }

private:
    std::shared_ptr<Device> device_;
    Owned<ibv_pd> pd_;
};

}  // namespace xprtrdma::xprt::verbs
