cmake_minimum_required(VERSION 3.22)
project(xprtrdma VERSION 0.2.0 DESCRIPTION "NFS and ONC RPC over RDMA for user space" LANGUAGES C CXX)

# These two belong to the enclosing project, if there is one.
if(PROJECT_IS_TOP_LEVEL)
    option(BUILD_TESTING "Build the tests, which need Boost.Test and QEMU" ON)
    if(NOT CMAKE_BUILD_TYPE)
        set(CMAKE_BUILD_TYPE Release CACHE STRING "The type of build" FORCE)
    endif()
endif()
option(XPRTRDMA_BUILD_TOOLS "Build rpcbench, xprtrdma-run, xprtrdma-stat and the examples" ${PROJECT_IS_TOP_LEVEL})
option(XPRTRDMA_INSTALL "Install the library, its headers and its manual" ${PROJECT_IS_TOP_LEVEL})
option(XPRTRDMA_WERROR "Treat warnings as errors" OFF)

include(GNUInstallDirs)
include(cmake/Compiling.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Rpcgen.cmake)

include(cmake/Library.cmake)

if(XPRTRDMA_BUILD_TOOLS)
    add_subdirectory(tools)
    add_subdirectory(examples)
    add_subdirectory(bench)
endif()

if(XPRTRDMA_INSTALL)
    include(cmake/Install.cmake)
    add_subdirectory(man)
endif()

if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
    enable_testing()
    add_subdirectory(tests)
endif()

if(XPRTRDMA_LINT)
    include(cmake/Lint.cmake)
endif()
