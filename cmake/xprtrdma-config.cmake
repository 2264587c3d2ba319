# find_package(xprtrdma) gives xprtrdma::xprtrdma and xprtrdma::static, with libtirpc's flags.

include(CMakeFindDependencyMacro)
find_dependency(PkgConfig)
find_dependency(Threads)
pkg_check_modules(tirpc QUIET IMPORTED_TARGET libtirpc)
pkg_check_modules(rdma QUIET IMPORTED_TARGET librdmacm libibverbs)
pkg_check_modules(isal QUIET IMPORTED_TARGET libisal)

if(tirpc_FOUND AND rdma_FOUND AND isal_FOUND)
    # Found through Debian's link from /lib to /usr/lib, the targets would take / for their prefix.
    get_filename_component(xprtrdma_REAL_DIR "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
    include("${xprtrdma_REAL_DIR}/xprtrdma-targets.cmake")
else()
    set(xprtrdma_FOUND FALSE)
    set(xprtrdma_NOT_FOUND_MESSAGE
        "pkg-config must find libtirpc, librdmacm, libibverbs and libisal; install their -dev packages")
endif()
