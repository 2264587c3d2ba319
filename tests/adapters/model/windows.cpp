// Type 2 memory windows. A window changes state when its request is posted, since requests run in
// order, or when the Send with Invalidate that names it is polled.

#include "tests/adapters/model/verbs.hpp"

namespace adapter {
namespace {

Key window_key(ibv_context* context, std::uint32_t key) {
    return {context->device, key >> 8};
}

bool region_allows(const Region& region, const ibv_mw_bind_info& range) {
    const bool writable = (range.mw_access_flags & IBV_ACCESS_REMOTE_WRITE) != 0;
    const unsigned needed = IBV_ACCESS_MW_BIND | (writable ? IBV_ACCESS_LOCAL_WRITE : 0);
    return (region.seen.access & needed) == needed && range.length > 0 &&
           region.holds(range.addr, range.length);
}

Region* backing_of(const ibv_send_wr& request) {
    const ibv_mr* mr = request.bind_mw.bind_info.mr;
    return mr != nullptr ? find_region(request.bind_mw.mw->pd, mr->lkey) : nullptr;
}

}  // namespace

ibv_mw* alloc_mw(ibv_pd* pd, ibv_mw_type type) {
    const Lock lock;
    const Context& known = state().contexts.at(pd->context);
    if (!state().profile.allocates_windows || known.real.alloc_mw == nullptr) {
        return fail_with(EOPNOTSUPP);
    }
    ibv_mw* mw = known.real.alloc_mw(pd, type);
    if (mw != nullptr) {
        state().windows[window_key(pd->context, mw->rkey)] = {.key = mw->rkey};
        ++state().counts.window_allocations;
    }
    return mw;
}

int dealloc_mw(ibv_mw* mw) {
    const Lock lock;
    const Key key = window_key(mw->context, mw->rkey);
    const int code = state().contexts.at(mw->context).real.dealloc_mw(mw);
    if (code == 0) {
        state().windows.erase(key);
    }
    return code;
}

Window* find_window(ibv_context* context, std::uint32_t key) {
    return find(state().windows, window_key(context, key));
}

adapter_bind bind_outcome(const ibv_send_wr& request) {
    const adapter_profile& profile = state().profile;
    const Region* region = backing_of(request);
    if (region != nullptr && region->seen.dmabuf && profile.dmabuf_bind != ADAPTER_BIND_WORKS) {
        return profile.dmabuf_bind;
    }
    const ibv_mw& mw = *request.bind_mw.mw;
    const bool good = find_window(mw.context, mw.rkey)->binds < profile.good_binds;
    return good ? ADAPTER_BIND_WORKS : profile.bind;
}

bool bind_window(QueuePair& pair, const ibv_send_wr& request) {
    constexpr unsigned type_2 = IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B;
    const ibv_mw& mw = *request.bind_mw.mw;
    Window& window = *find_window(mw.context, mw.rkey);
    Region* region = backing_of(request);
    if ((state().profile.window_flags & type_2) == 0) {
        violate(rules::window_advertised);
    } else if (window.owner != nullptr) {
        violate(rules::bind_free_window);
    } else if (mw.pd != pair.qp->pd || region == nullptr ||
               !region_allows(*region, request.bind_mw.bind_info)) {
        violate(rules::bind_within_region);
    } else {
        region->seen.uses |= ADAPTER_USE_WINDOW;
        window = {pair.qp, (mw.rkey & ~0xffU) | (request.bind_mw.rkey & 0xffU),
                  request.bind_mw.bind_info, window.binds + 1};
        return true;
    }
    return false;
}

bool invalidate_window(QueuePair& pair, std::uint32_t key) {
    Window* window = find_window(pair.qp->context, key);
    if (window == nullptr) {
        violate(rules::invalidate_window);
    } else if (window->owner != pair.qp || window->key != key) {
        violate(rules::invalidate_own_window);
    } else {
        window->owner = nullptr;
        return true;
    }
    return false;
}

}  // namespace adapter
