// The public functions of <xprtrdma/libnfs.h>.

#include <dlfcn.h>

#include "rpc/libnfs/attachment.hpp"
#include "rpc/libnfs/hooks.hpp"
#include "xprtrdma/libnfs.h"

using namespace xprtrdma;
using namespace xprtrdma::libnfs;

namespace {

std::atomic<bool> hooked = false;

void install_hooks() {
    const Loaded& libnfs = Loaded::get();
    // The slots point into this object from now on, so it must never be unloaded. The shared
    // library never is, but the static one may be part of a module.
    if (Dl_info self{}; dladdr(&hooked, &self) != 0) {
        dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    }
    const ImportTable table(libnfs.image());
    hook_sockets(table);
    hook_hints(table, libnfs);
    hook_queues(table, libnfs);
    hook_gss(table, libnfs);
    hooked = true;
}

Attachment* attachment_of(nfs_context* nfs) {
    return hooked && nfs != nullptr ? Attachment::of(Loaded::get().context_of(nfs)) : nullptr;
}

}  // namespace

int xprtrdma_nfs_attach(nfs_context* nfs, const char* options) {
    return rpc::guarded([&] {
        rpc::required(nfs, "the context");
        if (const ForkLock lock; !hooked) {
            install_hooks();
        }
        Attachment::create(nfs, options);
    });
}

void xprtrdma_nfs_detach(nfs_context* nfs) {
    rpc::guarded([&] {
        Attachment* const attachment = attachment_of(nfs);
        if (attachment == nullptr) {
            return;
        }
        const rpc::Client* const client = attachment->channel().client();
        if (client == nullptr ||
            client->may_close("xprtrdma_nfs_detach", rpc::Client::Kind::shared)) {
            attachment->channel().shut();
        }
    });
}

xprtrdma_transport* xprtrdma_nfs_transport(nfs_context* nfs) {
    xprtrdma_transport* transport = nullptr;
    rpc::guarded([&] {
        Attachment* const attachment = attachment_of(rpc::required(nfs, "the context"));
        if (attachment == nullptr) {
            throw Error(ENOENT, "the context is not attached, so its NFS calls use TCP");
        }
        attachment->require_rdma();
        transport = attachment->channel().torn() ? nullptr : attachment->channel().client();
        if (transport == nullptr) {
            throw Error(ENOTCONN, "the context has no transport in this process; mount it first");
        }
    });
    return transport;
}

int xprtrdma_nfs_poll(pollfd* waits, nfds_t count, int timeout_ms) {
    return Notifier::poll(waits, count, timeout_ms);
}
