# Finds everything that the build needs. One error names all that is missing.

include(CheckCXXSourceCompiles)

set(missing "")

# need(FOUND WHAT)
function(need found what)
    if(NOT ${found})
        set(missing "${missing}  ${what}\n" PARENT_SCOPE)
    endif()
endfunction()

# need_that(VARIABLE WHAT HEADER CONDITION [LINK_OPTION...]) links a program that asserts CONDITION.
function(need_that variable what header condition)
    set(CMAKE_REQUIRED_LINK_OPTIONS ${ARGN})
    check_cxx_source_compiles("#include <${header}>
        static_assert(${condition}, \"\");
        int main() { delete new int; }" ${variable})
    if(NOT ${variable})
        # The next run must try again, since the user may have installed it by then.
        unset(${variable} CACHE)
        set(missing "${missing}  ${what}\n" PARENT_SCOPE)
    endif()
endfunction()

need_that(XPRTRDMA_HAVE_GLIBC "Linux with glibc 2.28 or later" features.h "__GLIBC_PREREQ(2, 28)")
need_that(XPRTRDMA_HAVE_CXX20
    "GCC 11 or later, or Clang with its libstdc++ (on RHEL 8, a gcc-toolset or conda's)"
    cstddef "_GLIBCXX_RELEASE >= 11")
need_that(XPRTRDMA_HAVE_STATIC_CXX "libstdc++.a (on RHEL, libstdc++-static)" cstddef true
    -static-libstdc++)
find_package(Threads REQUIRED)

find_package(PkgConfig)
need(PKG_CONFIG_FOUND "pkg-config")
if(PKG_CONFIG_FOUND)
    # The last part of libibverbs's version is rdma-core's release.
    pkg_check_modules(rdma QUIET IMPORTED_TARGET GLOBAL librdmacm libibverbs>=1.13.35)
    pkg_check_modules(tirpc QUIET IMPORTED_TARGET GLOBAL libtirpc)
    pkg_check_modules(isal QUIET IMPORTED_TARGET GLOBAL libisal)
endif()
need(rdma_FOUND "rdma-core 35 or later: libibverbs and librdmacm")
need(tirpc_FOUND "libtirpc")
need(isal_FOUND "ISA-L: libisal")

# Only the headers are needed. RHEL's and conda's come with no CMake package, and CMake is dropping
# its own module for Boost.
find_path(Boost_INCLUDE_DIR boost/intrusive/list.hpp
    HINTS ${Boost_ROOT} ${BOOST_ROOT} ENV Boost_ROOT ENV BOOST_ROOT PATH_SUFFIXES include)
set(boost_version 0)
if(Boost_INCLUDE_DIR)
    file(STRINGS ${Boost_INCLUDE_DIR}/boost/version.hpp line REGEX "^#define BOOST_VERSION ")
    string(REGEX MATCH [0-9]+ boost_version "${line}")
endif()
if(boost_version LESS 107400)
    string(APPEND missing "  the headers of Boost 1.74 or later\n")
    unset(Boost_INCLUDE_DIR CACHE)
endif()
add_library(xprtrdma_boost INTERFACE)
target_include_directories(xprtrdma_boost SYSTEM INTERFACE ${Boost_INCLUDE_DIR})

if(XPRTRDMA_BUILD_TOOLS)
    find_package(CLI11 2.1 QUIET)
    find_package(fmt 8.1 QUIET)
    find_package(nlohmann_json 3.9 QUIET)
    find_program(RPCGEN rpcgen)
    set(for_tools "for the tools, which -DXPRTRDMA_BUILD_TOOLS=OFF leaves out")
    need(CLI11_FOUND "CLI11 2.1 or later, ${for_tools}")
    need(fmt_FOUND "{fmt} 8.1 or later, ${for_tools}")
    need(nlohmann_json_FOUND "nlohmann-json 3.9 or later, ${for_tools}")
    need(RPCGEN "rpcgen, ${for_tools}")
    if(PKG_CONFIG_FOUND)
        pkg_check_modules(libnfs QUIET IMPORTED_TARGET GLOBAL libnfs)
    endif()
endif()

if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
    if(POLICY CMP0167)
        cmake_policy(SET CMP0167 NEW)
    endif()
    find_package(Boost 1.74 QUIET COMPONENTS unit_test_framework)
    if(PKG_CONFIG_FOUND)
        pkg_check_modules(gssapi QUIET IMPORTED_TARGET krb5-gssapi)
    endif()
    set(for_tests "for the tests, which -DBUILD_TESTING=OFF leaves out")
    need(XPRTRDMA_BUILD_TOOLS "-DXPRTRDMA_BUILD_TOOLS=ON, ${for_tests}")
    # Boost's own CMake package counts as found even if the component is missing.
    if(NOT TARGET Boost::unit_test_framework)
        string(APPEND missing "  Boost.Test 1.74 or later, ${for_tests}\n")
    endif()
    need(gssapi_FOUND "Kerberos's GSS-API: krb5-gssapi, ${for_tests}")
    if(XPRTRDMA_BUILD_TOOLS)
        need(libnfs_FOUND "libnfs, ${for_tests}")
    endif()
endif()

if(missing)
    message(FATAL_ERROR "xprtrdma needs these, with their development files:\n${missing}"
        "scripts/setup installs them, or says which packages they are.")
endif()

include(CheckIncludeFileCXX)
check_include_file_cxx(sys/sdt.h XPRTRDMA_HAVE_SDT)
if(NOT XPRTRDMA_HAVE_SDT)
    unset(XPRTRDMA_HAVE_SDT CACHE)
    message(STATUS "xprtrdma will have no USDT probes: SystemTap's sys/sdt.h is not installed")
endif()
