// A transport for each thread, with one registration for all.

#include <fstream>
#include <future>
#include <map>
#include <optional>
#include <span>

#include "tests/client/connected.hpp"

using namespace test;

namespace {

constexpr std::array strategies{"strategy=frwr", "strategy=fmr", "strategy=prereg"};

Transport clone_of(xprtrdma_transport* transport) {
    Transport clone(xprtrdma_clone(transport));
    // Other threads use this, so it throws rather than use Boost.Test's macros.
    if (!clone) {
        throw std::runtime_error(xprtrdma_last_error());
    }
    return clone;
}

/// A call whose result the server makes, and places in `into`.
struct Fetch {
    Fetch(xprtrdma_transport* on, std::span<char> memory) : transport(on), into(memory) {
        std::ranges::fill(into, 0);
        const auto size = static_cast<std::uint32_t>(into.size());
        words = {xprtrdma_next_xid(on), CALL, 2, declared_program, 1, make, 0, 0, 0, 0, size, 0};
        std::ranges::transform(words, words.begin(), htonl);
        const iovec message{words.data(), sizeof words};
        const iovec destination{into.data(), into.size()};
        const auto done = [](void* self, const xprtrdma_reply* reply) {
            static_cast<Fetch*>(self)->error = reply->error;
        };
        const xprtrdma_call call{sizeof call, &message, 1, &destination, 1, 60'000, 0, done, this};
        if (xprtrdma_submit(on, &call) != 0) {
            throw std::runtime_error(xprtrdma_last_error());
        }
    }

    /// Waits for it.
    bool good() {
        while (!error && xprtrdma_process(transport, -1) >= 0) {
        }
        return error == 0 && std::ranges::equal(into, pattern(into.size(), into.size()));
    }

    xprtrdma_transport* transport;
    std::span<char> into;
    std::array<std::uint32_t, 12> words{};
    std::optional<int> error;
};

/// What the kernel has pinned for this process.
std::size_t pinned_by_kernel() {
    std::ifstream status("/proc/self/status");
    std::size_t size = 0;
    for (std::string word; status >> word && word != "VmPin:";) {
    }
    BOOST_REQUIRE(status >> size);
    return size * kib;
}

struct Family {
    [[nodiscard]] Transport open(const std::string& more = "") const {
        const std::string options = site().options + "," + more;
        Transport transport(xprtrdma_open(server.address().c_str(), options.c_str()));
        BOOST_REQUIRE_MESSAGE(transport, xprtrdma_last_error());
        return transport;
    }
    std::span<char> block(std::size_t index) {
        return std::span(memory).subspan(index * 16 * kib, 12'001);
    }

    EchoServer server{site()};
    Data memory = Data(mib);
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(clones, Family)

BOOST_AUTO_TEST_CASE(eight_pin_64_mib_once_and_lend_it_in_place) {
    memory.resize(64 * mib);
    for (const char* strategy : strategies) {
        BOOST_TEST_INFO_SCOPE(strategy);
        std::vector<Transport> all;
        all.push_back(open(strategy));
        while (all.size() < 8) {
            // Some are made before the registration, and some after.
            if (all.size() == 4) {
                BOOST_REQUIRE_EQUAL(xprtrdma_register(all[2].get(), memory.data(), 64 * mib), 0);
            }
            all.push_back(clone_of(all.back().get()));
        }
        const bool pins = status_of(all[0].get()).strategy != std::string("fmr");
        std::uint64_t pinned = 0;
        for (const Transport& each : all) {
            const Change change(each.get());
            BOOST_CHECK(Fetch(each.get(), block(4000)).good());
            BOOST_CHECK_EQUAL(change["copied_bytes"], 0U);
            BOOST_CHECK_EQUAL(change["pins"], pins ? 0U : 1U);
            BOOST_CHECK_EQUAL(xprtrdma_register(each.get(), &memory[1], 1), -EEXIST);
            pinned += counter(each.get(), "pinned_bytes");
        }
        BOOST_CHECK_EQUAL(pinned / (64 * mib), pins ? 1U : 0U);
        BOOST_CHECK_EQUAL(pinned_by_kernel() / (64 * mib), pins && !on_iwarp() ? 1U : 0U);
    }
}

BOOST_AUTO_TEST_CASE(have_the_options_and_outlive_the_original) {
    // librdmacm keeps some descriptors from its first use on.
    open().reset();
    const auto descriptors = open_descriptors();
    {
        Transport original = open("strategy=prereg,nconnect=2,maxpayload=64k");
        BOOST_REQUIRE_EQUAL(xprtrdma_register(original.get(), memory.data(), mib), 0);
        const Transport clone = clone_of(original.get());
        BOOST_CHECK_NE(xprtrdma_next_xid(clone.get()), xprtrdma_next_xid(original.get()));
        BOOST_CHECK_NE(xprtrdma_fd(clone.get()), xprtrdma_fd(original.get()));
        original.reset();
        const xprtrdma_status status = status_of(clone.get());
        BOOST_CHECK(status.connections == 2 && status.max_payload == 64 * kib);
        BOOST_CHECK(Fetch(clone.get(), block(0)).good());
        BOOST_CHECK_EQUAL(counter(clone.get(), "copied_bytes"), 0U);
        BOOST_CHECK_GE(counter(clone.get(), "pinned_bytes"), mib);
        BOOST_CHECK_EQUAL(xprtrdma_deregister(clone.get(), memory.data()), 0);
        BOOST_CHECK_LT(counter(clone.get(), "pinned_bytes"), mib);
    }
    BOOST_CHECK_EQUAL(open_descriptors(), descriptors);
    BOOST_CHECK_EQUAL(pinned_by_kernel(), 0U);
}

BOOST_AUTO_TEST_CASE(keep_memory_busy_while_a_call_of_theirs_is_sent_or_queued) {
    const Transport original = open();
    const Transport clone = clone_of(original.get());
    for (const std::size_t index : {0, 1, 2}) {
        BOOST_REQUIRE_EQUAL(xprtrdma_register(original.get(), block(index).data(), 16 * kib), 0);
    }
    // A new connection has one credit.
    Fetch sent(clone.get(), block(0));
    Fetch queued(clone.get(), block(1));
    BOOST_REQUIRE_EQUAL(status_of(clone.get()).queued, 1U);
    BOOST_CHECK_EQUAL(xprtrdma_deregister(original.get(), block(0).data()), -EBUSY);
    BOOST_CHECK_EQUAL(xprtrdma_deregister(original.get(), block(1).data()), -EBUSY);
    BOOST_CHECK_EQUAL(xprtrdma_deregister(original.get(), block(2).data()), 0);
    BOOST_CHECK(sent.good() && queued.good());
    BOOST_CHECK_EQUAL(xprtrdma_deregister(original.get(), block(0).data()), 0);
    BOOST_CHECK_EQUAL(xprtrdma_deregister(clone.get(), block(0).data()), -ENOENT);
    // It is plain memory now, for the clone too.
    BOOST_CHECK(Fetch(clone.get(), block(0)).good());
}

BOOST_AUTO_TEST_CASE(register_deregister_close_and_reconnect_while_the_others_run) {
    constexpr std::size_t workers = 3;
    for (const char* strategy : strategies) {
        // With bg, a clone whose first connection is cut makes another.
        const Transport original = open(std::string("bg,") + strategy);
        std::atomic<unsigned> calls = 0;
        std::atomic<bool> enough = false;
        const auto work = [&](std::size_t index) {
            bool good = true;
            while (!enough && good) {
                const Transport own = clone_of(original.get());
                for (int round = 0; round < 20; ++round, ++calls) {
                    Fetch first(own.get(), block(2 * index));
                    Fetch second(own.get(), block(2 * index + 1));
                    good = first.good() && good;
                    good = second.good() && good;
                }
            }
            return good;
        };
        std::vector<std::future<bool>> results;
        for (std::size_t index = 0; index < workers; ++index) {
            results.push_back(std::async(std::launch::async, work, index));
        }
        std::map<int, unsigned> outcomes;
        const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(60);
        for (std::size_t turn = 0; (calls < 150 || outcomes[-EBUSY] == 0 || outcomes[0] < 10) &&
                                   std::chrono::steady_clock::now() < limit;
             ++turn) {
            // Each range covers one block and a half, so a call may name two, or part of one.
            char* const range = &memory[turn % 4 * 24 * kib];
            if (xprtrdma_register(original.get(), range, 24 * kib) != 0) {
                ++outcomes[xprtrdma_deregister(original.get(), range)];
            }
            if (turn == 50 && on_iwarp()) {
                const Clnt control = connect_to(server);
                BOOST_CHECK_EQUAL(ask(control, cut_every, 47).status, RPC_SUCCESS);
            }
            usleep(100);
        }
        enough = true;
        for (std::future<bool>& result : results) {
            BOOST_CHECK_MESSAGE(result.get(), strategy);
        }
        BOOST_CHECK(outcomes.size() == 2 && outcomes[0] >= 10 && outcomes[-EBUSY] > 0);
        server.stop();
        server.start();
    }
}

BOOST_AUTO_TEST_CASE(can_come_from_a_client_but_not_from_null_or_across_a_fork) {
    BOOST_CHECK(xprtrdma_clone(nullptr) == nullptr && errno == EINVAL);
    Clnt client = connect_to(server);
    BOOST_REQUIRE_EQUAL(
        xprtrdma_register(clnt_rdma_transport(client.get()), block(0).data(), block(0).size()), 0);
    const Transport clone = clone_of(clnt_rdma_transport(client.get()));
    client.reset();
    BOOST_CHECK(Fetch(clone.get(), block(0)).good());
    BOOST_CHECK_EQUAL(counter(clone.get(), "copied_bytes"), 0U);

    const pid_t child = fork_bound();
    if (child == 0) {
        _exit(xprtrdma_clone(clone.get()) == nullptr ? errno : 0);
    }
    int status = 0;
    BOOST_REQUIRE_EQUAL(waitpid(child, &status, 0), child);
    BOOST_CHECK_EQUAL(WEXITSTATUS(status), EPERM);
}

BOOST_AUTO_TEST_CASE(fail_as_opening_does_and_leave_the_original_whole) {
    const Transport original = open();
    server.stop();
    BOOST_CHECK(xprtrdma_clone(original.get()) == nullptr);
    BOOST_CHECK(contains(xprtrdma_last_error(), server.address()));
    server.start();
    BOOST_CHECK(Fetch(original.get(), block(0)).good());
}

BOOST_AUTO_TEST_SUITE_END()
