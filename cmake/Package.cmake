# cpack makes one Debian package of all that is installed.

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The xprtrdma authors" CACHE STRING "The package's Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION
    "RPC-over-RDMA (RFC 8166) for programs that use libtirpc or libnfs: the\nlibrary, its headers and its tools.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
# cpack can write this itself, but then warns that the launcher's preloaded module has no version.
file(WRITE ${PROJECT_BINARY_DIR}/shlibs "libxprtrdma ${PROJECT_VERSION_MAJOR} xprtrdma (>= ${PROJECT_VERSION})\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_BINARY_DIR}/shlibs)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# What dpkg-shlibdeps cannot see: the drivers that libibverbs loads, and what xprtrdma.pc requires.
set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "ibverbs-providers, libibverbs-dev, libisal-dev, librdmacm-dev, libtirpc-dev")
include(CPack)
