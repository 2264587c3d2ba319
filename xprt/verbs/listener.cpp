#include "xprt/verbs/listener.hpp"

#include <algorithm>
#include <cerrno>

namespace xprtrdma::xprt::verbs {
namespace {

constexpr Duration first_retry_delay = std::chrono::milliseconds(2);
constexpr Duration longest_retry_delay = std::chrono::milliseconds(250);
/// The connection manager picks a port without asking TCP, which iWARP shares its ports with.
constexpr int port_tries = 32;

const char* remedy(int code) {
    switch (code) {
    case EADDRINUSE:
        return "choose another port, or stop the server that has it";
    case EACCES:
        return "choose a port above 1023";
    default:
        // A port that the kernel's own server holds can give EADDRNOTAVAIL too.
        return "choose the address of an interface in rdma link and a port that nfsd does not "
               "hold, or use provider=iwarp";
    }
}

}  // namespace

VerbsListener::VerbsListener(Shared& shared, const Address& address, Start start)
    : shared_(shared), address_(address), retry_(shared.poller) {
    if (start == Start::now) {
        listen();
    } else {
        listen_again();
    }
}

void VerbsListener::listen() {
    const ForkLock lock;
    std::unique_ptr<CmId> id;
    for (int tries = 1;; ++tries) {
        id = std::make_unique<CmId>(shared_.poller, shared_.settings);
        if (rdma_bind_addr(id->get(), const_cast<sockaddr*>(address_.get())) == 0 &&
            rdma_listen(id->get(), SOMAXCONN) == 0) {
            break;
        }
        const int code = errno;
        if (code != EADDRINUSE || address_.port() != 0 || tries == port_tries) {
            id->suspect_removal();
            throw Error(code, "cannot listen for RDMA on %s: %s; %s", address_.text().c_str(),
                        describe(code), remedy(code));
        }
    }
    address_ = Address(rdma_get_local_addr(id->get()));
    id_ = std::move(id);
    // The first read shows whether the user has changed since, even if no client has come.
    readable_ = true;
    retry_delay_ = {};
    own_fault().clear();
}

void VerbsListener::listen_again() noexcept {
    id_.reset();
    readable_ = false;
    try {
        listen();
    } catch (...) {
        own_fault().capture();
        retry_delay_ = std::clamp(2 * retry_delay_, first_retry_delay, longest_retry_delay);
        retry_.expire_by(retry_.now() + retry_delay_);
    }
}

std::unique_ptr<QueuePair> VerbsListener::next() noexcept {
    if (retry_.expired()) {
        listen_again();
    }
    readable_ = id_ && (id_->fired() || readable_);
    while (readable_) {
        auto event = id_->next_event();
        if (id_->refused()) {
            listen_again();
        } else if (!event) {
            readable_ = false;
        } else if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
            if (auto client = admit(std::move(event))) {
                return client;
            }
        } else if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL ||
                   event->event == RDMA_CM_EVENT_ADDR_CHANGE) {
            event.reset();
            id_->suspect_removal();
            listen_again();
        }
    }
    return nullptr;
}

/// Destroying a request rejects it.
std::unique_ptr<QueuePair> VerbsListener::admit(Owned<rdma_cm_event> event) noexcept {
    Owned<rdma_cm_id> request(event->id);
    const PeerOffer offer(event->param.conn);
    event.reset();
    // The kernel takes a loopback address for a wildcard, and would let the whole fabric in.
    if (address_.loopback() && !Address(rdma_get_local_addr(request.get())).loopback()) {
        return nullptr;
    }
    try {
        const ForkLock lock;
        return std::make_unique<VerbsQueuePair>(shared_, std::move(request), offer);
    } catch (...) {
        return nullptr;
    }
}

}  // namespace xprtrdma::xprt::verbs
