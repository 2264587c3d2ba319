#include "bench/bare/connection.hpp"

#include <cerrno>
#include <cstring>

#include "bench/nfs/client.hpp"
#include "bench/support/text.hpp"

namespace rpcbench::bare {
namespace {

enum Id : std::uint8_t { send_id, receive_id, invalidate_id };

VerbsPtr<rdma_cm_id> resolve_route(Endpoint server) {
    server.port = server.port.value_or(nfs_rdma_port);
    const auto address = look_up(server).front();
    rdma_cm_id* id = nullptr;
    require(rdma_create_id(nullptr, &id, nullptr, RDMA_PS_TCP) == 0, "open an RDMA device");
    VerbsPtr<rdma_cm_id> held(id);
    constexpr int timeout_ms = 5000;
    require(rdma_resolve_addr(id, nullptr, const_cast<sockaddr*>(address.get()), timeout_ms) == 0 &&
                rdma_resolve_route(id, timeout_ms) == 0,
            "reach the server over RDMA");
    return held;
}

}  // namespace

void require(bool good, const char* what) {
    if (!good) {
        throw Failure("cannot {}: {}; try rpcbench check", what, std::strerror(errno));
    }
}

VerbsConnection::VerbsConnection(const Endpoint& server, bool remote_invalidation)
    : id_(resolve_route(server)) {
    region_.reset(ibv_reg_mr(pd(), buffers_.data(), buffers_.size() * inline_size,
                             unsigned{IBV_ACCESS_LOCAL_WRITE}));
    require(region_ != nullptr, "register memory");
    channel_.reset(ibv_create_comp_channel(id_->verbs));
    require(channel_ != nullptr, "create a completion channel");
    constexpr std::uint32_t sends = 4 * signal_interval;
    cq_.reset(ibv_create_cq(id_->verbs, sends + receives, nullptr, channel_.get(), 0));
    require(cq_ && ibv_req_notify_cq(cq_.get(), 0) == 0, "create a completion queue");

    for (max_inline_ = 256;; max_inline_ /= 2) {
        ibv_qp_init_attr attributes{};
        attributes.send_cq = attributes.recv_cq = cq_.get();
        attributes.cap = {sends, receives, 1, 1, max_inline_};
        attributes.qp_type = IBV_QPT_RC;
        if (rdma_create_qp(id_.get(), pd(), &attributes) == 0) {
            break;
        }
        require(max_inline_ > 0, "create a queue pair");
    }
    qp_.reset(id_->qp);
    post_receives();

    // RFC 8797 §4: the format, version 1, the R flag, and two sizes of 4 KiB.
    const std::array<std::uint8_t, 8> offer{
        0xf6, 0xab, 0x0e, 0x18, 1, static_cast<std::uint8_t>(remote_invalidation), 3, 3};
    rdma_conn_param parameters{};
    parameters.private_data = offer.data();
    parameters.private_data_len = offer.size();
    parameters.responder_resources = RDMA_MAX_RESP_RES;
    parameters.retry_count = 6;
    require(rdma_connect(id_.get(), &parameters) == 0, "connect");
}

VerbsConnection::~VerbsConnection() {
    rdma_disconnect(id_.get());
    id_->qp = nullptr;
    ibv_ack_cq_events(cq_.get(), events_);
}

void VerbsConnection::post_receives() {
    std::array<ibv_sge, receives> pieces{};
    std::array<ibv_recv_wr, receives> requests{};
    for (std::size_t index = 0; index < receives; ++index) {
        pieces[index] = {reinterpret_cast<std::uintptr_t>(buffers_[index].data()), inline_size,
                         region_->lkey};
        requests[index] = {receive_id, requests.data() + index + 1, &pieces[index], 1};
    }
    requests.back().next = nullptr;
    ibv_recv_wr* bad = nullptr;
    require((errno = ibv_post_recv(qp_.get(), requests.data(), &bad)) == 0, "post receives");
}

VerbsConnection::Reply VerbsConnection::call(std::size_t length, ibv_send_wr* bind) {
    const std::uint32_t turn = calls_ % receives;
    if (turn == 0 && calls_ > 0) {
        post_receives();
    }
    ibv_sge piece{reinterpret_cast<std::uintptr_t>(message().data()),
                  static_cast<std::uint32_t>(length), region_->lkey};
    ibv_send_wr send{};
    send.sg_list = &piece;
    send.num_sge = 1;
    send.opcode = IBV_WR_SEND;
    send.send_flags = (length <= max_inline_ ? unsigned{IBV_SEND_INLINE} : 0) |
                      (++calls_ % signal_interval == 0 ? unsigned{IBV_SEND_SIGNALED} : 0);
    if (bind != nullptr) {
        bind->next = &send;
    }
    ibv_send_wr* bad = nullptr;
    require((errno = ibv_post_send(qp_.get(), bind != nullptr ? bind : &send, &bad)) == 0,
            "post a call");
    const ibv_wc done = await(receive_id);
    // rxe reports an invalidation with the kernel's flag value, which user space reads as
    // IBV_WC_IP_CSUM_OK. That flag has no other meaning on a connected queue pair.
    return {std::span(buffers_[turn]).first(done.byte_len / 4),
            (done.wc_flags & (IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK)) != 0};
}

void VerbsConnection::invalidate(std::uint32_t key) {
    ibv_send_wr request{};
    request.wr_id = invalidate_id;
    request.opcode = IBV_WR_LOCAL_INV;
    request.send_flags = IBV_SEND_SIGNALED;
    request.invalidate_rkey = key;
    ibv_send_wr* bad = nullptr;
    require((errno = ibv_post_send(qp_.get(), &request, &bad)) == 0, "post an invalidation");
    await(invalidate_id);
}

ibv_wc VerbsConnection::await(std::uint64_t id) {
    for (;;) {
        ibv_cq* cq = nullptr;
        void* context = nullptr;
        require(ibv_get_cq_event(channel_.get(), &cq, &context) == 0, "wait for a completion");
        ++events_;
        require(ibv_req_notify_cq(cq, 0) == 0, "arm the completion queue");
        // The queue holds at most two completions: a Send's, and the one being waited for.
        std::array<ibv_wc, 2> found;
        const int count = ibv_poll_cq(cq, found.size(), found.data());
        require(count >= 0, "read completions");
        for (const ibv_wc& done : std::span(found).first(static_cast<std::size_t>(count))) {
            if (done.status != IBV_WC_SUCCESS) {
                throw Failure("the connection failed: {}", ibv_wc_status_str(done.status));
            }
            if (done.wr_id == id) {
                return done;
            }
        }
    }
}

}  // namespace rpcbench::bare
