// The events that a test can ask the model for, seen with bare verbs.

#include "tests/adapters/bare.hpp"

using namespace bare;

BOOST_AUTO_TEST_SUITE(events)

BOOST_AUTO_TEST_CASE(a_connection_is_rejected_with_the_reason_given) {
    Link link("mlx5");
    adapter_reject_connections(10, 1);
    const rdma_cm_event answer = link.dial();
    BOOST_TEST(answer.event == RDMA_CM_EVENT_REJECTED);
    BOOST_TEST(answer.status == 10);
}

BOOST_AUTO_TEST_CASE(a_port_that_is_down_raises_an_event_and_loses_what_is_posted) {
    const Connected link("mlx5");
    adapter_set_port("rxe0", false);
    const ibv_async_event event = link.client.async_event();
    BOOST_TEST(event.event_type == IBV_EVENT_PORT_ERR);
    BOOST_TEST(event.element.port_num == 1);
    BOOST_TEST(!readable(link.client.id->verbs->async_fd, 0));
    ibv_port_attr port{};
    BOOST_TEST(ibv_query_port(link.client.id->verbs, 1, &port) == 0);
    BOOST_TEST(port.state == IBV_PORT_DOWN);

    ibv_sge source = whole(link.client.inbox);
    BOOST_TEST(link.client.post(request(IBV_WR_SEND, source)) == 0);
    BOOST_TEST((!link.client.try_completion(20) && !link.server.try_completion(1)));
    adapter_set_port("rxe0", true);
    BOOST_TEST(link.client.async_event().event_type == IBV_EVENT_PORT_ACTIVE);
}

BOOST_AUTO_TEST_CASE(on_mana_a_port_goes_down_with_no_event_and_leads_nowhere) {
    Link link("mana");
    adapter_set_port("rxe0", false);
    BOOST_TEST(link.resolve().event == RDMA_CM_EVENT_ADDR_ERROR);
    BOOST_TEST(!readable(link.client.id->verbs->async_fd, 0));
}

BOOST_AUTO_TEST_CASE(a_queue_pair_cannot_be_destroyed_with_an_event_unacknowledged) {
    {
        const Connected link("mlx5");
        adapter_fail_queue_pairs(IBV_EVENT_QP_FATAL);
        BOOST_TEST(link.client.completion().status == IBV_WC_WR_FLUSH_ERR);
        // There is one for each end, and only the first is acknowledged.
        BOOST_TEST(link.client.async_event().event_type == IBV_EVENT_QP_FATAL);
        ibv_async_event second{};
        BOOST_TEST(ibv_get_async_event(link.client.id->verbs, &second) == 0);
    }
    BOOST_TEST(only_broke("event-acknowledged"));
}

BOOST_AUTO_TEST_CASE(the_ack_timeout_of_a_queue_pair_is_recorded) {
    Link link("mlx5");
    std::uint8_t timeout = 12;
    BOOST_REQUIRE_EQUAL(rdma_set_option(link.client.id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT,
                                        &timeout, sizeof timeout),
                        0);
    link.connect();
    BOOST_TEST(adapter_get_counts().ack_timeout == 12U);
}

BOOST_AUTO_TEST_CASE(the_kernels_own_events_still_arrive) {
    const Connected link("mlx5");
    BOOST_REQUIRE_EQUAL(
        std::system(
            "ip address add 192.0.2.77/32 dev roce0 && ip address del 192.0.2.77/32 dev roce0"),
        0);
    for (int i = 0; i < 2; ++i) {
        const ibv_async_event event = link.client.async_event();
        BOOST_TEST(event.event_type == IBV_EVENT_GID_CHANGE);
        BOOST_TEST(event.element.port_num == 1);
    }
}

BOOST_AUTO_TEST_SUITE_END()
