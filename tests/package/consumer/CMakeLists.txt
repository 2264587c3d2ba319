# Builds the examples as a user of CMake would, with each library. `make stubs` comes first.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C)

if(URL)
    enable_language(CXX)
    include(FetchContent)
    FetchContent_Declare(xprtrdma GIT_REPOSITORY ${URL} GIT_TAG ${TAG})
    FetchContent_MakeAvailable(xprtrdma)
else()
    find_package(xprtrdma 0.1 REQUIRED)
endif()
find_package(PkgConfig REQUIRED)
pkg_check_modules(nfs REQUIRED IMPORTED_TARGET libnfs)

add_library(stubs STATIC echo_clnt.c echo_svc.c echo_xdr.c nfs3_clnt.c nfs3_xdr.c)
target_include_directories(stubs PRIVATE $<TARGET_PROPERTY:xprtrdma::xprtrdma,INTERFACE_INCLUDE_DIRECTORIES>)

foreach(library xprtrdma static)
    foreach(example dmabuf_read echo_client echo_server epoll_read nfs_copy threads_read
            libnfs_cat libnfs_many)
        add_executable(${library}_${example} ${example}.c)
        target_link_libraries(${library}_${example} PRIVATE stubs xprtrdma::${library})
        set_target_properties(${library}_${example} PROPERTIES
            OUTPUT_NAME ${example} RUNTIME_OUTPUT_DIRECTORY ${library})
    endforeach()
    target_link_libraries(${library}_libnfs_cat PRIVATE PkgConfig::nfs)
    target_link_libraries(${library}_libnfs_many PRIVATE PkgConfig::nfs)
endforeach()
