xprtrdma_rpcgen(nfs3_stubs nfs3.x CLIENT)
xprtrdma_rpcgen(echo_client_stubs echo.x CLIENT)
xprtrdma_rpcgen(echo_server_stubs echo.x SERVER)

# example(NAME USES [SOURCE]); the source is NAME.c unless it is given.
function(example name uses)
    if(NOT ARGN)
        set(ARGN ${name}.c)
    endif()
    add_executable(${name} ${ARGN})
    target_link_libraries(${name} PRIVATE ${uses} xprtrdma)
    xprtrdma_strict(${name})
    if(XPRTRDMA_SANITIZER)
        # The library needs the C++ half of the sanitizer's runtime, which only the program can bring.
        set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
    endif()
endfunction()

example(asio_read "nfs3_stubs;xprtrdma_boost;Threads::Threads" asio_read.cpp)
example(dmabuf_read nfs3_stubs)
example(echo_client echo_client_stubs)
example(echo_server echo_server_stubs)
example(epoll_read nfs3_stubs)
example(nfs_copy nfs3_stubs)
example(threads_read "nfs3_stubs;Threads::Threads")
xprtrdma_release_only(echo_client_stubs echo_server_stubs echo_client echo_server dmabuf_read epoll_read
    threads_read asio_read)

# Only these examples need libnfs to build.
if(libnfs_FOUND)
    example(libnfs_cat PkgConfig::libnfs)
    example(libnfs_many PkgConfig::libnfs)
    xprtrdma_release_only(libnfs_cat libnfs_many)
endif()

# It has no kernel of its own, so it needs only the toolkit's header and its stub of the driver.
if(NOT CMAKE_CROSSCOMPILING)
    find_package(CUDAToolkit 11.7 QUIET)
endif()
if(CUDAToolkit_FOUND AND TARGET CUDA::cuda_driver)
    example(cuda_read "nfs3_stubs;CUDA::cuda_driver" cuda/cuda_read.c)
    target_include_directories(cuda_read PRIVATE .)
    xprtrdma_release_only(cuda_read)
endif()
