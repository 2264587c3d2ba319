// Connecting while the heap or the descriptors run out, at each point in turn.

#include "tests/support/shortage.hpp"

#include "tests/client/connected.hpp"
#include "tests/support/child.hpp"

using namespace test;

namespace {

/// The ways to connect. Each returns whether it worked, allocates nothing itself, and leaves what
/// it made for check_and_close().
struct Ways {
    bool open() {
        made.reset(xprtrdma_open(address.c_str(), options.c_str()));
        return made != nullptr;
    }
    bool clone() {
        made.reset(xprtrdma_clone(clnt_rdma_transport(original.get())));
        return made != nullptr;
    }
    bool create() {
        client.reset(clnt_rdma_create(address.c_str(), declared_program, 1, options.c_str()));
        return client != nullptr;
    }

    /// A shortage is an error that names it, or else changes nothing.
    void check_and_close(bool worked, int code, const char* words) {
        if (worked) {
            const xprtrdma_status status =
                status_of(made ? made.get() : clnt_rdma_transport(client.get()));
            BOOST_CHECK_EQUAL(status.strategy, "frwr");
            BOOST_CHECK(!client || echoes(client, 9000, 1));
        } else {
            BOOST_CHECK_MESSAGE(error == code && contains(xprtrdma_last_error(), words),
                                error << ": " << xprtrdma_last_error());
        }
        made.reset();
        client.reset();
    }

    using Way = bool (Ways::*)();
    bool attempt(Way way) {
        const bool worked = (this->*way)();
        error = errno;
        return worked;
    }

    /// Sends the original a call that times out at once, and so costs it its connection.
    void doom_connection() const {
        xprtrdma_transport* const transport = clnt_rdma_transport(original.get());
        static std::array<std::uint32_t, 12> words;
        words = {xprtrdma_next_xid(transport), CALL, 2, declared_program, 1, ignore};
        std::ranges::transform(words, words.begin(), htonl);
        const iovec message{words.data(), sizeof words};
        const auto done = [](void*, const xprtrdma_reply*) {};
        const xprtrdma_call call{sizeof call, &message, 1, nullptr, 0, 1, 0, done, nullptr};
        BOOST_REQUIRE_EQUAL(xprtrdma_submit(transport, &call), 0);
    }

    /// Runs the original until an attempt to connect has ended.
    [[nodiscard]] bool next_attempt_works() const {
        xprtrdma_transport* const transport = clnt_rdma_transport(original.get());
        const auto read = [&](const char* name) {
            std::uint64_t value = 0;
            xprtrdma_get_counter(transport, XPRTRDMA_ALL, name, &value);
            return value;
        };
        const std::uint64_t connects = read("connects");
        const std::uint64_t attempts = connects + read("connect_failures");
        for (int turn = 0; turn < 600 && read("connects") + read("connect_failures") == attempts;
             ++turn) {
            xprtrdma_process(transport, 100);
        }
        return read("connects") > connects;
    }

    EchoServer server{site()};
    std::string address = server.address();
    std::string options = site().options;
    Clnt original;
    Transport made;
    Clnt client;
    int error = 0;
};

constexpr std::array<std::pair<const char*, Ways::Way>, 3> ways{
    {{"open", &Ways::open}, {"clone", &Ways::clone}, {"create", &Ways::create}}};

/// What the process holds.
std::pair<long, long> holdings() {
    const long descriptors = open_descriptors();
    return {descriptors, FailingAllocation::live_blocks()};
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(shortage, Ways)

// It comes first, and uses RDMA only in children, so that each of those is a first use.
BOOST_AUTO_TEST_CASE(a_lack_of_descriptors_at_first_use_is_named_and_does_not_last) {
    bool enough = false;
    for (long spare = 0; !enough; ++spare) {
        BOOST_TEST_INFO_SCOPE(spare << " spare");
        BOOST_REQUIRE_LT(spare, 30);
        const auto works = [&] {
            const FewDescriptors few(spare);
            return attempt(&Ways::create);
        };
        enough = in_child(works);
        BOOST_CHECK(in_child([&] {
            check_and_close(works(), EMFILE, "ulimit -n");
            const bool again = attempt(&Ways::create);
            check_and_close(again, 0, "");
            return again;
        }));
    }
}

BOOST_AUTO_TEST_CASE(opening_fails_cleanly_at_each_descriptor) {
    original = connect_to(server);
    BOOST_REQUIRE(works(original));
    for (const auto& [name, way] : ways) {
        bool worked = false;
        for (long spare = 0; !worked; ++spare) {
            BOOST_TEST_INFO_SCOPE(name << " with " << spare << " spare");
            BOOST_REQUIRE_LT(spare, 30);
            const auto before = open_descriptors();
            {
                const FewDescriptors few(spare);
                worked = attempt(way);
            }
            BOOST_CHECK(!worked || spare > 0);
            check_and_close(worked, EMFILE, "ulimit -n");
            BOOST_CHECK_EQUAL(open_descriptors(), before);
        }
    }
}

BOOST_AUTO_TEST_CASE(opening_fails_cleanly_at_each_allocation) {
    for (const auto& [name, way] : ways) {
        // The first way finds the device closed.
        const bool cold = way == &Ways::open && !on_iwarp();
        original = cold ? Clnt() : connect_to(server);
        check_and_close(attempt(way), 0, "");
        for (long spared = 0; spared == 0 || FailingAllocation::struck(); ++spared) {
            BOOST_TEST_INFO_SCOPE(name << " at allocation " << spared);
            BOOST_REQUIRE_LT(spared, 2000);
            const auto before = holdings();
            bool worked = false;
            {
                const FailingAllocation failing(spared);
                worked = attempt(way);
            }
            BOOST_CHECK(FailingAllocation::struck() || (worked && spared > 10));
            check_and_close(worked, ENOMEM, "memory");
            const auto after = holdings();
            BOOST_CHECK_EQUAL(after.first, before.first);
            // libibverbs drops a device from its list for want of memory, and adds it the next
            // time.
            BOOST_CHECK(cold || after.second <= before.second);
        }
    }
}

BOOST_AUTO_TEST_CASE(a_reconnect_outlasts_a_failure_of_each_allocation_and_descriptor) {
    original = connect_to(server);
    xprtrdma_transport* const transport = clnt_rdma_transport(original.get());
    const auto check_recovery = [&](bool worked, const char* words) {
        const std::string error = status_of(transport).last_error;
        BOOST_CHECK_MESSAGE(worked || contains(error, words), error);
        BOOST_REQUIRE(echoes(original, 9000, 1));
    };
    doom_connection();
    check_recovery(next_attempt_works(), "");
    const auto before = holdings();
    for (long spared = 0; spared == 0 || FailingAllocation::struck(); ++spared) {
        BOOST_TEST_INFO_SCOPE("at allocation " << spared);
        BOOST_REQUIRE_LT(spared, 2000);
        doom_connection();
        bool worked = false;
        {
            const FailingAllocation failing(spared);
            worked = next_attempt_works();
        }
        check_recovery(worked, "memory");
    }
    const auto after = holdings();
    BOOST_CHECK_EQUAL(after.first, before.first);
    BOOST_CHECK_LE(after.second, before.second);

    bool worked = false;
    for (long spare = 0; !worked; ++spare) {
        BOOST_TEST_INFO_SCOPE(spare << " spare");
        BOOST_REQUIRE_LT(spare, 30);
        // The limit is set once the lost connection has given up its own descriptors.
        server.stop();
        await([&] {
            xprtrdma_process(transport, 0);
            return contains(status_of(transport).last_error, "refused");
        });
        server.start();
        {
            const FewDescriptors few(spare);
            worked = next_attempt_works();
        }
        BOOST_CHECK(!worked || spare > 0);
        check_recovery(worked, "ulimit -n");
    }
    BOOST_CHECK_EQUAL(open_descriptors(), before.first);
}

BOOST_AUTO_TEST_SUITE_END()
