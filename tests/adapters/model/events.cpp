// Asynchronous events. Nothing can be written to the kernel's async_fd, so the application gets an
// epoll set in its place, which is readable when either the kernel or the model has an event.

#include <fcntl.h>
#include <poll.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>

#include "tests/adapters/model/verbs.hpp"

namespace adapter {
namespace {

bool concerns_queue_pair(const ibv_async_event& event) {
    return event.event_type == IBV_EVENT_QP_FATAL || event.event_type == IBV_EVENT_QP_REQ_ERR ||
           event.event_type == IBV_EVENT_QP_ACCESS_ERR;
}

void lower_if_empty(const Context& known) {
    if (eventfd_t count = 0; known.raised.empty()) {
        eventfd_read(known.raised_fd, &count);
    }
}

bool take_raised(Context& known, ibv_async_event& event) {
    if (known.raised.empty()) {
        return false;
    }
    event = known.raised.front();
    known.raised.pop_front();
    lower_if_empty(known);
    if (concerns_queue_pair(event)) {
        ++state().queue_pairs.at(event.element.qp).unacknowledged;
    }
    return true;
}

bool take_from_kernel(const Context& known, ibv_async_event& event) {
    ib_uverbs_async_event_desc described{};
    if (read(known.kernel_fd, &described, sizeof described) != sizeof described) {
        return false;
    }
    // The element is a pointer or a port's number, and either lies at the start of the union.
    std::memcpy(&event.element, &described.element, sizeof event.element);
    event.event_type = static_cast<ibv_event_type>(described.event_type);
    return true;
}

/// libibverbs passes async_fd to the kernel when it creates a queue, and that must be the kernel's.
void name_kernel_descriptor(int command_fd, ib_uverbs_ioctl_hdr& command) {
    const bool cq =
        command.object_id == UVERBS_OBJECT_CQ && command.method_id == UVERBS_METHOD_CQ_CREATE;
    const bool qp =
        command.object_id == UVERBS_OBJECT_QP && command.method_id == UVERBS_METHOD_QP_CREATE;
    if (!cq && !qp) {
        return;
    }
    const int wanted = cq ? +UVERBS_ATTR_CREATE_CQ_EVENT_FD : +UVERBS_ATTR_CREATE_QP_EVENT_FD;
    const Lock lock;
    for (const auto& [context, known] : state().contexts) {
        for (ib_uverbs_attr& attribute : std::span(&command.attrs[0], command.num_attrs)) {
            if (!known.inherited && context->cmd_fd == command_fd && attribute.attr_id == wanted) {
                attribute.data_s64 = known.kernel_fd;
            }
        }
    }
}

}  // namespace

bool open_events(ibv_context* context, Context& known) {
    known.kernel_fd = context->async_fd;
    known.raised_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    const int both = epoll_create1(EPOLL_CLOEXEC);
    epoll_event readable{EPOLLIN, {}};
    if (known.raised_fd < 0 || both < 0 || fcntl(known.kernel_fd, F_SETFL, O_NONBLOCK) != 0 ||
        epoll_ctl(both, EPOLL_CTL_ADD, known.kernel_fd, &readable) != 0 ||
        epoll_ctl(both, EPOLL_CTL_ADD, known.raised_fd, &readable) != 0) {
        const int code = errno;
        close(known.raised_fd);
        close(both);
        errno = code;
        return false;
    }
    context->async_fd = both;
    return true;
}

void close_events(ibv_context* context, Context& known) {
    close(std::exchange(context->async_fd, known.kernel_fd));
    close(known.raised_fd);
}

void raise_event(ibv_context* context, const ibv_async_event& event) {
    Context& known = state().contexts.at(context);
    known.raised.push_back(event);
    eventfd_write(known.raised_fd, 1);
}

void drop_events(ibv_qp* qp) {
    Context& known = state().contexts.at(qp->context);
    std::erase_if(known.raised, [&](const ibv_async_event& event) {
        return concerns_queue_pair(event) && event.element.qp == qp;
    });
    lower_if_empty(known);
}

EXPORTED void adapter_fail_queue_pairs(int event) {
    const Lock lock;
    for (auto& [qp, pair] : state().queue_pairs) {
        if (pair.id != nullptr && !pair.failed && !state().contexts.at(qp->context).inherited) {
            raise_event(qp->context, {{.qp = qp}, static_cast<ibv_event_type>(event)});
            // The adapter does this by itself, so the state that the driver remembers is unchanged.
            const ibv_qp_state remembered = qp->state;
            ibv_qp_attr error{.qp_state = IBV_QPS_ERR};
            ibv_modify_qp(qp, &error, IBV_QP_STATE);
            qp->state = remembered;
        }
    }
}

EXPORTED int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
    for (;;) {
        {
            const Lock lock;
            Context& known = state().contexts.at(context);
            if (take_raised(known, *event) || take_from_kernel(known, *event)) {
                return 0;
            }
        }
        pollfd readable{context->async_fd, POLLIN, 0};
        if (errno != EAGAIN || (fcntl(context->async_fd, F_GETFL) & O_NONBLOCK) != 0 ||
            poll(&readable, 1, -1) < 0) {
            return -1;
        }
    }
}

EXPORTED void ibv_ack_async_event(ibv_async_event* event) {
    // libibverbs compares its count with the kernel's, so it must not count the model's events.
    if (concerns_queue_pair(*event)) {
        const Lock lock;
        QueuePair* pair = find(state().queue_pairs, event->element.qp);
        if (pair != nullptr && pair->unacknowledged > 0) {
            --pair->unacknowledged;
            return;
        }
    }
    REAL(ibv_ack_async_event, "IBVERBS_1.1")(event);
}

EXPORTED int ioctl(int fd, unsigned long request, ...) noexcept {
    std::va_list arguments;
    va_start(arguments, request);
    void* argument = va_arg(arguments, void*);
    va_end(arguments);
    if (request == RDMA_VERBS_IOCTL) {
        name_kernel_descriptor(fd, *static_cast<ib_uverbs_ioctl_hdr*>(argument));
    }
    return static_cast<int>(syscall(SYS_ioctl, fd, request, argument));
}

}  // namespace adapter
