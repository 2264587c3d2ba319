// The requests of clnt_control.

#include "rpc/tirpc/caller.hpp"
#include "rpc/tirpc/conventions.hpp"

namespace xprtrdma::rpc::tirpc {
namespace {

template <typename T>
bool get(void* info, const T& value) {
    std::memcpy(info, &value, sizeof value);
    return true;
}

template <typename T>
bool set(const void* info, T& value) {
    std::memcpy(&value, info, sizeof value);
    return true;
}

}  // namespace

bool Caller::control(unsigned request, void* info) {
    if (request == CLSET_FD_CLOSE || request == CLSET_FD_NCLOSE) {
        // The descriptor is never the application's.
        return true;
    }
    if (info == nullptr) {
        return false;
    }
    const Client::Use use(*client_);
    switch (request) {
    case CLSET_TIMEOUT:
        if (!valid(*static_cast<const timeval*>(info))) {
            return false;
        }
        timeout_fixed_ = true;
        return set(info, timeout_);
    case CLGET_TIMEOUT:
        return get(info, timeout_);
    case CLGET_SERVER_ADDR:
        std::memcpy(info, server_.get(), server_.size());
        return true;
    case CLGET_SVC_ADDR:
        return get(info,
                   netbuf{server_.size(), server_.size(), const_cast<sockaddr*>(server_.get())});
    case CLGET_FD:
        return get(info, client_->fd());
    case CLGET_XID:
        return get(info, last_xid_);
    case CLSET_XID:
        client_->set_next_xid(*static_cast<const std::uint32_t*>(info));
        return true;
    case CLGET_VERS:
        return get(info, version_);
    case CLSET_VERS:
        return set(info, version_);
    case CLGET_PROG:
        return get(info, program_);
    case CLSET_PROG:
        return set(info, program_);
    default:
        return false;
    }
}

}  // namespace xprtrdma::rpc::tirpc
