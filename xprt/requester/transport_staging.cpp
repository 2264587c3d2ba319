// Calls whose own threads copy, pin and unpin their memory: see mr::Staging.

#include "xprt/requester/transport.hpp"

namespace xprtrdma::xprt {
namespace {

bool could_use(const Path& path, const mr::Staging& staging) noexcept {
    return path.up() && path.connection()->is_device_of(staging);
}

}  // namespace

bool Transport::plan_staging(Call& call) noexcept {
    const Request& request = call.request;
    // While memory is short, it goes to the calls in their order.
    const Path* const path = memory_wait_.active() ? nullptr : paths_.likeliest();
    if (path == nullptr || request.uses_dmabuf() ||
        needs_no_chunk(path->connection()->thresholds(), request.message.length(),
                       request.max_reply, request.max_result) ||
        memory_.registry().hold(request.message, request.destination, call.holds)) {
        return false;
    }
    path->connection()->plan_staging(request);
    return request.staging->holds_memory();
}

int Transport::submit_prepared(Call& call, bool more) noexcept {
    mr::Staging& staging = *call.request.staging;
    // The connection that it was planned for may have ended meanwhile.
    if (std::ranges::any_of(paths(), [&](const Path& path) { return could_use(path, staging); })) {
        memory_.note_waiting(staging);
    } else {
        clear_staging(staging);
    }
    const int refusal = submit(call, more);
    if (refusal != 0) {
        clear_staging(staging);
    }
    return refusal;
}

void Transport::clear_staging(mr::Staging& staging) noexcept {
    if (staging.replied && !staging.unpin()) {
        fence_staging(staging);
    }
    memory_.clear(staging);
    memory_.release_obsolete();
    if (!processing_) {
        end_round();
    }
    if (memory_wait_.active()) {
        wakeup_.request();
    }
}

// As when a connection cannot unmap: once it has ended, the server has no way to that memory.
void Transport::fence_staging(const mr::Staging& staging) noexcept {
    for (Path& path : paths_.all()) {
        if (could_use(path, staging)) {
            disconnect_by_choice(path, "the device refused to deregister memory");
        }
    }
}

}  // namespace xprtrdma::xprt
