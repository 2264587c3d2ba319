// The buffers for READs, on a client of the software provider.

#include "rpc/libnfs/read_buffers.hpp"

#include <sys/mman.h>

#include "tests/client/echo_server.hpp"

using test::kib;
using test::mib;
using xprtrdma::libnfs::ReadBuffers;
namespace rpc = xprtrdma::rpc;

namespace {

/// A process with a limit on locked memory. The software provider locks none, so Buffers counts
/// here what it has pinned.
struct Process : rpc::LockedMemory {
    explicit Process(std::size_t bytes, bool may_lock_all = false)
        : limit(bytes), exempt(may_lock_all) {}
    [[nodiscard]] std::size_t ask_limit() const noexcept override { return limit; }
    [[nodiscard]] bool privileged() const noexcept override { return exempt; }

    std::size_t limit;
    bool exempt;
};
Process unlimited(SIZE_MAX);

/// A context's buffers, and the transport that they are registered with.
class Buffers : public ReadBuffers {
public:
    Buffers(const test::EchoServer& server, Process& process)
        : process_(process),
          client_(rpc::Client::open(server.address().c_str(), rpc::parse_options("provider=iwarp"),
                                    rpc::Client::Kind::plain)),
          pinned_at_first_(test::counter(client_.get(), "pinned_bytes")) {
        bind(*client_, process);
    }
    ~Buffers() {
        finish_all();
        client_.reset();
        unbind();
    }

    /// Starts READs, and returns their buffers.
    std::vector<xprtrdma::MutableBytes> start(std::size_t count, std::size_t length) {
        std::vector<xprtrdma::MutableBytes> memory;
        while (memory.size() < count && has_room(length)) {
            const std::size_t before = pinned();
            take(leases_.emplace_back(), length);
            process_.add(pinned() - before, true);
            memory.push_back(leases_.back().front().pages.memory());
        }
        return memory;
    }
    void finish_all() {
        for (Lease& lease : std::exchange(leases_, {})) {
            give_back(lease);
        }
    }
    void go_idle() {
        const std::size_t before = pinned();
        finish_all();
        on_idle();
        process_.remove(before - pinned(), true);
    }
    [[nodiscard]] std::size_t pinned() const {
        return test::counter(client_.get(), "pinned_bytes") - pinned_at_first_;
    }

private:
    Process& process_;
    rpc::Client::Owner client_;
    std::size_t pinned_at_first_;
    std::list<Lease> leases_;
};

std::size_t still_mapped(const std::vector<xprtrdma::MutableBytes>& buffers) {
    std::size_t bytes = 0;
    for (const xprtrdma::MutableBytes buffer : buffers) {
        bytes += msync(buffer.data(), buffer.size(), MS_ASYNC) == 0 ? buffer.size() : 0;
    }
    return bytes;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(read_buffers, test::EchoServer)

BOOST_AUTO_TEST_CASE(a_buffer_is_less_than_twice_as_long_as_its_read) {
    Buffers buffers(*this, unlimited);
    const auto page = static_cast<std::size_t>(getpagesize());
    for (const std::size_t length : {mib, 4 * kib, 4 * kib + 4, 70 * kib, std::size_t{4}}) {
        const std::size_t size = buffers.start(1, length).at(0).size();
        BOOST_CHECK_GE(size, length);
        BOOST_CHECK_LE(size, std::max(2 * length - 1, page));
        buffers.finish_all();
    }
}

BOOST_AUTO_TEST_CASE(a_burst_takes_32_mib_and_an_idle_context_keeps_4) {
    Buffers buffers(*this, unlimited);
    const auto burst = buffers.start(200, mib);
    BOOST_CHECK_EQUAL(burst.size(), 32);
    buffers.go_idle();
    BOOST_CHECK_EQUAL(still_mapped(burst), 4 * mib);
    BOOST_CHECK_LE(buffers.pinned(), 4 * mib);
}

BOOST_AUTO_TEST_CASE(spares_of_another_size_make_way) {
    Buffers buffers(*this, unlimited);
    buffers.start(32, mib);
    buffers.finish_all();
    BOOST_CHECK_GT(buffers.pinned(), 0);
    // These are too short to be registered.
    BOOST_CHECK_EQUAL(buffers.start(1000, 64 * kib).size(), 512);
    BOOST_CHECK_EQUAL(buffers.pinned(), 0);
}

BOOST_AUTO_TEST_CASE(where_no_limit_applies_a_buffer_is_reused_still_registered) {
    Process privileged(64 * kib, true);
    Buffers buffers(*this, privileged);
    const std::byte* const first = buffers.start(1, mib).at(0).data();
    buffers.go_idle();
    BOOST_CHECK_EQUAL(buffers.pinned(), mib);
    BOOST_CHECK(buffers.start(1, mib).at(0).data() == first);
    BOOST_CHECK_EQUAL(buffers.pinned(), mib);
}

BOOST_AUTO_TEST_CASE(under_a_limit_busy_contexts_share_a_quarter_and_idle_ones_pin_nothing) {
    Process limited(8 * mib);
    std::list<Buffers> contexts;
    const auto pinned = [&] {
        std::size_t total = 0;
        for (const Buffers& context : contexts) {
            total += context.pinned();
        }
        return total;
    };
    for (int i = 0; i < 64; ++i) {
        contexts.emplace_back(*this, limited);
    }
    for (int round = 0; round < 2; ++round) {
        for (Buffers& context : contexts) {
            BOOST_CHECK_EQUAL(context.start(1, mib).size(), 1);
        }
        BOOST_CHECK_EQUAL(pinned(), 2 * mib);
        for (Buffers& context : contexts) {
            context.go_idle();
        }
        BOOST_CHECK_EQUAL(pinned(), 0);
    }
}

BOOST_AUTO_TEST_SUITE_END()
