#include "xprt/verbs/device.hpp"

#include <linux/rtnetlink.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/memlock.hpp"
#include "base/wakeup.hpp"
#include "xprt/verbs/faults.hpp"

namespace xprtrdma::xprt::verbs {
namespace {

// A device's name is its administrator's choice, so the software devices are known by these.
constexpr std::uint32_t rxe_vendor = 0xffffff;
constexpr std::uint32_t siw_vendor = 0x626d74;
constexpr std::uint32_t broadcom_vendor = 0x14e4;
constexpr std::uint32_t mellanox_vendor = 0x02c9;

Owned<ibv_context> open_context(ibv_device* listed) {
    errno = 0;
    Owned<ibv_context> context(ibv_open_device(listed));
    if (context) {
        return context;
    }
    if (is_shortage(errno)) {
        throw shortage(errno, "open the RDMA device");
    }
    throw Error(
        EACCES,
        "cannot open %s; give this user read and write access to the files in /dev/infiniband",
        ibv_get_device_name(listed));
}

Descriptor open_link_news() {
    Descriptor links(socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE));
    if (!links && is_shortage(errno)) {
        throw shortage(errno, "watch the network's links");
    }
    sockaddr_nl groups{};
    groups.nl_family = AF_NETLINK;
    groups.nl_groups = RTMGRP_LINK;
    if (links && bind(links.get(), reinterpret_cast<sockaddr*>(&groups), sizeof groups) != 0) {
        links.reset();
    }
    return links;
}

/// Of the device's entry in sysfs; 0 if there is none. No later device's entry has the same.
ino_t sysfs_inode(const ibv_device* listed) noexcept {
    struct stat entry {};
    return stat(listed->dev_path, &entry) == 0 ? entry.st_ino : 0;
}

}  // namespace

Device::Device(ibv_device* listed)
    : context_(open_context(listed)),
      command_rule_(context_->cmd_fd, InChild::closed),
      event_rule_(made_nonblocking(context_->async_fd), InChild::closed),
      inode_(sysfs_inode(listed)),
      always_ready_(open_eventfd()),
      always_ready_rule_(always_ready_.get(), InChild::closed),
      links_(open_link_news()) {
    if (links_) {
        links_rule_.emplace(links_.get(), InChild::closed);
    }
    if (const int code = ibv_query_device(context(), &limits_)) {
        throw Error(code, "cannot query %s: %s; check the device with ibv_devinfo", name(),
                    describe(code));
    }
    // From rdma-core 47 to at least 65, bnxt_re accepts one and gives the adapter an invalid
    // opcode.
    sends_with_invalidate_ = limits_.vendor_id != broadcom_vendor;
}

bool Device::port_is_down(std::uint8_t port) const noexcept {
    ibv_port_attr attributes{};
    return ibv_query_port(context(), port, &attributes) == 0 && attributes.state < IBV_PORT_ACTIVE;
}

unsigned Device::invalidation_flags() const noexcept {
    // rxe passes on the kernel's value of the flag, which means something else in user space.
    return limits_.vendor_id == rxe_vendor ? IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK : IBV_WC_WITH_INV;
}

bool Device::posts_through_kernel() const noexcept {
    return limits_.vendor_id == rxe_vendor || limits_.vendor_id == siw_vendor;
}

bool Device::enforces_window_bounds() const noexcept {
    return limits_.vendor_id != rxe_vendor;
}

bool Device::pages_dmabufs_on_demand() const noexcept {
    return limits_.vendor_id == mellanox_vendor;
}

bool Device::refuses_this_thread() const noexcept {
    // An empty command is invalid, but the kernel looks at the caller's credentials first.
    return write(context_->cmd_fd, "", 0) < 0 && errno == EACCES;
}

bool Device::check_credentials_changed() noexcept {
    const bool changed = refuses_this_thread();
    if (changed) {
        mark_lost();
    }
    return changed;
}

// It does not list the devices, because libibverbs leaves out those for which it lacks memory or a
// descriptor.
void Device::check_for_removal() noexcept {
    if (sysfs_inode(listed()) != inode_) {
        mark_lost();
    }
}

void Device::refuse_queue(const char* queue, std::uint32_t entries, int code) const {
    // Hardware pins its queues.
    if (is_memlock_error(code)) {
        throw Error(ENOMEM, "cannot create a %s of %u entries on %s: locked-memory limit is %s; %s",
                    queue, entries, name(), SizeText(memlock_limit()).c_str(), memlock_remedy());
    }
    throw Error(code,
                "cannot create a %s of %u entries on %s: %s; compare rdma resource show "
                "with the limits in ibv_devinfo -v",
                queue, entries, name(), describe(code));
}

void prepare_for_fork() noexcept {
    // It costs an madvise for each registration, and a kernel that copies pinned pages at fork
    // needs none. It fails only if the application has registered memory, and so chosen, already.
    const ForkLock lock;
    [[maybe_unused]] static const int once =
        ibv_is_fork_initialized() == IBV_FORK_DISABLED ? ibv_fork_init() : 0;
}

}  // namespace xprtrdma::xprt::verbs
