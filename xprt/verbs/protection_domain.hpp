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
    ProtectionDomain(std::shared_ptr<Device> device, bool relaxed_ordering);

    [[nodiscard]] const char* name() const noexcept override { return device_->name(); }
    [[nodiscard]] bool lost() const noexcept override { return device_->lost(); }
    [[nodiscard]] bool enforces_window_bounds() const noexcept override {
        return device_->enforces_window_bounds();
    }
    /// On iWARP the data arrives as tagged writes to the key of that memory (RFC 5040 §5.2.2).
    [[nodiscard]] bool reads_need_remote_write() const noexcept override {
        return device_->is_iwarp();
    }
    int register_dmabuf(const mr::DmabufRange& range, mr::Access access,
                        mr::Region& region) noexcept override;
    int register_region(MutableBytes memory, mr::Access access,
                        mr::Region& region) noexcept override;
    int deregister_region(const mr::Region& region) noexcept override;
    int allocate_window(mr::Window& window) noexcept override;
    void free_window(const mr::Window& window) noexcept override;

    [[nodiscard]] ibv_pd* pd() const noexcept { return pd_.get(); }
    [[nodiscard]] Device& device() const noexcept { return *device_; }
    [[nodiscard]] std::shared_ptr<Device> share_device() const noexcept { return device_; }

private:
    template <typename Register>
    int make_region(mr::Access access, mr::Region& region, Register register_with) const noexcept;

    std::shared_ptr<Device> device_;
    Owned<ibv_pd> pd_;
    bool relaxed_ordering_;
};

}  // namespace xprtrdma::xprt::verbs
