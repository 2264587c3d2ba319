// Releases of libnfs that the library does not know.

#include <cstring>

#include "rpc/libnfs/abi.hpp"
#include "tests/libnfs/dead_port.hpp"
#include "tests/libnfs/load_stand_in.hpp"
#include "xprtrdma/libnfs.h"

BOOST_AUTO_TEST_SUITE(future)

BOOST_AUTO_TEST_CASE(only_released_sonames_are_known) {
    using xprtrdma::libnfs::Abi;
    using xprtrdma::libnfs::abi_of;
    for (const char* name :
         {"libnfs.so.11.2.0", "libnfs.so.13", "libnfs.so.14", "libnfs-0a1b2c3d.so.14.0.0"}) {
        BOOST_CHECK_MESSAGE(abi_of(name) == Abi::async, name);
    }
    for (const char* name :
         {"libnfs.so.16", "libnfs.so.16.2.0", "libnfs.so.17.0.0", "libnfs.so.18"}) {
        BOOST_CHECK_MESSAGE(abi_of(name) == Abi::task, name);
    }
    for (const char* name :
         {"", "libnfs.so", "libnfs.so.", "libnfs.so.15", "libnfs.so.19", "libnfs.so.170"}) {
        BOOST_CHECK_MESSAGE(abi_of(name) == Abi::unknown, name);
    }
}

BOOST_AUTO_TEST_CASE(functions_with_familiar_names_are_left_alone) {
    const StandIn& libnfs = test::load_stand_in("changed");
    nfs_context* const nfs = libnfs.create();
    BOOST_CHECK_EQUAL(xprtrdma_nfs_attach(nfs, "provider=iwarp"), 0);
    BOOST_CHECK_EQUAL(libnfs.call_changed_functions(), 5);
    libnfs.destroy(nfs);
}

BOOST_AUTO_TEST_CASE(the_port_in_the_url_is_dialled) {
    const StandIn& libnfs = test::load_stand_in("changed");
    const test::DeadPort dead;
    nfs_context* const nfs = libnfs.create();
    libnfs.parse_url(nfs, ("nfs://server/path?nfsport=" + dead.port).c_str());
    BOOST_REQUIRE_EQUAL(xprtrdma_nfs_attach(nfs, "provider=iwarp"), 0);
    BOOST_CHECK_EQUAL(libnfs.connect(nfs), -1);
    BOOST_CHECK_MESSAGE(std::strstr(xprtrdma_last_error(), (':' + dead.port).c_str()) != nullptr,
                        xprtrdma_last_error());
    libnfs.destroy(nfs);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_CASE(a_port_that_cannot_be_read_has_to_be_given) {
    const StandIn& libnfs = test::load_stand_in("hidden");
    nfs_context* const nfs = libnfs.create();
    BOOST_CHECK_EQUAL(xprtrdma_nfs_attach(nfs, "provider=iwarp"), -ENOTSUP);
    BOOST_CHECK_MESSAGE(std::strstr(xprtrdma_last_error(), "as port=") != nullptr,
                        xprtrdma_last_error());
    BOOST_CHECK_EQUAL(xprtrdma_nfs_attach(nfs, "provider=iwarp,port=20049"), 0);
    libnfs.destroy(nfs);
}

BOOST_AUTO_TEST_CASE(another_way_to_use_the_socket_is_refused) {
    const StandIn& libnfs = test::load_stand_in("sendmsg");
    nfs_context* const nfs = libnfs.create();
    BOOST_CHECK_EQUAL(xprtrdma_nfs_attach(nfs, "provider=iwarp"), -ENOTSUP);
    BOOST_CHECK_MESSAGE(std::strstr(xprtrdma_last_error(), "sendmsg") != nullptr &&
                            std::strstr(xprtrdma_last_error(), "use libnfs 4 to 8") != nullptr,
                        xprtrdma_last_error());
    libnfs.destroy(nfs);
}
