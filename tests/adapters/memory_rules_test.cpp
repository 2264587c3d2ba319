// The model's rules for windows, remote access and dma-buf, each broken on purpose with bare verbs.

#include <sys/mman.h>

#include "tests/adapters/bare.hpp"

using namespace bare;

namespace {

/// A client's window, and 64 bytes in the middle of a region for it to cover.
struct WithWindow : Connected {
    explicit WithWindow(const char* adapter = "mlx5") : Connected(adapter) {}

    ibv_mr* backing = client.region(192, bindable);
    ibv_mw* window = client.window();
    ibv_mw_bind_info middle{backing, whole(backing).addr + 64, 64, IBV_ACCESS_REMOTE_WRITE};
};

/// A memfd, and an address for it that the processor cannot touch.
struct WithDmabuf : Connected {
    static constexpr std::size_t size = 16384;

    WithDmabuf() : Connected("mlx5") { BOOST_REQUIRE_EQUAL(ftruncate(fd, size), 0); }
    ~WithDmabuf() {
        munmap(hidden, size);
        close(fd);
    }

    ibv_mr* add(std::uint64_t offset, std::size_t length, std::uint64_t at, unsigned access) {
        ibv_mr* made =
            ibv_reg_dmabuf_mr(client.id->qp->pd, offset, length, at, fd, static_cast<int>(access));
        return made != nullptr ? client.regions.emplace_back(made) : nullptr;
    }

    int fd = memfd_create("dmabuf", MFD_CLOEXEC);
    void* hidden = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    std::uint64_t iova = reinterpret_cast<std::uintptr_t>(hidden);
};

}  // namespace

BOOST_AUTO_TEST_SUITE(windows)

BOOST_FIXTURE_TEST_CASE(a_write_one_byte_past_a_window_raises_an_access_error, WithWindow) {
    BOOST_REQUIRE(client.run_bind(window, middle) == IBV_WC_SUCCESS);
    ibv_sge source = whole(server.region(64, 0, 'w'));
    BOOST_TEST(server.run(rdma(IBV_WR_RDMA_WRITE, source, middle.addr, window->rkey)) ==
               IBV_WC_SUCCESS);
    BOOST_TEST(!readable(client.id->verbs->async_fd, 0));
    BOOST_TEST(server.run(rdma(IBV_WR_RDMA_WRITE, source, middle.addr + 1, window->rkey)) ==
               IBV_WC_REM_ACCESS_ERR);
    BOOST_TEST(std::string(bytes(backing) + 127, 2) == std::string("w\0", 2));
    const ibv_async_event event = client.async_event();
    BOOST_TEST(event.event_type == IBV_EVENT_QP_ACCESS_ERR);
    BOOST_TEST(event.element.qp == client.id->qp);
    BOOST_TEST(only_broke("remote-access"));
}

BOOST_AUTO_TEST_CASE(each_adapter_has_its_own_event_for_a_bad_write) {
    const auto check = [](const char* adapter, const char* host, ibv_event_type expected) {
        const Connected link(adapter, host);
        ibv_sge source = whole(link.client.inbox);
        const ibv_mr* unlent = link.server.inbox;
        BOOST_REQUIRE_EQUAL(
            link.client.post(rdma(IBV_WR_RDMA_WRITE, source, whole(unlent).addr, unlent->rkey)), 0);
        BOOST_TEST(link.server.async_event().event_type == expected);
    };
    check("mana", rxe, IBV_EVENT_QP_FATAL);
    check("cxgb4", siw, IBV_EVENT_QP_REQ_ERR);
}

BOOST_FIXTURE_TEST_CASE(only_a_free_window_can_be_bound, WithWindow) {
    BOOST_TEST(client.run_bind(window, middle) == IBV_WC_SUCCESS);
    BOOST_TEST(client.run(invalidation(window->rkey)) == IBV_WC_SUCCESS);
    BOOST_TEST(client.run_bind(window, middle) == IBV_WC_SUCCESS);

    ibv_sge source = whole(server.inbox);
    ibv_send_wr reply = request(IBV_WR_SEND_WITH_INV, source);
    reply.invalidate_rkey = window->rkey;
    BOOST_TEST(server.run(reply) == IBV_WC_SUCCESS);
    const ibv_wc received = client.completion();
    BOOST_TEST((received.wc_flags & ~IBV_WC_GRH) == unsigned{IBV_WC_WITH_INV});
    BOOST_TEST(received.invalidated_rkey == window->rkey);

    BOOST_TEST(client.run_bind(window, middle) == IBV_WC_SUCCESS);
    BOOST_TEST(client.run_bind(window, middle) == IBV_WC_MW_BIND_ERR);
    BOOST_TEST(only_broke("bind-free-window"));
}

BOOST_FIXTURE_TEST_CASE(a_window_must_lie_within_its_region, WithWindow) {
    middle.length = 129;
    BOOST_TEST(client.run_bind(window, middle) == IBV_WC_MW_BIND_ERR);
    BOOST_TEST(only_broke("bind-within-region"));
}

BOOST_FIXTURE_TEST_CASE(another_queue_pair_cannot_invalidate_a_window, WithWindow) {
    BOOST_REQUIRE(client.run_bind(window, middle) == IBV_WC_SUCCESS);
    BOOST_TEST(server.run(invalidation(window->rkey)) == IBV_WC_MW_BIND_ERR);
    BOOST_TEST(only_broke("invalidate-own-window"));
}

BOOST_FIXTURE_TEST_CASE(a_free_window_cannot_be_invalidated, WithWindow) {
    BOOST_TEST(client.run(invalidation(window->rkey)) == IBV_WC_MW_BIND_ERR);
    BOOST_TEST(only_broke("invalidate-own-window"));
}

BOOST_FIXTURE_TEST_CASE(a_region_cannot_be_invalidated, WithWindow) {
    BOOST_TEST(client.run(invalidation(backing->rkey)) == IBV_WC_MW_BIND_ERR);
    BOOST_TEST(only_broke("invalidate-window"));
}

BOOST_AUTO_TEST_CASE(irdma_allocates_a_window_that_it_does_not_advertise) {
    const WithWindow link("irdma");
    ibv_device_attr device{};
    BOOST_REQUIRE_EQUAL(ibv_query_device(link.client.id->verbs, &device), 0);
    BOOST_TEST(device.vendor_id == 0x8086U);
    BOOST_TEST((device.device_cap_flags & IBV_DEVICE_MEM_WINDOW_TYPE_2B) == 0U);
    BOOST_TEST(link.client.run_bind(link.window, link.middle) == IBV_WC_MW_BIND_ERR);
    BOOST_TEST(only_broke("window-advertised"));

    adapter_reset("bnxt_re");
    BOOST_TEST((ibv_alloc_mw(link.window->pd, IBV_MW_TYPE_2) == nullptr && errno == EOPNOTSUPP));
}

BOOST_AUTO_TEST_CASE(a_second_bind_can_be_made_to_fail_in_each_way) {
    for (const adapter_bind way : {ADAPTER_BIND_REFUSED, ADAPTER_BIND_FAILS, ADAPTER_BIND_FLUSHED,
                                   ADAPTER_BIND_DISCONNECTS, ADAPTER_BIND_SILENT}) {
        BOOST_TEST_INFO_SCOPE("way " << way);
        WithWindow link;
        adapter_profile_in_force()->bind = way;
        adapter_profile_in_force()->good_binds = 1;
        BOOST_TEST(link.client.run_bind(link.window, link.middle) == IBV_WC_SUCCESS);
        BOOST_TEST(link.client.run(invalidation(link.window->rkey)) == IBV_WC_SUCCESS);
        BOOST_TEST(link.client.bind(link.window, link.middle) ==
                   (way == ADAPTER_BIND_REFUSED ? EINVAL : 0));
        if (way == ADAPTER_BIND_FAILS || way == ADAPTER_BIND_FLUSHED) {
            BOOST_TEST(link.client.status_of(1) ==
                       (way == ADAPTER_BIND_FAILS ? IBV_WC_MW_BIND_ERR : IBV_WC_WR_FLUSH_ERR));
        } else if (way == ADAPTER_BIND_DISCONNECTS) {
            rdma_disconnect(link.server.id);
            BOOST_TEST(link.client_event().event == RDMA_CM_EVENT_DISCONNECTED);
        } else {
            BOOST_TEST(!link.client.try_completion(20));
        }
    }
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(dmabuf, WithDmabuf)

BOOST_AUTO_TEST_CASE(the_peer_reads_and_writes_the_file_at_an_address_with_no_access) {
    const ibv_mr* region =
        add(4099, 5000, iova + 3,
            IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ);
    BOOST_REQUIRE(region != nullptr);
    ibv_sge source = whole(server.region(3, 0, 'w'));
    BOOST_TEST(server.run(rdma(IBV_WR_RDMA_WRITE, source, iova + 4095, region->rkey)) ==
               IBV_WC_SUCCESS);
    std::string held(5, '?');
    BOOST_TEST(pread(fd, held.data(), 5, 8190) == 5);
    BOOST_TEST(held == std::string("\0www\0", 5));

    BOOST_TEST(pwrite(fd, "r", 1, 4099) == 1);
    ibv_sge sink = whole(server.inbox);
    BOOST_TEST(server.run(rdma(IBV_WR_RDMA_READ, sink, iova + 3, region->rkey)) == IBV_WC_SUCCESS);
    BOOST_TEST(bytes(server.inbox)[0] == 'r');
    BOOST_TEST(adapter_get_counts().dmabuf_registrations == 1U);
}

BOOST_AUTO_TEST_CASE(what_the_kernel_or_the_driver_refuses_is_refused) {
    BOOST_TEST((add(1, 64, iova, IBV_ACCESS_LOCAL_WRITE) == nullptr && errno == EINVAL));
    BOOST_TEST((add(0, 64, iova, bindable) == nullptr && errno == EINVAL));
    BOOST_TEST(only_broke("dmabuf-arguments", 2));
    BOOST_TEST((add(0, size + 1, iova, IBV_ACCESS_LOCAL_WRITE) == nullptr && errno == EINVAL));
    adapter_reset("cxgb4");
    BOOST_TEST((add(0, 64, iova, IBV_ACCESS_LOCAL_WRITE) == nullptr && errno == EOPNOTSUPP));
}

BOOST_AUTO_TEST_CASE(a_bind_over_it_can_be_made_to_work_or_to_fail) {
    adapter_profile_in_force()->dmabuf_bind_access = true;
    const ibv_mw_bind_info range{add(0, size, iova, bindable), iova, 64, IBV_ACCESS_REMOTE_WRITE};
    BOOST_TEST(client.run_bind(client.window(), range) == IBV_WC_SUCCESS);
    adapter_profile_in_force()->dmabuf_bind = ADAPTER_BIND_FAILS;
    BOOST_TEST(client.run_bind(client.window(), range) == IBV_WC_MW_BIND_ERR);
}

BOOST_AUTO_TEST_SUITE_END()
