#pragma once

// A connection within this process, made with bare verbs and no part of the library.

#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <unistd.h>

#include <boost/test/unit_test.hpp>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "tests/adapters/model/control.h"

namespace bare {

constexpr const char* rxe = "192.0.2.1";
constexpr const char* siw = "10.0.2.15";
constexpr ibv_qp_cap small_queues{8, 8, 1, 1, 64};
constexpr unsigned bindable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND;

/// The limit only keeps a broken build from hanging.
inline bool readable(int fd, int timeout_ms = 20'000) {
    pollfd wanted{fd, POLLIN, 0};
    return poll(&wanted, 1, timeout_ms) == 1;
}

/// A signalled request on one piece of memory, which must outlive it.
inline ibv_send_wr request(ibv_wr_opcode opcode, ibv_sge& memory, unsigned flags = 0) {
    return {.sg_list = &memory,
            .num_sge = 1,
            .opcode = opcode,
            .send_flags = IBV_SEND_SIGNALED | flags};
}

inline ibv_send_wr rdma(ibv_wr_opcode opcode, ibv_sge& memory, std::uint64_t address,
                        std::uint32_t key) {
    ibv_send_wr made = request(opcode, memory);
    made.wr.rdma = {address, key};
    return made;
}

inline ibv_send_wr invalidation(std::uint32_t key) {
    return {.opcode = IBV_WR_LOCAL_INV, .send_flags = IBV_SEND_SIGNALED, .invalidate_rkey = key};
}

inline ibv_sge whole(const ibv_mr* region) {
    return {reinterpret_cast<std::uintptr_t>(region->addr),
            static_cast<std::uint32_t>(region->length), region->lkey};
}

inline char* bytes(const ibv_mr* region) {
    return static_cast<char*>(region->addr);
}

/// One end. Both ends share librdmacm's context and its protection domain.
struct End {
    End() = default;
    End(const End&) = delete;
    ~End() {
        for (ibv_mw* window : windows) {
            ibv_dealloc_mw(window);
        }
        if (id != nullptr && id->qp != nullptr) {
            rdma_destroy_qp(id);
        }
        for (ibv_mr* region : regions) {
            BOOST_CHECK_EQUAL(ibv_dereg_mr(region), 0);
        }
        if (cq != nullptr) {
            BOOST_CHECK_EQUAL(ibv_destroy_cq(cq), 0);
        }
        if (id != nullptr) {
            rdma_destroy_id(id);
        }
    }

    void create(ibv_qp_cap queues, int completions) {
        fcntl(id->verbs->async_fd, F_SETFL, O_NONBLOCK);
        cq = ibv_create_cq(id->verbs, completions, nullptr, nullptr, 0);
        ibv_qp_init_attr attributes{
            .send_cq = cq, .recv_cq = cq, .cap = queues, .qp_type = IBV_QPT_RC};
        BOOST_REQUIRE(cq != nullptr && rdma_create_qp(id, nullptr, &attributes) == 0);
        inbox = region(64);
        for (int i = 0; i < 4; ++i) {
            BOOST_REQUIRE_EQUAL(receive(), 0);
        }
    }

    ibv_mr* region(std::size_t size, unsigned access = IBV_ACCESS_LOCAL_WRITE, char fill = 0) {
        ibv_mr* made = ibv_reg_mr(id->qp->pd, memory.emplace_back(size, fill).data(), size, access);
        BOOST_REQUIRE(made != nullptr);
        return regions.emplace_back(made);
    }

    ibv_mw* window() {
        ibv_mw* made = ibv_alloc_mw(id->qp->pd, IBV_MW_TYPE_2);
        BOOST_REQUIRE(made != nullptr);
        return windows.emplace_back(made);
    }

    /// Every message lands in `inbox`.
    [[nodiscard]] int receive() const {
        ibv_sge into = whole(inbox);
        ibv_recv_wr wanted{.sg_list = &into, .num_sge = 1};
        ibv_recv_wr* bad = nullptr;
        return ibv_post_recv(id->qp, &wanted, &bad);
    }

    [[nodiscard]] int post(ibv_send_wr wanted) const {
        ibv_send_wr* bad = nullptr;
        return ibv_post_send(id->qp, &wanted, &bad);
    }

    /// Posts a bind under the window's next key, which it stores.
    [[nodiscard]] int bind(ibv_mw* window, const ibv_mw_bind_info& range) const {
        ibv_send_wr wanted{.wr_id = 1, .opcode = IBV_WR_BIND_MW, .send_flags = IBV_SEND_SIGNALED};
        wanted.bind_mw = {window, ibv_inc_rkey(window->rkey), range};
        const int code = post(wanted);
        window->rkey = wanted.bind_mw.rkey;
        return code;
    }

    [[nodiscard]] std::optional<ibv_wc> try_completion(int timeout_ms) const {
        for (ibv_wc done{}; timeout_ms > 0; --timeout_ms, usleep(1000)) {
            if (ibv_poll_cq(cq, 1, &done) == 1) {
                return done;
            }
        }
        return {};
    }

    [[nodiscard]] ibv_wc completion() const {
        const std::optional<ibv_wc> done = try_completion(20'000);
        BOOST_REQUIRE_MESSAGE(done, "nothing completed");
        return done.value_or(ibv_wc{});
    }

    /// How the request with this wr_id, which is not 0, ended.
    [[nodiscard]] ibv_wc_status status_of(std::uint64_t wr_id) const {
        for (;;) {
            if (const ibv_wc done = completion(); done.wr_id == wr_id) {
                return done.status;
            }
        }
    }

    [[nodiscard]] ibv_wc_status run(ibv_send_wr wanted) const {
        wanted.wr_id = 2;
        BOOST_REQUIRE_EQUAL(post(wanted), 0);
        return status_of(wanted.wr_id);
    }

    [[nodiscard]] ibv_wc_status run_bind(ibv_mw* window, const ibv_mw_bind_info& range) const {
        BOOST_REQUIRE_EQUAL(bind(window, range), 0);
        return status_of(1);
    }

    /// Acknowledged already.
    [[nodiscard]] ibv_async_event async_event() const {
        ibv_async_event event{};
        BOOST_REQUIRE(readable(id->verbs->async_fd));
        BOOST_REQUIRE_EQUAL(ibv_get_async_event(id->verbs, &event), 0);
        ibv_ack_async_event(&event);
        return event;
    }

    rdma_cm_id* id = nullptr;
    ibv_cq* cq = nullptr;
    ibv_mr* inbox = nullptr;
    std::deque<std::vector<char>> memory;
    std::vector<ibv_mr*> regions;
    std::vector<ibv_mw*> windows;
};

/// A listener and a client, on the named adapter. Violations are counted, and end nothing.
class Link {
public:
    explicit Link(const char* adapter, const char* host = rxe) {
        adapter_reset(adapter);
        adapter_tolerate_violations();
        addrinfo* found = nullptr;
        BOOST_REQUIRE_EQUAL(getaddrinfo(host, "0", nullptr, &found), 0);
        const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> address(found, freeaddrinfo);
        BOOST_REQUIRE(rdma_create_id(passive_.get(), &listener_.id, nullptr, RDMA_PS_TCP) == 0 &&
                      rdma_create_id(active_.get(), &client.id, nullptr, RDMA_PS_TCP) == 0 &&
                      rdma_bind_addr(listener_.id, address->ai_addr) == 0 &&
                      rdma_listen(listener_.id, 1) == 0);
    }

    rdma_cm_event resolve() {
        BOOST_REQUIRE_EQUAL(
            rdma_resolve_addr(client.id, nullptr, rdma_get_local_addr(listener_.id), 2000), 0);
        return client_event();
    }

    /// Returns the event that answers the client. The sizes are the client's.
    rdma_cm_event dial(ibv_qp_cap queues = small_queues, int completions = 256) {
        BOOST_REQUIRE_EQUAL(resolve().event, RDMA_CM_EVENT_ADDR_RESOLVED);
        BOOST_REQUIRE_EQUAL(rdma_resolve_route(client.id, 2000), 0);
        BOOST_REQUIRE_EQUAL(client_event().event, RDMA_CM_EVENT_ROUTE_RESOLVED);
        client.create(queues, completions);
        rdma_conn_param parameters{
            .responder_resources = 4, .initiator_depth = 4, .retry_count = 6};
        BOOST_REQUIRE_EQUAL(rdma_connect(client.id, &parameters), 0);
        server.id = next_event(*passive_).id;
        server.create(small_queues, 256);
        BOOST_REQUIRE_EQUAL(rdma_accept(server.id, &parameters), 0);
        return client_event();
    }

    void connect(ibv_qp_cap queues = small_queues, int completions = 256) {
        BOOST_REQUIRE_EQUAL(dial(queues, completions).event, RDMA_CM_EVENT_ESTABLISHED);
        BOOST_REQUIRE_EQUAL(next_event(*passive_).event, RDMA_CM_EVENT_ESTABLISHED);
    }

    rdma_cm_event client_event() { return next_event(*active_); }

private:
    using Channel = std::unique_ptr<rdma_event_channel, decltype(&rdma_destroy_event_channel)>;

    static rdma_cm_event next_event(rdma_event_channel& channel) {
        rdma_cm_event* event = nullptr;
        BOOST_REQUIRE(readable(channel.fd) && rdma_get_cm_event(&channel, &event) == 0);
        const rdma_cm_event copy = *event;
        rdma_ack_cm_event(event);
        return copy;
    }

    Channel passive_{rdma_create_event_channel(), rdma_destroy_event_channel};
    Channel active_{rdma_create_event_channel(), rdma_destroy_event_channel};
    End listener_;

public:
    End client;
    End server;
};

struct Connected : Link {
    explicit Connected(const char* adapter, const char* host = rxe) : Link(adapter, host) {
        connect();
    }
};

/// Whether this rule has been broken so often, and no other at all.
inline bool only_broke(const char* rule, std::uint64_t times = 1) {
    return adapter_violations(rule) == times && adapter_violations(nullptr) == times;
}

}  // namespace bare
