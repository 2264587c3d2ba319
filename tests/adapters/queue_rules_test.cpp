// The model's rules for queues and work requests, each broken on purpose with bare verbs.

#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <thread>

#include "tests/adapters/bare.hpp"
#include "tests/adapters/model/rules.hpp"

using namespace bare;

namespace {

/// 0 if another queue pair with these sizes can be made beside this end's, else the errno.
int try_queue_pair(const End& end, ibv_qp_cap& queues) {
    ibv_qp_init_attr attributes{
        .send_cq = end.cq, .recv_cq = end.cq, .cap = queues, .qp_type = IBV_QPT_RC};
    errno = ENOTTY;
    ibv_qp* qp = ibv_create_qp(end.id->qp->pd, &attributes);
    queues = attributes.cap;
    return qp != nullptr ? ibv_destroy_qp(qp) : errno;
}

int move_to_error(const End& end) {
    ibv_qp_attr error{.qp_state = IBV_QPS_ERR};
    return ibv_modify_qp(end.id->qp, &error, IBV_QP_STATE);
}

/// Sends 'a' with these flags, and changes it to 'b' as soon as it is posted.
void change_after_posting(End& end, unsigned flags) {
    ibv_mr* message = end.region(8, 0, 'a');
    ibv_sge source = whole(message);
    BOOST_REQUIRE_EQUAL(end.post(request(IBV_WR_SEND, source, flags)), 0);
    bytes(message)[0] = 'b';
    BOOST_TEST(end.completion().status == IBV_WC_SUCCESS);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(queues)

BOOST_AUTO_TEST_CASE(too_much_inline_data_is_refused_and_not_clamped) {
    const Connected link("irdma");
    struct Limit {
        const char* adapter;
        std::uint32_t bytes;
        int error;
    };
    // bnxt_re leaves errno as it was.
    for (const Limit limit :
         {Limit{"irdma", 101, EINVAL}, {"bnxt_re", 96, ENOTTY}, {"irdma", 0, EINVAL}}) {
        adapter_reset(limit.adapter);
        if (limit.bytes == 0) {
            adapter_profile_in_force()->max_inline = 0;
        }
        ibv_qp_cap queues{8, 8, 1, 1, limit.bytes};
        BOOST_TEST(try_queue_pair(link.client, queues) == 0);
        BOOST_TEST(queues.max_inline_data++ == limit.bytes);
        BOOST_TEST(try_queue_pair(link.client, queues) == limit.error);
        BOOST_TEST(only_broke("inline-limit"));
    }
    ibv_sge source{.addr = whole(link.client.inbox).addr, .length = 65};
    BOOST_TEST(link.client.post(request(IBV_WR_SEND, source, IBV_SEND_INLINE)) == EINVAL);
}

BOOST_AUTO_TEST_CASE(mlx5_rounds_its_queues_up_and_locks_them) {
    {
        Link link("mlx5");
        link.connect({1024, 152, 1, 1, 256}, 1176);
        // The client's send, receive and completion queues, and then the server's.
        BOOST_TEST(adapter_get_counts().queue_bytes == (512U + 4 + 128 + 8 + 32) * 1024);
        ibv_qp_cap queues{100, 100, 1, 1, 128};
        BOOST_TEST(try_queue_pair(link.client, queues) == 0);
        BOOST_TEST(queues.max_send_wr == 170U);
        BOOST_TEST(queues.max_recv_wr == 128U);
        BOOST_TEST(queues.max_inline_data == 188U);
    }
    BOOST_TEST(adapter_get_counts().queue_bytes == 0U);
}

BOOST_AUTO_TEST_CASE(queues_beyond_the_locked_memory_limit_are_refused) {
    const Connected link("mlx5");
    rlimit before{};
    BOOST_REQUIRE_EQUAL(getrlimit(RLIMIT_MEMLOCK, &before), 0);
    const rlimit limit{rlim_t{512} * 1024, before.rlim_max};
    ibv_qp_cap large{1024, 8, 1, 1, 256};
    ibv_qp_cap small{128, 8, 1, 1, 256};
    std::array errors{-1, -1};
    BOOST_REQUIRE_EQUAL(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
    // Root ignores the limit. Unlike seteuid, the system call changes the user of one thread only.
    std::thread([&] {
        if (syscall(SYS_setresuid, -1, 65534, -1) == 0) {
            errors = {try_queue_pair(link.client, large), try_queue_pair(link.client, small)};
        }
    }).join();
    BOOST_REQUIRE_EQUAL(setrlimit(RLIMIT_MEMLOCK, &before), 0);
    BOOST_TEST(errors[0] == ENOMEM);
    BOOST_TEST(errors[1] == 0);
    BOOST_TEST(only_broke("locked-queues"));
}

BOOST_AUTO_TEST_CASE(send_slots_come_back_only_when_a_completion_is_polled) {
    Connected link("irdma");
    const ibv_mr* sink = link.server.region(64, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    ibv_sge source = whole(link.client.inbox);
    ibv_send_wr unsignalled = rdma(IBV_WR_RDMA_WRITE, source, whole(sink).addr, sink->rkey);
    unsignalled.send_flags = 0;
    for (std::uint32_t i = 1; i < small_queues.max_send_wr; ++i) {
        BOOST_REQUIRE_EQUAL(link.client.post(unsignalled), 0);
    }
    BOOST_REQUIRE_EQUAL(link.client.post(request(IBV_WR_SEND, source)), 0);
    // All have run, and the software device has its slots back.
    BOOST_TEST(link.server.completion().status == IBV_WC_SUCCESS);
    BOOST_TEST(link.client.post(unsignalled) == ENOMEM);
    BOOST_TEST(link.client.completion().status == IBV_WC_SUCCESS);
    for (std::uint32_t i = 0; i < small_queues.max_send_wr; ++i) {
        BOOST_TEST(link.client.post(unsignalled) == 0);
    }
    BOOST_TEST(only_broke("queue-full"));
}

BOOST_AUTO_TEST_CASE(more_requests_than_the_completion_queue_holds_are_caught) {
    Link link("irdma");
    link.connect(small_queues, 5);
    BOOST_TEST(link.client.receive() == 0);
    BOOST_TEST(adapter_violations(nullptr) == 0U);
    BOOST_TEST(link.client.receive() == 0);
    BOOST_TEST(only_broke("completion-overrun"));
}

BOOST_AUTO_TEST_CASE(mana_holds_128_reads) {
    Link link("mana");
    link.connect({200, 8, 1, 1, 0});
    const ibv_mr* source = link.server.region(64, IBV_ACCESS_REMOTE_READ);
    ibv_sge sink = whole(link.client.inbox);
    int taken = 0;
    while (link.client.post(rdma(IBV_WR_RDMA_READ, sink, whole(source).addr, source->rkey)) == 0) {
        ++taken;
    }
    BOOST_TEST(taken == 128);
    BOOST_TEST(only_broke("read-queue-full"));
}

BOOST_AUTO_TEST_CASE(cxgb4_cannot_abort_a_queue_pair_that_is_closing) {
    const Connected link("cxgb4", siw);
    BOOST_REQUIRE_EQUAL(rdma_disconnect(link.client.id), 0);
    BOOST_TEST(move_to_error(link.client) == EINVAL);
    BOOST_TEST(only_broke("abort-first"));
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(requests)

BOOST_AUTO_TEST_CASE(a_chain_is_posted_up_to_a_refused_opcode) {
    const Connected link("mana");
    ibv_sge source = whole(link.client.inbox);
    std::array chain{request(IBV_WR_SEND, source), request(IBV_WR_SEND_WITH_INV, source),
                     request(IBV_WR_SEND, source)};
    chain[0].next = &chain[1];
    chain[1].next = &chain[2];
    chain[0].wr_id = 7;
    ibv_send_wr* bad = nullptr;
    BOOST_TEST(ibv_post_send(link.client.id->qp, chain.data(), &bad) == EINVAL);
    BOOST_TEST(bad == &chain[1]);
    BOOST_TEST(link.client.completion().wr_id == 7U);
    BOOST_TEST(link.server.completion().byte_len == 64U);
    BOOST_TEST(!link.server.try_completion(20));
    BOOST_TEST(only_broke("opcode"));
}

BOOST_AUTO_TEST_CASE(bnxt_re_takes_a_send_with_invalidate_and_fails_it) {
    const Connected link("bnxt_re");
    ibv_sge source = whole(link.client.inbox);
    BOOST_TEST(link.client.run(request(IBV_WR_SEND_WITH_INV, source)) == IBV_WC_LOC_QP_OP_ERR);
    BOOST_TEST(only_broke("garbled-opcode"));
}

BOOST_AUTO_TEST_CASE(nothing_is_posted_in_the_error_state) {
    const auto check = [](const char* adapter, const char* host, int error) {
        const Connected link(adapter, host);
        ibv_sge source = whole(link.client.inbox);
        BOOST_REQUIRE_EQUAL(move_to_error(link.client), 0);
        BOOST_TEST(link.client.post(request(IBV_WR_SEND, source)) == error);
        BOOST_TEST(link.client.receive() == error);
        BOOST_TEST(only_broke("error-state", 2));
    };
    check("mana", rxe, EINVAL);
    check("cxgb4", siw, -EINVAL);
}

BOOST_AUTO_TEST_CASE(an_inline_send_needs_a_key_only_on_mana) {
    for (const bool mana : {false, true}) {
        const Connected link(mana ? "mana" : "irdma");
        ibv_sge source{.addr = whole(link.client.inbox).addr, .length = 8};
        BOOST_TEST(link.client.run(request(IBV_WR_SEND, source, IBV_SEND_INLINE)) ==
                   (mana ? IBV_WC_LOC_PROT_ERR : IBV_WC_SUCCESS));
        BOOST_TEST(only_broke("local-key", mana ? 1 : 0));
    }
}

BOOST_AUTO_TEST_CASE(a_send_may_change_at_once_only_if_it_was_copied) {
    Connected link("irdma");
    change_after_posting(link.client, IBV_SEND_INLINE);
    BOOST_TEST(link.server.completion().status == IBV_WC_SUCCESS);
    BOOST_TEST(bytes(link.server.inbox)[0] == 'a');
    BOOST_TEST(adapter_violations(nullptr) == 0U);
    change_after_posting(link.client, 0);
    BOOST_TEST(only_broke("send-in-flight"));
}

BOOST_AUTO_TEST_CASE(mana_does_not_copy_an_inline_send) {
    Connected link("mana");
    change_after_posting(link.client, IBV_SEND_INLINE);
    BOOST_TEST(only_broke("send-in-flight"));
}

BOOST_AUTO_TEST_CASE(a_read_sink_needs_remote_write_on_iwarp) {
    Connected link("cxgb4", siw);
    const ibv_mr* source = link.server.region(64, IBV_ACCESS_REMOTE_READ, 'r');
    const auto read_into = [&](const ibv_mr* region) {
        ibv_sge sink = whole(region);
        return link.client.run(rdma(IBV_WR_RDMA_READ, sink, whole(source).addr, source->rkey));
    };
    const ibv_mr* good = link.client.region(64, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    BOOST_TEST(read_into(good) == IBV_WC_SUCCESS);
    BOOST_TEST(bytes(good)[63] == 'r');
    const ibv_mr* bad = link.client.region(64);
    BOOST_TEST(read_into(bad) == IBV_WC_LOC_PROT_ERR);
    BOOST_TEST(bytes(bad)[0] == 0);
    BOOST_TEST(only_broke("read-sink"));
}

BOOST_AUTO_TEST_CASE(a_fatal_breach_ends_the_process_and_names_its_rule) {
    const Connected link("mana");
    std::array<int, 2> errors{};
    BOOST_REQUIRE_EQUAL(pipe(errors.data()), 0);
    const pid_t child = fork();
    if (child == 0) {
        adapter_reset("mana");
        dup2(errors[1], STDERR_FILENO);
        ibv_sge unregistered{.addr = 8, .length = 8};
        _exit(link.client.post(request(IBV_WR_SEND, unregistered)));
    }
    close(errors[1]);
    std::array<char, 256> text{};
    BOOST_TEST(read(errors[0], text.data(), text.size() - 1) > 0);
    close(errors[0]);
    int status = 0;
    waitpid(child, &status, 0);
    BOOST_TEST(WEXITSTATUS(status) == adapter::broken_rule_status);
    BOOST_TEST(std::string_view(text.data()).starts_with("adapter model (mana): rule local-key"));
}

BOOST_AUTO_TEST_SUITE_END()
