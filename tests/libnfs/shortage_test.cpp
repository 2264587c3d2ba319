// Attaching, connecting and calling while the heap or the descriptors run out, at each point in
// turn. The stand-in library allocates nothing for these, and libnfs itself does not survive every
// failure.

#include "tests/support/shortage.hpp"

#include <poll.h>

#include "tests/client/echo_server.hpp"
#include "tests/libnfs/load_stand_in.hpp"
#include "xprtrdma/libnfs.h"

using namespace test;

namespace {

struct Mounting {
    /// Makes a call, and reconnects as libnfs would. It allocates nothing itself.
    bool call(nfs_context* nfs) const {
        std::array<std::uint32_t, 11> record{0x80000028, 7, CALL, 2, declared_program, 1, count};
        std::ranges::transform(record, record.begin(), htonl);
        for (int tries = 0; tries < 3; ++tries) {
            if (libnfs.connect(nfs) != 0) {
                return false;
            }
            std::array<std::uint32_t, 32> reply{};
            ssize_t length = libnfs.write(nfs, record.data(), sizeof record) > 0 ? -1 : 0;
            for (pollfd wait{libnfs.fd(nfs), POLLIN, 0}; length < 0;) {
                length = poll(&wait, 1, 60'000) == 1 ? libnfs.read(nfs, reply.data(), sizeof reply)
                                                     : throw std::runtime_error("no reply");
            }
            if (length > 0) {
                return ntohl(reply[6]) != SYSTEM_ERR;
            }
        }
        return false;
    }

    template <typename Shortage>
    bool mount_with(long spared, const char* words) const {
        nfs_context* const nfs = libnfs.create();
        bool worked = false;
        {
            const Shortage shortage(spared);
            worked = xprtrdma_nfs_attach(nfs, options.c_str()) == 0 && call(nfs);
        }
        BOOST_CHECK_MESSAGE(worked || contains(xprtrdma_last_error(), words),
                            xprtrdma_last_error());
        libnfs.destroy(nfs);
        return worked;
    }

    const StandIn& libnfs = load_stand_in("kerberos");
    EchoServer server;
    const std::string options = "provider=iwarp,addr=" + server.address();
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(shortage, Mounting)

BOOST_AUTO_TEST_CASE(a_mount_fails_cleanly_at_each_allocation) {
    BOOST_REQUIRE(mount_with<FailingAllocation>(1'000'000, ""));
    const auto descriptors = open_descriptors();
    const long blocks = FailingAllocation::live_blocks();
    long spared = 0;
    for (; spared == 0 || FailingAllocation::struck(); ++spared) {
        BOOST_TEST_INFO_SCOPE("at allocation " << spared);
        BOOST_REQUIRE_LT(spared, 2000);
        mount_with<FailingAllocation>(spared, "emory");
    }
    BOOST_CHECK_GT(spared, 20);
    BOOST_CHECK_EQUAL(open_descriptors(), descriptors);
    // The hooks' tables keep an entry for each bucket that an address has fallen into.
    BOOST_CHECK_LT(FailingAllocation::live_blocks() - blocks, spared / 2);
}

BOOST_AUTO_TEST_CASE(a_mount_fails_cleanly_at_each_descriptor) {
    const auto descriptors = open_descriptors();
    // The first is libnfs's own socket.
    long spare = 1;
    for (; !mount_with<FewDescriptors>(spare, "ulimit -n"); ++spare) {
        BOOST_REQUIRE_LT(spare, 30);
    }
    BOOST_CHECK_GT(spare, 2);
    BOOST_CHECK_EQUAL(open_descriptors(), descriptors);
}

BOOST_AUTO_TEST_SUITE_END()
