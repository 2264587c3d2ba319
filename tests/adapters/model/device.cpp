// Opening a device, and what it says of itself.

#include "tests/adapters/model/verbs.hpp"

namespace adapter {
namespace {

constexpr std::uint32_t rxe_vendor = 0xffffff;
constexpr unsigned all_window_flags =
    IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B;

int query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* attributes,
               std::size_t size) {
    const Lock lock;
    const int code = state().contexts.at(context).real_query_port(context, port, attributes, size);
    if (code == 0 && port_is_down(context)) {
        attributes->state = IBV_PORT_DOWN;
    }
    return code;
}

}  // namespace

bool port_is_down(ibv_context* context) {
    return state().ports_down.contains(context->device->name);
}

EXPORTED void adapter_set_port(const char* device, bool up) {
    const Lock lock;
    if (up) {
        state().ports_down.erase(device);
    } else {
        state().ports_down.insert(device);
    }
    for (const auto& [context, known] : state().contexts) {
        if (state().profile.port_events && !known.inherited &&
            std::string_view(device) == context->device->name) {
            raise_event(context,
                        {{.port_num = 1}, up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR});
        }
    }
}

EXPORTED ibv_context* ibv_open_device(ibv_device* device) {
    ibv_context* context = REAL(ibv_open_device, "IBVERBS_1.1")(device);
    if (context == nullptr) {
        return nullptr;
    }
    ibv_device_attr attributes{};
    REAL(ibv_query_device, "IBVERBS_1.1")(context, &attributes);
    Context known{.real = context->ops, .rxe = attributes.vendor_id == rxe_vendor};
    if (!open_events(context, known)) {
        const int code = errno;
        REAL(ibv_close_device, "IBVERBS_1.1")(context);
        return fail_with(code);
    }
    context->num_comp_vectors = ADAPTER_VECTORS;
    context->ops.alloc_mw = alloc_mw;
    context->ops.dealloc_mw = dealloc_mw;
    context->ops.post_send = post_send;
    context->ops.post_recv = post_recv;
    context->ops.poll_cq = poll_cq;
    known.real_query_port = std::exchange(verbs_get_ctx(context)->query_port, query_port);
    const Lock lock;
    state().contexts[context] = std::move(known);
    return context;
}

EXPORTED int ibv_close_device(ibv_context* context) {
    if (const Lock lock; Context* known = find(state().contexts, context)) {
        if (known->queue_domain != nullptr) {
            ibv_dealloc_pd(known->queue_domain);
        }
        close_events(context, *known);
        state().contexts.erase(context);
    }
    return REAL(ibv_close_device, "IBVERBS_1.1")(context);
}

EXPORTED int ibv_query_device(ibv_context* context, ibv_device_attr* attributes) {
    const int code = REAL(ibv_query_device, "IBVERBS_1.1")(context, attributes);
    if (code == 0) {
        const Lock lock;
        attributes->vendor_id = state().profile.vendor_id;
        attributes->device_cap_flags &= ~all_window_flags;
        attributes->device_cap_flags |=
            state().profile.window_flags | IBV_DEVICE_MEM_MGT_EXTENSIONS;
    }
    return code;
}

}  // namespace adapter
