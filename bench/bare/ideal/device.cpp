// The device, and its memory: protection domains, regions and windows.

#include "bench/bare/ideal/device.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdlib>

// verbs.h puts macros in front of these functions.
#undef ibv_query_port
#undef ibv_reg_mr

namespace ideal {
namespace {

long number_from(const char* variable, long otherwise) {
    const char* const text = std::getenv(variable);
    return text != nullptr ? std::strtol(text, nullptr, 10) : otherwise;
}

const bool has_windows = number_from("IDEAL_WINDOWS", 1) != 0;
const std::chrono::microseconds registration_time(number_from("IDEAL_REGISTRATION_US", 0));

ibv_device the_device{
    .node_type = IBV_NODE_CA, .transport_type = IBV_TRANSPORT_IB, .name = "ideal"};

/// The low byte is left for the client, which changes it at each bind of a window.
std::uint32_t new_key() {
    static std::atomic<std::uint32_t> count;
    return (++count << 8) & ~window_bit;
}

ibv_mw* allocate_window(ibv_pd* pd, ibv_mw_type type) {
    return new ibv_mw{
        .context = pd->context, .pd = pd, .rkey = new_key() | window_bit, .type = type};
}

int free_window(ibv_mw* window) {
    delete window;
    return 0;
}

}  // namespace

ibv_context* connection_managers_context() {
    static ibv_context* const context = ibv_open_device(&the_device);
    return context;
}

}  // namespace ideal

ibv_device** ibv_get_device_list(int* count) {
    static std::array<ibv_device*, 2> devices{&ideal::the_device, nullptr};
    if (count != nullptr) {
        *count = 1;
    }
    return devices.data();
}

void ibv_free_device_list(ibv_device** /*list*/) {}

ibv_fork_status ibv_is_fork_initialized() {
    return IBV_FORK_UNNEEDED;
}

ibv_context* ibv_open_device(ibv_device* device) {
    auto* const context = new ibv_context{.device = device,
                                          .cmd_fd = eventfd(0, EFD_CLOEXEC),
                                          .async_fd = eventfd(0, EFD_CLOEXEC),
                                          .num_comp_vectors = 1};
    context->ops.alloc_mw = ideal::allocate_window;
    context->ops.dealloc_mw = ideal::free_window;
    ideal::add_queue_operations(context->ops);
    return context;
}

int ibv_close_device(ibv_context* context) {
    close(context->cmd_fd);
    close(context->async_fd);
    delete context;
    return 0;
}

int ibv_query_device(ibv_context* /*context*/, ibv_device_attr* limits) {
    *limits = {};
    limits->phys_port_cnt = 1;
    limits->max_mr_size = UINT64_MAX;
    limits->max_cqe = ideal::queue_capacity;
    limits->max_qp_wr = ideal::queue_capacity / 4;
    limits->max_sge = limits->max_qp_rd_atom = limits->max_qp_init_rd_atom = 16;
    if (ideal::has_windows) {
        limits->max_mw = 1 << 20;
        limits->device_cap_flags =
            IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B;
    }
    return 0;
}

int ibv_query_port(ibv_context* /*context*/, std::uint8_t /*port*/, _compat_ibv_port_attr* port) {
    reinterpret_cast<ibv_port_attr*>(port)->state = IBV_PORT_ACTIVE;
    return 0;
}

int ibv_get_async_event(ibv_context* /*context*/, ibv_async_event* /*event*/) {
    errno = EAGAIN;
    return -1;
}

ibv_pd* ibv_alloc_pd(ibv_context* context) {
    return new ibv_pd{.context = context};
}

int ibv_dealloc_pd(ibv_pd* pd) {
    delete pd;
    return 0;
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* start, std::size_t length, int /*access*/) {
    using Clock = std::chrono::steady_clock;
    if (ideal::registration_time.count() > 0) {
        for (const auto end = Clock::now() + ideal::registration_time; Clock::now() < end;) {
        }
    }
    const std::uint32_t key = ideal::new_key();
    return new ibv_mr{.context = pd->context,
                      .pd = pd,
                      .addr = start,
                      .length = length,
                      .lkey = key,
                      .rkey = key};
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* start, std::size_t length, std::uint64_t /*iova*/,
                         unsigned /*access*/) {
    return ibv_reg_mr(pd, start, length, 0);
}

int ibv_dereg_mr(ibv_mr* region) {
    delete region;
    return 0;
}
