// Verified I/O while the lab's server, network and devices fail. These run inside the guest.

#include <rdma/rdma_cma.h>
#include <sys/resource.h>
#include <unistd.h>

#include <map>
#include <sstream>
#include <thread>

#include "tests/nfsd/load.hpp"
#include "tests/support/log.hpp"

using namespace test;

namespace {

constexpr const char* wire = "198.51.100.2";
/// No test dials this while the server stops, so it has no stranded request to hold up its removal.
constexpr const char* spare = "203.0.113.129";
constexpr const char* impatient = "timeo=10,connect_timeout=2";

/// The sum of `rdma resource show` for each kind of resource. It leaves out rxeb, where only the
/// server is, since that keeps a connection for minutes if the disconnect fell into a black hole.
/// It also leaves out the requests that the server strands as it stops; see docs/lab.md.
std::map<std::string, long> rdma_resources() {
    std::map<std::string, long> total;
    std::istringstream words(shell("rdma resource show | grep -v rxeb"));
    for (std::string word; words >> word;) {
        if (long count = 0; !word.ends_with(':') && words >> count) {
            total[word] += count;
        }
    }
    total["cm_id"] -= std::ranges::count(labctl("stranded | sed /rxeb/d"), '\n');
    BOOST_REQUIRE_GT(total["qp"], 0);
    return total;
}

/// The server lets go of its half in its own time, so the baseline may itself have been too high.
bool back_at(std::map<std::string, long>& baseline) {
    const auto now = rdma_resources();
    return std::all_of(now.begin(), now.end(),
                       [&](const auto& kind) { return kind.second <= baseline[kind.first]; });
}

/// One line for each object that this process has on any device.
std::string own_resources() {
    return shell("printf 'resource show %s pid " + std::to_string(getpid()) +
                 "\\n' pd cq qp mr cm_id | rdma -b /dev/stdin");
}

/// Carries a load through `fault`, then checks the file, and that everything has been given back.
void ride_through(const std::string& host, const std::string& options, const std::string& exported,
                  const std::function<void(Load&, xprtrdma_transport*)>& fault) {
    Scratch scratch(exported);
    const Handle file = scratch.create("file");
    // librdmacm opens each device once and keeps it, and opens them all when one is removed.
    rdma_free_devices(rdma_get_devices(nullptr));
    auto baseline = rdma_resources();
    const auto descriptors = open_descriptors();
    {
        const Transport transport = open_transport(options, host);
        Load load(transport.get(), file, 32, 16 * kib + 1);
        load.register_memory();
        load.run(200);
        const Change change(transport.get());
        // A fault can come just as every call has its reply, and then leaves none to resend.
        for (int tries = 0; tries < 4 && change["resends"] == 0; ++tries) {
            fault(load, transport.get());
            load.run(200);
        }
        const Data expected = load.finish();
        BOOST_CHECK(expected == scratch.own_copy("file", file));
        BOOST_CHECK_EQUAL(counter(transport.get(), "failed_calls"), 0U);
        BOOST_CHECK_GT(change["reconnects"], 0U);
        BOOST_CHECK_GT(change["resends"], 0U);
        BOOST_CHECK(contains(own_resources(), "lqpn"));
    }
    BOOST_CHECK_EQUAL(own_resources(), "");
    int tries = 0;
    for (; tries < 30 && !back_at(baseline); ++tries) {
        usleep(300'000);
    }
    BOOST_CHECK_MESSAGE(tries < 30, "rdma resource show is not back at its baseline");
    BOOST_CHECK_EQUAL(open_descriptors(), descriptors);
}

void run_until_more(Load& load, xprtrdma_transport* transport, const char* name) {
    const std::uint64_t before = counter(transport, name);
    load.run_until([&] { return counter(transport, name) > before; });
}

}  // namespace

BOOST_AUTO_TEST_SUITE(restarts)

BOOST_AUTO_TEST_CASE(io_rides_through_server_restarts) {
    const Mend mend{"nfsd-start"};
    ride_through(setting("SERVER"), "", "/export", [](Load& load, xprtrdma_transport* transport) {
        for (int i = 0; i < 2; ++i) {
            load.run_during("nfsd-stop");
            run_until_more(load, transport, "connect_failures");
            load.run_during("nfsd-start");
            load.run(100);
        }
    });
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(faults)

BOOST_AUTO_TEST_CASE(io_rides_through_a_frozen_export) {
    labctl("disk-up");
    ride_through(setting("SERVER"), impatient, "/export/disk",
                 [](Load& load, xprtrdma_transport* transport) {
                     const Mend mend{"thaw"};
                     load.run_during("freeze");
                     run_until_more(load, transport, "timeouts");
                     load.run_during("thaw");
                 });
}

BOOST_AUTO_TEST_CASE(io_rides_through_a_black_hole) {
    labctl("wire-up");
    ride_through(wire, impatient, "/export", [](Load& load, xprtrdma_transport* transport) {
        const Mend mend{"blackhole-off"};
        load.run_during("blackhole-on");
        run_until_more(load, transport, "connect_failures");
        load.run_during("blackhole-off");
    });
}

// Under tests/nfsd/with-spare.
BOOST_AUTO_TEST_CASE(io_rides_through_deleting_and_adding_the_device) {
    ride_through(spare, "", "/export", [](Load& load, xprtrdma_transport* transport) {
        load.run_during("spare-delete");
        run_until_more(load, transport, "connect_failures");
        load.run_during("spare-add");
    });
}

BOOST_AUTO_TEST_CASE(a_clone_on_another_thread_rides_through_that_too) {
    Scratch scratch;
    const Handle file = scratch.create("file");
    ride_through(spare, "", "/export", [&](Load& load, xprtrdma_transport* transport) {
        const Transport clone(xprtrdma_clone(transport));
        BOOST_REQUIRE(clone);
        Load other(clone.get(), file, 4, 16 * kib + 1);
        other.register_memory();
        other.run(8);
        // Boost.Test's macros are for one thread, so the clone's does nothing but process.
        std::jthread thread([&](const std::stop_token& stop) {
            while (!stop.stop_requested()) {
                xprtrdma_process(clone.get(), 20);
            }
        });
        load.run_during("spare-delete");
        run_until_more(load, transport, "connect_failures");
        load.run_during("spare-add");
        load.run(32);
        thread = {};
        other.run(8);
        const Data expected = other.finish();
        BOOST_CHECK(expected == scratch.own_copy("file", file));
        BOOST_CHECK_GT(counter(clone.get(), "reconnects"), 0U);
        BOOST_CHECK_EQUAL(counter(clone.get(), "copied_bytes") > 0,
                          setting("STRATEGY") == "bounce");
        other.deregister_memory();
    });
}

BOOST_AUTO_TEST_CASE(traffic_leaves_a_cut_path_and_returns_with_it) {
    labctl("wire-up");
    const std::string options = std::string(impatient) + ",tos=0x68,addr=192.0.2.1+" + wire +
                                ",srcaddr=192.0.2.1+198.51.100.1";
    ride_through(
        "unused.invalid", options, "/export", [](Load& load, xprtrdma_transport* transport) {
            const auto carries = [&](int path) {
                const std::uint64_t before = counter(transport, "replies", path);
                load.run_until([&] { return counter(transport, "replies", path) > before + 50; });
            };
            const Mend mend{"blackhole-off"};
            carries(1);
            BOOST_CHECK_EQUAL(status_of(transport, 0).device, "rxe0");
            BOOST_CHECK_EQUAL(status_of(transport, 1).device, "rxea");
            load.run_during("blackhole-on");
            load.run_until([&] { return status_of(transport, 1).connected == 0; });
            carries(0);
            BOOST_CHECK_EQUAL(status_of(transport, 1).connected, 0U);
            load.run_during("blackhole-off");
            carries(1);
        });
}

BOOST_AUTO_TEST_CASE(a_timed_out_read_is_never_written_late) {
    labctl("wire-up");
    Scratch scratch;
    const Handle file = scratch.create("file");
    const Clnt client = connect(
        std::string("connect_timeout=2,frwr_copy=0,prereg_copy=0,bounce_copy=0,addr=") + wire);
    const Data data = pattern(64 * kib, 1);
    write(client.get(), file, 0, data);

    Data in(data.size());
    {
        // The device would send the call again once the hole closed, and the server would answer.
        const Mend mend{"blackhole-off"};
        labctl("blackhole-on");
        BOOST_REQUIRE_EQUAL(clnt_rdma_set_destination(client.get(), in.data(), in.size()), 0);
        const Routine arguments = [&](XDR* xdr) {
            return put_opaque(xdr, file.bytes) && put(xdr, {0, 0, 64 * kib});
        };
        BOOST_CHECK_EQUAL(call(client.get(), NFSPROC3_READ, arguments, {}, {0, 200'000}),
                          RPC_TIMEDOUT);
        BOOST_CHECK(contains(xprtrdma_last_error(), "may have run"));
        BOOST_CHECK_EQUAL(call(client.get(), NFSPROC3_NULL, {}, {}, {0, 200'000}), RPC_CANTSEND);
        BOOST_CHECK(contains(xprtrdma_last_error(), "never sent"));
        std::fill(in.begin(), in.end(), 'g');
    }
    Data other(data.size());
    read(client.get(), file, 0, other);
    BOOST_CHECK(other == data);
    BOOST_CHECK(in == Data(data.size(), 'g'));
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_CASE(large_calls_wait_for_a_switch_that_drops_large_frames_and_small_ones_pass) {
    labctl("wire-up");
    Scratch scratch;
    const Handle large_file = scratch.create("large");
    const Handle small_file = scratch.create("small");
    const Warnings warnings;
    const Transport transport = open_transport(std::string("ack_timeout=13,addr=") + wire);
    const auto lost = [&] { return counter(transport.get(), "connections_lost"); };
    Load large(transport.get(), large_file, 2, 4 * kib);
    Load small(transport.get(), small_file, 1, 100);
    {
        const Mend mend{"small-mtu-off"};
        labctl("small-mtu-on");
        large.run_until([&] { return lost() >= 4; });
        small.run(20);
        const Data written = small.finish();
        BOOST_CHECK(written == scratch.own_copy("small", small_file));
    }
    large.run(8);
    const Data expected = large.finish();
    BOOST_CHECK(expected == scratch.own_copy("large", large_file));
    BOOST_CHECK_EQUAL(counter(transport.get(), "failed_calls"), 0U);
    BOOST_CHECK_GE(warnings.count("MTU"), 1);
}

// Under tests/nfsd/mend-wire, since it leaves the wire down.
BOOST_AUTO_TEST_CASE(a_port_that_goes_down_ends_its_connections_without_a_timeout) {
    const std::string options =
        std::string("nconnect=2,timeo=600,srcaddr=192.0.2.1+198.51.100.1,addr=192.0.2.1+") + wire;
    Scratch scratch;
    const Handle file = scratch.create("file");
    const Transport busy = open_transport(options);
    // A connection that carries no call must notice too.
    const Transport idle = open_transport(options);
    Load load(busy.get(), file, 8, 4 * kib + 1);
    const auto run_until_connected = [&](std::uint32_t count) {
        load.run_until([&] {
            xprtrdma_process(idle.get(), 0);
            return status_of(busy.get()).connected == count &&
                   status_of(idle.get()).connected == count;
        });
    };
    run_until_connected(2);
    load.run_until([&] { return counter(busy.get(), "replies", 1) > 20; });

    shell("ip link set va down");
    const auto cut = std::chrono::steady_clock::now();
    run_until_connected(1);
    const Data expected = load.finish();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - cut;
    std::printf("every call had ended %.3f s after the port went down\n", taken.count());

    BOOST_CHECK(expected == scratch.own_copy("file", file));
    for (xprtrdma_transport* transport : {busy.get(), idle.get()}) {
        BOOST_CHECK_EQUAL(counter(transport, "timeouts"), 0U);
        BOOST_CHECK_EQUAL(counter(transport, "connections_lost", 0), 0U);
        BOOST_CHECK_EQUAL(counter(transport, "connections_lost", 1), 1U);
    }
}

// Alone in its process, which it leaves unprivileged.
BOOST_AUTO_TEST_CASE(an_unprivileged_user_with_8_mib_does_1_mib_io_at_depth_32) {
    rlimit limit{8 * mib, 8 * mib};
    BOOST_REQUIRE_EQUAL(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
    BOOST_REQUIRE(setgid(65534) == 0 && setuid(65534) == 0);
    Scratch scratch;
    const Handle file = scratch.create("file");
    const Transport transport = open_transport();
    {
        Load load(transport.get(), file, 32, mib);
        load.run(1);
        const Data expected = load.finish();
        BOOST_CHECK(expected == scratch.own_copy("file", file));
        BOOST_CHECK_GT(counter(transport.get(), "memory_waits"), 0U);
    }

    const Clnt client = connect();
    limit.rlim_cur = mib;
    BOOST_REQUIRE_EQUAL(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
    const Routine too_large = [&](XDR* xdr) {
        return put_opaque(xdr, file.bytes) && put(xdr, {0, 0, mib});
    };
    BOOST_CHECK_EQUAL(call(client.get(), NFSPROC3_READ, too_large, {}), RPC_CANTSEND);
    // The buffer is a page longer than the READ.
    const std::string size = sysconf(_SC_PAGESIZE) < 65536 ? "1.0" : "1.1";
    BOOST_CHECK_EQUAL(xprtrdma_last_error(),
                      "cannot pin " + size +
                          " MiB on rxe0: locked-memory limit is 1.0 MiB; raise it with ulimit -l");
    BOOST_CHECK_EQUAL(call(client.get(), NFSPROC3_NULL, {}, {}), RPC_SUCCESS);
}
