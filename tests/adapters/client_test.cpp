// The public interface against nfsd, where a real adapter differs from the software devices.

#include <infiniband/verbs.h>
#include <poll.h>
#include <sys/resource.h>

#include "tests/adapters/regions.hpp"
#include "tests/nfsd/load.hpp"

using namespace test;

namespace {

/// A file, on the environment's adapter until the test names another.
struct OnAdapter {
    OnAdapter() { adapter_reset(nullptr); }

    /// Writes and reads back `calls` times, and compares the file with the server's copy.
    void verify(const Transport& transport, std::size_t size = 16 * kib + 1, std::size_t depth = 4,
                std::size_t calls = 16) {
        const std::string name = "file" + std::to_string(++files);
        const Handle handle = scratch.create(name);
        Load load(transport.get(), handle, depth, size);
        load.run(calls);
        const Data expected = load.finish();
        BOOST_CHECK(expected == scratch.own_copy(name, handle));
    }

    Scratch scratch;
    Handle file = scratch.create("file");
    int files = 0;
};

/// The message with which opening fails.
std::string refusal(const std::string& options) {
    const Transport transport(xprtrdma_open(setting("SERVER").c_str(), options.c_str()));
    BOOST_REQUIRE_MESSAGE(!transport, "it opened with " << options);
    return xprtrdma_last_error();
}

std::string strategy_of(const Transport& transport) {
    return status_of(transport.get()).strategy;
}

/// Makes no call. The limit only keeps a broken build from hanging.
void process_until(const Transport& transport, const std::function<bool()>& done) {
    for (int turn = 0; !done(); ++turn) {
        BOOST_REQUIRE_MESSAGE(turn < 1000, "stuck: " << status_of(transport.get()).last_error);
        xprtrdma_process(transport.get(), 20);
    }
}

void break_and_reconnect(const Transport& transport, int event = IBV_EVENT_QP_FATAL) {
    const Change change(transport.get());
    const std::uint32_t connections = status_of(transport.get()).connections;
    adapter_fail_queue_pairs(event);
    process_until(transport, [&] { return change["reconnects"] == connections; });
}

constexpr std::array bind_failures{ADAPTER_BIND_REFUSED, ADAPTER_BIND_FAILS, ADAPTER_BIND_FLUSHED,
                                   ADAPTER_BIND_DISCONNECTS, ADAPTER_BIND_SILENT};

constexpr int stale_connection = 10;

}  // namespace

BOOST_FIXTURE_TEST_SUITE(any_adapter, OnAdapter)

BOOST_AUTO_TEST_CASE(io_rides_through_broken_connections_with_the_same_strategy) {
    const Transport transport = open_transport();
    Load load(transport.get(), file, 8, 8 * kib + 1);
    load.register_memory();
    for (int i = 0; i < 2; ++i) {
        load.run(8);
        adapter_fail_queue_pairs(IBV_EVENT_QP_FATAL);
        // The load's replies may all have come, but this call is posted before the break is seen.
        verify(transport, 8 * kib + 1, 1, 1);
    }
    const Data expected = load.finish();
    BOOST_CHECK(expected == scratch.own_copy("file", file));
    BOOST_CHECK_EQUAL(counter(transport.get(), "reconnects"), 2U);
    BOOST_CHECK_GT(counter(transport.get(), "resends"), 0U);
    BOOST_CHECK_EQUAL(strategy_of(transport), setting("STRATEGY"));
}

BOOST_AUTO_TEST_CASE(a_deep_load_and_its_close_break_no_rule_but_in_finding_the_inline_limit) {
    verify(open_transport(), 4 * kib + 1, 64, 1);
    BOOST_CHECK_EQUAL(adapter_violations(nullptr), adapter_violations("inline-limit"));
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(differences, OnAdapter)

BOOST_AUTO_TEST_CASE(small_sends_stay_intact_where_inline_is_ignored) {
    adapter_reset("mana");
    const Transport transport = open_transport();
    // Once there are credits, the first calls of a load are posted one after another.
    verify(transport, 9, 1, 1);
    verify(transport, 9, 32, 100);
    BOOST_CHECK_EQUAL(counter(transport.get(), "reconnects"), 0U);
}

BOOST_AUTO_TEST_CASE(clones_take_the_completion_vectors_in_turn) {
    std::vector<Transport> all;
    all.push_back(open_transport());
    while (all.size() < 2UL * ADAPTER_VECTORS) {
        BOOST_REQUIRE(all.emplace_back(xprtrdma_clone(all.front().get())));
    }
    for (const adapter_counts counts = adapter_get_counts();
         const auto queues : counts.queues_on_vector) {
        BOOST_CHECK_EQUAL(queues, 2U);
    }
}

BOOST_AUTO_TEST_CASE(an_event_that_one_clone_reads_wakes_the_others_that_it_concerns) {
    const Transport first = open_transport();
    const Transport second(xprtrdma_clone(first.get()));
    BOOST_REQUIRE(second);
    xprtrdma_process(second.get(), 0);
    pollfd wait{xprtrdma_fd(second.get()), POLLIN, 0};
    BOOST_REQUIRE_EQUAL(poll(&wait, 1, 0), 0);
    // Nothing but the event tells a connection that its port is down.
    adapter_set_port("rxe0", false);
    process_until(first, [&] { return status_of(first.get()).connected == 0; });
    BOOST_CHECK_EQUAL(poll(&wait, 1, 0), 1);
    xprtrdma_process(second.get(), 0);
    BOOST_CHECK_EQUAL(status_of(second.get()).connected, 0U);
    adapter_set_port("rxe0", true);
    verify(first);
    verify(second);

    break_and_reconnect(first, IBV_EVENT_QP_ACCESS_ERR);
    process_until(second, [&] { return counter(second.get(), "connections_lost") == 2; });
    BOOST_CHECK(contains(status_of(second.get()).last_error, "access violation"));
}

BOOST_AUTO_TEST_CASE(an_adapter_with_no_inline_data_works) {
    adapter_profile_in_force()->max_inline = 0;
    const Transport transport = open_transport();
    verify(transport, 9);
    BOOST_CHECK_EQUAL(counter(transport.get(), "inline_sends"), 0U);
}

BOOST_AUTO_TEST_CASE(windows_that_are_not_advertised_are_not_used) {
    adapter_reset("irdma");
    BOOST_CHECK_EQUAL(strategy_of(open_transport()), "bounce");
    BOOST_CHECK(contains(refusal("strategy=frwr"), "use strategy=fmr"));
    int with_frwr = 0;
    const auto count = [](void* total, const xprtrdma_device* device) {
        *static_cast<int*>(total) += device->provider == std::string("verbs") ? device->frwr : 0;
    };
    BOOST_CHECK_GT(xprtrdma_list_devices(count, &with_frwr), 1);
    BOOST_CHECK_EQUAL(with_frwr, 0);
    BOOST_CHECK_EQUAL(adapter_get_counts().binds, 0U);
}

BOOST_AUTO_TEST_CASE(a_device_without_reliable_connections_is_listed_with_no_strategy) {
    adapter_profile_in_force()->lacks_reliable_connections = true;
    const auto check = [](void* /*context*/, const xprtrdma_device* device) {
        if (device->provider == std::string("verbs")) {
            BOOST_CHECK(device->fmr == 0 && device->frwr == 0);
            BOOST_CHECK(contains(device->note, "no reliable connections"));
        }
    };
    BOOST_CHECK_GT(xprtrdma_list_devices(check, nullptr), 1);
}

BOOST_AUTO_TEST_CASE(a_window_that_binds_only_once_is_found_by_the_probe) {
    adapter_profile_in_force()->bind = ADAPTER_BIND_FAILS;
    adapter_profile_in_force()->good_binds = 1;
    const Transport transport = open_transport();
    BOOST_REQUIRE_EQUAL(strategy_of(transport), "bounce");
    verify(transport);
}

BOOST_AUTO_TEST_CASE(auto_falls_back_however_the_probe_fails) {
    for (const adapter_bind way : bind_failures) {
        BOOST_TEST_INFO_SCOPE("way " << way);
        adapter_profile_in_force()->bind = way;
        const Transport transport = open_transport("connect_timeout=2");
        BOOST_REQUIRE_EQUAL(strategy_of(transport), "bounce");
        verify(transport);
    }
}

BOOST_AUTO_TEST_CASE(frwr_names_the_other_strategy_however_the_probe_fails) {
    for (const adapter_bind way : bind_failures) {
        adapter_profile_in_force()->bind = way;
        const std::string message = refusal("strategy=frwr,connect_timeout=2");
        BOOST_CHECK_MESSAGE(contains(message, "strategy=fmr"), "way " << way << ": " << message);
    }
}

BOOST_AUTO_TEST_CASE(fewer_slots_lock_less_memory_for_queues) {
    const auto queue_bytes = [&](const char* options) {
        const Transport transport = open_transport(options);
        verify(transport, 16 * kib + 1, 16, 32);
        return adapter_get_counts().queue_bytes;
    };
    BOOST_CHECK_LE(2 * queue_bytes("slots=4"), queue_bytes("slots=1024"));
}

BOOST_AUTO_TEST_CASE(a_stale_connection_is_dialled_again_even_when_opening) {
    adapter_reject_connections(stale_connection, 1);
    const Transport transport = open_transport();
    BOOST_CHECK_EQUAL(adapter_get_counts().connects, 2U);
    adapter_reject_connections(stale_connection, 1);
    break_and_reconnect(transport);
    BOOST_CHECK_EQUAL(adapter_get_counts().connects, 4U);
    verify(transport);
}

BOOST_AUTO_TEST_CASE(a_connection_that_stays_stale_is_given_up) {
    adapter_reject_connections(stale_connection, 100);
    const std::string message = refusal("");
    BOOST_CHECK_MESSAGE(contains(message, "reason 10"), message);
    BOOST_CHECK_LT(adapter_get_counts().connects, 20U);
}

BOOST_AUTO_TEST_CASE(each_other_reason_for_a_reject_has_its_own_message) {
    const auto message_for = [](int reason) {
        adapter_reset(nullptr);
        adapter_reject_connections(reason, 1);
        std::string message = refusal("");
        BOOST_CHECK_EQUAL(adapter_get_counts().connects, 1U);
        return message;
    };
    // Nobody listens; the server has no resources; the server's program said no.
    const std::array messages{message_for(8), message_for(3), message_for(28)};
    BOOST_CHECK(contains(messages[0], "portlist"));
    BOOST_CHECK_NE(messages[1], messages[0]);
    BOOST_CHECK_NE(messages[2], messages[0]);
    BOOST_CHECK_NE(messages[2], messages[1]);
}

BOOST_AUTO_TEST_CASE(calls_leave_a_port_that_goes_down_and_return_with_it) {
    labctl("wire-up");
    const Transport transport = open_transport(
        "addr=192.0.2.1+198.51.100.2,srcaddr=192.0.2.1+198.51.100.1,nconnect=2,timeo=600");
    Load load(transport.get(), file, 8, 4 * kib + 1);
    const auto carries = [&](int path) {
        const std::uint64_t before = counter(transport.get(), "replies", path);
        load.run_until([&] { return counter(transport.get(), "replies", path) > before + 20; });
    };
    carries(1);
    adapter_set_port("rxea", false);
    load.run_until([&] { return status_of(transport.get(), 1).connected == 0; });
    carries(0);
    adapter_set_port("rxea", true);
    carries(1);
    const Data expected = load.finish();
    BOOST_CHECK(expected == scratch.own_copy("file", file));
    BOOST_CHECK_EQUAL(counter(transport.get(), "timeouts"), 0U);
    BOOST_CHECK_EQUAL(counter(transport.get(), "connections_lost", 0), 0U);
    BOOST_CHECK_EQUAL(counter(transport.get(), "connections_lost", 1), 1U);
}

BOOST_AUTO_TEST_CASE(a_port_that_raises_no_event_is_found_down_by_news_of_its_interface) {
    adapter_reset("mana");
    const Transport transport = open_transport();
    // The kernel announces this change as it would a lost carrier.
    const auto announce = [] {
        shell("ip link set roce0 promisc on; ip link set roce0 promisc off");
    };
    announce();
    verify(transport);
    BOOST_CHECK_EQUAL(counter(transport.get(), "connections_lost"), 0U);
    adapter_set_port("rxe0", false);
    announce();
    process_until(transport, [&] { return counter(transport.get(), "connections_lost") == 1; });
    adapter_set_port("rxe0", true);
}

BOOST_AUTO_TEST_CASE(standing_keys_call_no_driver_function_but_post_and_poll_for_a_warm_call) {
    adapter_reset("bnxt_re");
    for (const auto& [options, size, registered] :
         {std::tuple{"strategy=prereg", 16 * kib + 1, true},
          {"strategy=prereg", 16 * kib + 1, false},
          {"strategy=auto", 16 * kib + 1, false},
          {"strategy=auto", 256 * kib, true}}) {
        const Transport transport = open_transport(options);
        Load load(transport.get(), file, 1, size);
        if (registered) {
            load.register_memory();
        }
        load.run(4);
        const adapter_counts warm = adapter_get_counts();
        load.run(12);
        load.finish();
        const adapter_counts after = adapter_get_counts();
        BOOST_CHECK_EQUAL(after.registrations, warm.registrations);
        BOOST_CHECK_EQUAL(after.deregistrations, warm.deregistrations);
        BOOST_CHECK_EQUAL(after.binds + after.local_invalidations, 0U);
    }
}

BOOST_AUTO_TEST_CASE(prereg_parses_a_long_reply_where_the_server_cannot_write) {
    std::vector<std::string> names;
    while (names.size() < 200) {
        names.push_back("entry" + std::to_string(names.size()));
    }
    scratch.populate(names);
    const Transport transport = open_transport("strategy=prereg");
    Data readdir = encoded([&](XDR* xdr) {
        return put(xdr, {1, CALL, 2, NFS_PROGRAM, 3, NFSPROC3_READDIR}) &&
               put(xdr, {AUTH_SYS, 20, 0, 0, 0, 0, 0, AUTH_NONE, 0}) &&
               put_opaque(xdr, scratch.handle().bytes) && put(xdr, {0, 0, 0, 0, 32 * kib});
    });
    xprtrdma_reply reply{};
    const auto keep = [](void* kept, const xprtrdma_reply* given) {
        *static_cast<xprtrdma_reply*>(kept) = *given;
    };
    const iovec message{readdir.data(), readdir.size()};
    const xprtrdma_call call{sizeof call, &message, 1, nullptr, 0, 0, 0, keep, &reply};
    BOOST_REQUIRE_EQUAL(xprtrdma_submit(transport.get(), &call), 0);
    process_until(transport, [&] { return reply.size > 0; });
    BOOST_REQUIRE_GT(reply.length, 4 * kib);
    const auto address = reinterpret_cast<std::uintptr_t>(reply.message);
    BOOST_REQUIRE(!live_regions().empty());
    for (const adapter_region& region : live_regions()) {
        BOOST_CHECK_GE(address - region.address, region.length);
    }
}

BOOST_AUTO_TEST_CASE(an_access_violation_is_reported_as_one) {
    const Transport transport = open_transport();
    break_and_reconnect(transport, IBV_EVENT_QP_ACCESS_ERR);
    const std::string message = status_of(transport.get()).last_error;
    BOOST_CHECK_MESSAGE(contains(message, "access"), message);
    verify(transport);
}

BOOST_AUTO_TEST_CASE(payloads_have_relaxed_ordering_and_headers_never_do) {
    const Transport transport = open_transport("strategy=frwr");
    Load registered(transport.get(), file, 2, 16 * kib);
    registered.register_memory();
    registered.run(4);
    registered.finish();
    verify(transport);
    const std::vector headers = only_used_for(live_regions(), ADAPTER_USE_MESSAGE);
    const std::vector payloads = only_used_for(live_regions(), ADAPTER_USE_WINDOW);
    BOOST_REQUIRE(!headers.empty() && payloads.size() > 4);
    BOOST_CHECK_EQUAL(count_with(headers, IBV_ACCESS_RELAXED_ORDERING), 0U);
    BOOST_CHECK_EQUAL(count_with(payloads, IBV_ACCESS_RELAXED_ORDERING), payloads.size());

    const Transport fmr = open_transport("strategy=fmr");
    adapter_reset(nullptr);
    verify(fmr);
    BOOST_CHECK_GE(adapter_get_counts().relaxed_registrations, 16U);
}

BOOST_AUTO_TEST_CASE(relaxed_ordering_can_be_turned_off) {
    for (const char* options :
         {"norelaxed_ordering,strategy=frwr", "norelaxed_ordering,strategy=fmr"}) {
        verify(open_transport(options));
    }
    BOOST_CHECK_EQUAL(adapter_get_counts().relaxed_registrations, 0U);
}

BOOST_AUTO_TEST_CASE(the_ack_timeout_is_the_systems_unless_it_is_given) {
    open_transport();
    const std::uint64_t usual = adapter_get_counts().ack_timeout;
    BOOST_CHECK_GT(usual, 0U);
    const std::uint64_t wanted = usual + 2;
    const Transport transport = open_transport("ack_timeout=" + std::to_string(wanted));
    BOOST_CHECK_EQUAL(adapter_get_counts().ack_timeout, wanted);
    adapter_reset(nullptr);
    break_and_reconnect(transport);
    BOOST_CHECK_EQUAL(adapter_get_counts().ack_timeout, wanted);
    open_transport("ack_timeout=0");
    BOOST_CHECK_EQUAL(adapter_get_counts().ack_timeout, usual);
    BOOST_CHECK(contains(refusal("ack_timeout=32"), "31"));
}

BOOST_AUTO_TEST_SUITE_END()

// Alone in their process, which they leave unprivileged. Root ignores the limit.
namespace {

void limit_locked_memory(rlim_t bytes) {
    const rlimit limit{bytes, 8 * mib};
    BOOST_REQUIRE_EQUAL(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
    BOOST_REQUIRE(setgid(65534) == 0 && setuid(65534) == 0);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(unprivileged)

BOOST_AUTO_TEST_CASE(sixteen_connections_and_1_mib_io_fit_in_8_mib) {
    limit_locked_memory(8 * mib);
    OnAdapter adapter;
    const Transport transport = open_transport("nconnect=16");
    process_until(transport, [&] { return status_of(transport.get()).connected == 16; });
    adapter.verify(transport, mib, 4, 1);
    // The pools now hold what they could get.
    break_and_reconnect(transport);
    BOOST_CHECK_EQUAL(counter(transport.get(), "failed_calls"), 0U);
}

BOOST_AUTO_TEST_CASE(queues_shrink_to_fit_the_limit) {
    limit_locked_memory(512 * kib);
    OnAdapter adapter;
    adapter.verify(open_transport("slots=1024,maxpayload=32k"));
}

BOOST_AUTO_TEST_SUITE_END()
