#include "xprt/verbs/cm_id.hpp"

#include <unistd.h>

#include <cerrno>
#include <utility>

#include "xprt/verbs/borrowed_descriptors.hpp"
#include "xprt/verbs/faults.hpp"

namespace xprtrdma::xprt::verbs {
namespace {

/// A value of 0 leaves the system's default.
void set_option(rdma_cm_id* id, int option, const char* name, std::uint8_t value) {
    if (value != 0 && rdma_set_option(id, RDMA_OPTION_ID, option, &value, sizeof value) != 0) {
        throw Error(errno, "cannot set %s=%u: %s; leave out that option", name, value,
                    describe(errno));
    }
}

}  // namespace

Owned<rdma_event_channel> open_event_channel() {
    const ForkLock lock;
    check_borrowed();
    errno = 0;
    Owned<rdma_event_channel> channel(rdma_create_event_channel());
    if (channel) {
        made_nonblocking(channel->fd);
        return channel;
    }
    if (is_shortage(errno)) {
        throw shortage(errno, "open the RDMA connection manager");
    }
    // librdmacm says ENOENT whatever kept it from the file.
    constexpr const char* path = "/dev/infiniband/rdma_cm";
    if (faccessat(AT_FDCWD, path, R_OK | W_OK, AT_EACCESS) == 0) {
        throw Error(ENODEV,
                    "cannot open the RDMA connection manager: no device is usable; check "
                    "rdma link, or use provider=iwarp if the server speaks iWARP");
    }
    if (errno == ENOENT) {
        throw Error(ENODEV,
                    "cannot open %s: it does not exist; give a container all of /dev/infiniband, "
                    "and have root run modprobe rdma_ucm on the host",
                    path);
    }
    throw Error(errno,
                "cannot open %s: %s; give this user read and write access to the files in "
                "/dev/infiniband",
                path, describe(errno));
}

CmId::CmId(Poller& poller, const ProviderSettings& settings) : channel_(open_event_channel()) {
    const ForkLock lock;
    rdma_cm_id* id = nullptr;
    if (rdma_create_id(channel_.get(), &id, nullptr, RDMA_PS_TCP) != 0) {
        throw Error(errno, "cannot create an RDMA connection id: %s; check rdma resource show",
                    describe(errno));
    }
    id_.reset(id);
    set_option(id, RDMA_OPTION_ID_TOS, "tos", settings.tos);
    set_option(id, RDMA_OPTION_ID_ACK_TIMEOUT, "ack_timeout", settings.ack_timeout);
    watch_.emplace(poller, channel_->fd);
}

CmId::CmId(Poller& poller, const ProviderSettings& settings, Owned<rdma_cm_id> request)
    : channel_(open_event_channel()), id_(std::move(request)) {
    if (rdma_migrate_id(id_.get(), channel_.get()) != 0) {
        throw Error(errno, "cannot take over a connection request: %s", describe(errno));
    }
    // A request inherits its listener's type of service, but not this.
    set_option(id_.get(), RDMA_OPTION_ID_ACK_TIMEOUT, "ack_timeout", settings.ack_timeout);
    watch_.emplace(poller, channel_->fd);
}

ibv_device* CmId::device() const {
    const ForkLock lock;
    note_borrowed(id_->verbs->cmd_fd);
    return id_->verbs->device;
}

CmId::~CmId() {
    id_.reset();
    if (removal_suspected_) {
        // librdmacm keeps a removed device open until it next lists the devices, and the kernel
        // cannot finish removing a software device until it is closed.
        const ForkLock lock;
        if (ibv_context** contexts = rdma_get_devices(nullptr)) {
            rdma_free_devices(contexts);
        }
    }
}

Owned<rdma_cm_event> CmId::next_event() noexcept {
    const ForkLock lock;
    rdma_cm_event* event = nullptr;
    errno = 0;
    if (rdma_get_cm_event(channel_.get(), &event) != 0) {
        refused_ = errno == EACCES;
        return nullptr;
    }
    // librdmacm gives a status of -1, which reads as EPERM, whatever kept it from the device.
    if (event->status == -1 && is_shortage(errno)) {
        event->status = -errno;
    }
    return Owned<rdma_cm_event>(event);
}

}  // namespace xprtrdma::xprt::verbs
