// Attaching with the options that choose TCP or connect late, and with pasted mount options.

#include <netinet/in.h>
#include <sys/stat.h>

#include "tests/libnfs/dead_port.hpp"
#include "tests/libnfs/mount.hpp"
#include "tests/libnfs/relay.hpp"

using namespace test;

namespace {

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

BOOST_AUTO_TEST_CASE(ro_refuses_every_change_on_rdma_and_on_tcp) {
    const DeadPort dead;
    OverTcp owner;
    const Data data = noise(5000);
    owner.file_of(data);
    const std::string name = owner.scratch.back();
    const std::string other = fresh_name();
    const char* const old = name.c_str();
    const char* const fresh = other.c_str();
    for (const int version : versions()) {
        for (const std::string& way :
             {std::string("rdma"), std::string("proto=tcp"), "fallback=tcp," + dead.option}) {
            BOOST_TEST_INFO_SCOPE(way << " in version " << version);
            Context nfs(version);
            BOOST_REQUIRE(nfs.attach("ro," + way) == 0 && nfs.mount() == 0);
            nfsfh* file = nullptr;
            // libnfs 6 turns any such error of an NFSv3 open into ERANGE.
            const int of_open = libnfs6 && version == 3 ? -ERANGE : -EROFS;
            BOOST_CHECK_EQUAL(nfs_open2(nfs, fresh, O_WRONLY | O_CREAT, 0644, &file), of_open);
            BOOST_CHECK_EQUAL(nfs_open2(nfs, old, O_WRONLY | O_TRUNC, 0, &file), of_open);
            for (const int result :
                 {nfs_truncate(nfs, old, 0), nfs_chmod(nfs, old, 0), nfs_mkdir(nfs, fresh),
                  nfs_rmdir(nfs, fresh), nfs_symlink(nfs, old, fresh), nfs_link(nfs, old, fresh),
                  nfs_mknod(nfs, fresh, S_IFCHR | 0600, 0), nfs_rename(nfs, old, fresh),
                  nfs_unlink(nfs, old)}) {
                BOOST_CHECK_EQUAL(result, -EROFS);
            }
            // Refused calls among others, which libnfs 6 gives to the socket together.
            file = nfs.open(name, O_RDONLY);
            std::array<Data, 2> rooms{Data(data.size()), Data(data.size())};
            std::array<Transfer, 4> transfers;
            const Data large = noise(300001);
            for (std::size_t i = 0; i < rooms.size(); ++i) {
                BOOST_REQUIRE(transfers[i].read(nfs, file, rooms[i], 0) == 0 &&
                              transfers[2 + i].write(nfs, file, large, 0) == 0);
            }
            for (std::size_t i = 0; i < rooms.size(); ++i) {
                BOOST_CHECK_LT(nfs.finish(transfers[2 + i]), 0);
                BOOST_CHECK(nfs.finish(transfers[i]) == 5000 && rooms[i] == data);
            }
            BOOST_CHECK_MESSAGE(has(xprtrdma_last_error(), "say ro"), xprtrdma_last_error());
        }
    }
    BOOST_CHECK(holds(owner, owner.open(name, O_RDONLY), data));
    BOOST_CHECK_EQUAL(nfs_access(owner, fresh, F_OK), -ENOENT);
}

BOOST_AUTO_TEST_CASE(a_limit_on_caching_turns_off_the_cache_of_directories) {
    OverTcp owner;
    const std::string folder = fresh_name();
    BOOST_REQUIRE_EQUAL(nfs_mkdir(owner, folder.c_str()), 0);
    const auto calls_to_list_again = [&](const char* options) {
        Context nfs;
        nfs.parse("dircache=1");
        BOOST_REQUIRE(nfs.attach(options) == 0 && nfs.mount() == 0);
        std::uint64_t before = 0;
        for (int round = 0; round < 2; ++round) {
            before = nfs.counter("calls");
            nfsdir* listing = nullptr;
            BOOST_REQUIRE_EQUAL(nfs_opendir(nfs, folder.c_str(), &listing), 0);
            nfs_closedir(nfs, listing);
        }
        return nfs.counter("calls") - before;
    };
    BOOST_CHECK_GT(calls_to_list_again("actimeo=0"), calls_to_list_again(""));
    BOOST_CHECK_EQUAL(nfs_rmdir(owner, folder.c_str()), 0);
}

BOOST_AUTO_TEST_CASE(mountaddr_is_where_mount_is_asked) {
    // Nothing listens on the host's address, and only NFS goes to addr=.
    Context nfs;
    BOOST_REQUIRE_EQUAL(nfs.attach("mountaddr=" + setting("TCP_HOST")), 0);
    BOOST_CHECK_EQUAL(nfs_mount(nfs, "127.0.0.77", setting("EXPORT").c_str()), 0);
}

BOOST_AUTO_TEST_CASE(a_port_in_the_url_is_the_only_one_dialled) {
    const DeadPort dead;
    Context nfs;
    nfs.parse("nfsport=" + dead.port);
    BOOST_REQUIRE_EQUAL(xprtrdma_nfs_attach(nfs, "provider=iwarp"), 0);
    BOOST_CHECK_LT(nfs.mount(), 0);
    const std::string error = xprtrdma_last_error();
    BOOST_CHECK_MESSAGE(has(error.c_str(), (':' + dead.port + ": connection refused").c_str()) &&
                            has(error.c_str(), "as port="),
                        error);
}

// On the host only, since the relay carries iWARP.
BOOST_AUTO_TEST_CASE(a_loss_that_autoreconnect_does_not_cover_is_told_to_an_idle_loop) {
    const std::string server = setting("SERVER");
    for (const int reconnects : {0, 3}) {
        std::optional<Relay> relay(std::in_place, std::stoi(server.substr(server.find(':') + 1)),
                                   "poisonous");
        Context nfs;
        nfs.parse("autoreconnect=" + std::to_string(reconnects));
        BOOST_REQUIRE(nfs.attach("addr=" + relay->address()) == 0 && nfs.mount() == 0);
        relay.reset();
        int turns = 0;
        while (turn(nfs, 100) == 0 && ++turns < 1000) {
        }
        BOOST_CHECK_LT(turns, 1000);
        BOOST_CHECK_GE(nfs.counter("connect_failures"), reconnects);
        BOOST_CHECK_LE(nfs.counter("connect_failures"), reconnects + 1);
        BOOST_CHECK_LT(nfs_access(nfs, "/", F_OK), 0);
    }
}

BOOST_AUTO_TEST_SUITE_END()
