#pragma once

#include "mr/protection_domain.hpp"
#include "xprt/verbs/objects.hpp"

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

/// A protection domain, and the facts about its device. librdmacm may close a context when the
/// last id on it goes, so whoever holds a ProtectionDomain also holds an id, and lets go of the
/// ProtectionDomain first.
class ProtectionDomain final : public mr::ProtectionDomain {
public:
    /// Throws Error.
    explicit ProtectionDomain(ibv_context* context);

    [[nodiscard]] const char* name() const noexcept override;
    int register_region(MutableBytes memory, mr::Access access,
                        mr::Region& region) noexcept override;
    int deregister_region(const mr::Region& region) noexcept override;
    int allocate_window(mr::Window& window) noexcept override;
    void free_window(const mr::Window& window) noexcept override;

    [[nodiscard]] ibv_pd* pd() const noexcept { return pd_.get(); }
    [[nodiscard]] ibv_context* context() const noexcept { return pd_->context; }
    [[nodiscard]] const ibv_device_attr& limits() const noexcept { return limits_; }
    /// The bits of ibv_wc::wc_flags by which this device reports a Send with Invalidate.
    [[nodiscard]] unsigned invalidation_flags() const noexcept;

    /// Throws the Error for a queue that the device would not make.
    [[noreturn]] void refuse_queue(const char* queue, std::uint32_t entries, int code) const;

private:
    Owned<ibv_pd> pd_;
    ibv_device_attr limits_{};
};

/// Call before any memory is registered.
void prepare_for_fork() noexcept;

}  // namespace xprtrdma::xprt::verbs
