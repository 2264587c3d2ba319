// `soft` and lost connections, for a context that has been left on libnfs's own TCP.

#include "tests/libnfs/dead_port.hpp"
#include "tests/libnfs/mount.hpp"
#include "tests/libnfs/relay.hpp"

using namespace test;

namespace {

/// A soft context whose NFS connection passes through a relay.
struct Relayed {
    explicit Relayed(const std::string& way, int version = 3) : nfs(version) {
        nfs.parse("nfsport=" + relay->port());
        BOOST_REQUIRE_EQUAL(nfs.attach("soft,timeo=5,retrans=1," + way), 0);
        BOOST_REQUIRE_MESSAGE(nfs.mount() == 0, nfs_get_error(nfs));
        owner.file_of(data);
        file = nfs.open(owner.scratch.back(), O_RDONLY);
    }
    ~Relayed() { nfs.destroy(false); }

    /// As QEMU does, this loop calls libnfs only when its descriptor is ready.
    int read() {
        Transfer transfer;
        BOOST_REQUIRE_EQUAL(transfer.read(nfs, file, room, 0), 0);
        for (const auto end = std::chrono::steady_clock::now() + 60s; !transfer.done;) {
            pollfd wait{nfs_get_fd(nfs), static_cast<short>(nfs_which_events(nfs)), 0};
            if (poll(&wait, 1, 60'000) != 1 || std::chrono::steady_clock::now() > end) {
                nfs.destroy(false);
                BOOST_FAIL("the call never ended");
            }
            nfs_service(nfs, wait.revents);
        }
        return transfer.result;
    }

    std::optional<Relay> relay{std::in_place, std::stoi(setting("NFS_PORT")), "poisonous"};
    OverTcp owner;
    Context nfs;
    const Data data = noise(5000);
    Data room = Data(data.size());
    nfsfh* file = nullptr;
};

}  // namespace

BOOST_AUTO_TEST_SUITE(soft_on_tcp)

BOOST_AUTO_TEST_CASE(a_silent_server_fails_the_call_and_the_context_goes_on) {
    const DeadPort dead;
    for (const std::string& way : {std::string("proto=tcp"), "fallback=tcp," + dead.option}) {
        Relayed context(way, libnfs6 && way == "proto=tcp" ? 4 : 3);
        context.relay->swallow(true);
        BOOST_CHECK_LT(context.read(), 0);
        BOOST_CHECK_MESSAGE(has(xprtrdma_last_error(), "timed out over TCP"),
                            xprtrdma_last_error());
        context.relay->swallow(false);
        BOOST_CHECK(context.read() == 5000 && context.room == context.data);
    }
}

BOOST_AUTO_TEST_CASE(a_server_that_has_gone_fails_each_call) {
    Relayed context("proto=tcp");
    context.relay.reset();
    for (int call = 0; call < 2; ++call) {
        BOOST_CHECK_LT(context.read(), 0);
        BOOST_CHECK_MESSAGE(has(xprtrdma_last_error(), "timed out over TCP"),
                            xprtrdma_last_error());
    }
}

BOOST_AUTO_TEST_CASE(a_reply_that_the_program_is_slow_to_read_is_no_timeout) {
    Relayed context("proto=tcp");
    Transfer transfer;
    BOOST_REQUIRE_EQUAL(transfer.read(context.nfs, context.file, context.room, 0), 0);
    BOOST_REQUIRE_EQUAL(nfs_service(context.nfs, POLLOUT), 0);
    std::this_thread::sleep_for(1500ms);
    BOOST_CHECK_EQUAL(context.nfs.finish(transfer), 5000);
}

// libnfs 4 and 5 themselves would go on filling the old record from the new connection.
BOOST_AUTO_TEST_CASE(a_reply_that_is_cut_short_gives_no_wrong_bytes) {
    for (const char* way : {"proto=tcp,timeo=600", "proto=tcp,hard"}) {
        Relayed context(way);
        context.relay->cut_at_next_reply(2000);
        BOOST_CHECK(context.read() == 5000 && context.room == context.data);
    }
}

BOOST_AUTO_TEST_SUITE_END()
