#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

#include "base/descriptor.hpp"
#include "base/fork.hpp"
#include "xprt/verbs/objects.hpp"

namespace xprtrdma::xprt::verbs {

class DeviceEvents;

/// An RDMA device, opened by this library. Transports and responders share it, each with
/// protection domains of its own.
///
/// librdmacm opens each device too, but only once for the whole process. That will not do, because
/// the kernel refuses a descriptor to anyone whose credentials differ from its opener's, as they do
/// after every fork and setuid. A context of our own can be closed and opened again.
class Device : public std::enable_shared_from_this<Device>, Immovable {
public:
    /// Throws Error.
    explicit Device(ibv_device* listed);

    [[nodiscard]] const char* name() const noexcept { return ibv_get_device_name(listed()); }
    [[nodiscard]] ibv_device* listed() const noexcept { return context_->device; }
    [[nodiscard]] ibv_context* context() const noexcept { return context_.get(); }
    [[nodiscard]] const ibv_device_attr& limits() const noexcept { return limits_; }
    /// The bits of ibv_wc::wc_flags by which this device reports a Send with Invalidate.
    [[nodiscard]] unsigned invalidation_flags() const noexcept;
    /// Whether each post is a system call, and so depends on the caller's credentials.
    [[nodiscard]] bool posts_through_kernel() const noexcept;
    /// Whether its driver says that it has type 2 memory windows. Some that say so cannot bind one,
    /// and some that do not say so allocate windows which their makers have disabled.
    [[nodiscard]] bool claims_windows() const noexcept {
        return (limits_.device_cap_flags &
                (IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B)) != 0;
    }
    /// rxe checks a peer's access against the bounds of the region, and not those of the window.
    [[nodiscard]] bool enforces_window_bounds() const noexcept;
    /// mlx5 maps a dma-buf on demand, so that its exporter can move it. The other drivers pin it.
    [[nodiscard]] bool pages_dmabufs_on_demand() const noexcept;
    [[nodiscard]] bool is_iwarp() const noexcept {
        return listed()->transport_type == IBV_TRANSPORT_IWARP;
    }
    /// No flag tells this, so it is true until the driver has refused one.
    [[nodiscard]] bool sends_with_invalidate() const noexcept { return sends_with_invalidate_; }
    void note_no_send_with_invalidate() noexcept { sends_with_invalidate_ = false; }
    [[nodiscard]] bool port_is_down(std::uint8_t port) const noexcept;

    /// Whether it must be opened again before any new use.
    [[nodiscard]] bool lost() const noexcept { return lost_; }
    void mark_lost() noexcept { lost_ = true; }
    /// Marks it lost if it has been removed.
    void check_for_removal() noexcept;
    /// Asks the kernel whether it takes this thread for another than the device's opener.
    [[nodiscard]] bool refuses_this_thread() const noexcept;
    /// As refuses_this_thread(), and if so marks the device lost.
    bool check_credentials_changed() noexcept;

    /// Throws the Error for a queue that the device would not make.
    [[noreturn]] void refuse_queue(const char* queue, std::uint32_t entries, int code) const;

private:
    friend class DeviceEvents;

    Owned<ibv_context> context_;
    ForkRule command_rule_;
    ForkRule event_rule_;
    ino_t inode_;
    ibv_device_attr limits_{};
    std::atomic<bool> lost_ = false;
    std::atomic<bool> sends_with_invalidate_ = true;
    /// Each of its asynchronous events is read by one of these, which tells the others.
    std::vector<DeviceEvents*> event_readers_;
    std::mutex event_mutex_;
    /// An eventfd that is always writable, through which one reader wakes another.
    Descriptor always_ready_;
    ForkRule always_ready_rule_;
    /// A routing socket. There is none in a sandbox that forbids it.
    Descriptor links_;
    std::optional<ForkRule> links_rule_;
};

/// Call before any memory is registered.
void prepare_for_fork() noexcept;

}  // namespace xprtrdma::xprt::verbs
