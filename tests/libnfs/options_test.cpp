// Attaching with the options that choose TCP or connect late, and with pasted mount options.

#include <netinet/in.h>

#include "base/descriptor.hpp"
#include "tests/libnfs/mount.hpp"

using namespace test;

namespace {

/// A loopback port on which nothing answers: it refuses, or if `listening` stays silent.
struct DeadPort {
    explicit DeadPort(bool listening = false) {
        sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
        socklen_t size = sizeof address;
        auto* const generic = reinterpret_cast<sockaddr*>(&address);
        BOOST_REQUIRE(bind(held.get(), generic, size) == 0 &&
                      getsockname(held.get(), generic, &size) == 0 &&
                      (!listening || listen(held.get(), 4) == 0));
        option = "addr=127.0.0.1:" + std::to_string(ntohs(address.sin_port));
    }

    xprtrdma::Descriptor held{socket(AF_INET, SOCK_STREAM, 0)};
    std::string option;
};

void check_on_tcp(Context& nfs, const char* why) {
    BOOST_REQUIRE_MESSAGE(nfs.mount() == 0, nfs_get_error(nfs));
    BOOST_CHECK(round_trip(nfs, 3001));
    BOOST_CHECK(xprtrdma_nfs_transport(nfs) == nullptr && errno == EPROTONOSUPPORT);
    BOOST_CHECK_MESSAGE(has(xprtrdma_last_error(), why), xprtrdma_last_error());
    sockaddr_in peer{};
    socklen_t size = sizeof peer;
    BOOST_REQUIRE(getpeername(nfs_get_fd(nfs), reinterpret_cast<sockaddr*>(&peer), &size) == 0);
    BOOST_CHECK_EQUAL(std::to_string(ntohs(peer.sin_port)), setting("NFS_PORT"));
}

}  // namespace

BOOST_AUTO_TEST_SUITE(options)

BOOST_AUTO_TEST_CASE(proto_tcp_and_a_fallback_leave_the_context_on_its_own_socket) {
    const DeadPort dead;
    for (const int version : versions()) {
        const std::uint64_t fallbacks = xprtrdma_tcp_fallbacks();
        Context chosen(version);
        BOOST_REQUIRE_EQUAL(chosen.attach("proto=tcp"), 0);
        check_on_tcp(chosen, "by proto=tcp");

        Context fallen(version);
        BOOST_REQUIRE_EQUAL(fallen.attach("fallback=tcp," + dead.option), 0);
        check_on_tcp(fallen, "connection refused");

        const OverRdma needs_none("fallback=tcp", version);
        BOOST_CHECK_EQUAL(xprtrdma_tcp_fallbacks(), fallbacks + 1);
    }
}

BOOST_AUTO_TEST_CASE(with_bg_an_asynchronous_mount_never_waits_for_the_connection) {
    const DeadPort silent(true);
    Transfer mount{false};
    Context nfs;
    BOOST_REQUIRE_EQUAL(nfs.attach("bg,connect_timeout=3600," + silent.option), 0);
    BOOST_REQUIRE_EQUAL(nfs_mount_async(nfs, setting("TCP_HOST").c_str(), setting("EXPORT").c_str(),
                                        Transfer::finish, &mount),
                        0);
    nfs.run([&] { return xprtrdma_nfs_transport(nfs) != nullptr && nfs.status().queued == 1; });
    BOOST_CHECK(!mount.done && nfs.status().connected == 0);
}

BOOST_AUTO_TEST_CASE(with_bg_a_mount_works) {
    for (const int version : versions()) {
        OverRdma nfs("bg", version);
        BOOST_CHECK(round_trip(nfs));
    }
}

BOOST_AUTO_TEST_CASE(a_pasted_line_works_unless_the_program_contradicts_it) {
    OverRdma agreed("rw,relatime,vers=3,rsize=1048576,hard,rdma,sec=sys,mountproto=tcp,nolock");
    BOOST_CHECK(round_trip(agreed));
    for (const std::string way : {"rdma,", "tcp,"}) {
        for (const auto& [option, error] : {std::pair{"vers=4.2", "the version belongs to"},
                                            std::pair{"sec=krb5", "security belongs to"}}) {
            Context nfs;
            BOOST_REQUIRE_EQUAL(nfs.attach(way + option), 0);
            BOOST_CHECK_LT(nfs.mount(), 0);
            BOOST_CHECK_MESSAGE(has(xprtrdma_last_error(), error), xprtrdma_last_error());
        }
    }
}

BOOST_AUTO_TEST_SUITE_END()
