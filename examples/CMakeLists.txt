xprtrdma_rpcgen(nfs3_stubs nfs3.x CLIENT)
xprtrdma_rpcgen(echo_client_stubs echo.x CLIENT)
xprtrdma_rpcgen(echo_server_stubs echo.x SERVER)

function(example name uses)
    add_executable(${name} ${name}.c)
    target_link_libraries(${name} PRIVATE ${uses} xprtrdma)
    xprtrdma_strict(${name})
    if(XPRTRDMA_SANITIZER)
        # The library needs the C++ half of the sanitizer's runtime, which only the program can bring.
        set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
    endif()
endfunction()

example(dmabuf_read nfs3_stubs)
example(echo_client echo_client_stubs)
example(echo_server echo_server_stubs)
example(epoll_read nfs3_stubs)
example(nfs_copy nfs3_stubs)
example(threads_read "nfs3_stubs;Threads::Threads")
xprtrdma_release_only(echo_client_stubs echo_server_stubs echo_client echo_server dmabuf_read epoll_read
    threads_read)

# Only these examples need libnfs to build.
if(libnfs_FOUND)
    example(libnfs_cat PkgConfig::libnfs)
    example(libnfs_many PkgConfig::libnfs)
    xprtrdma_release_only(libnfs_cat libnfs_many)
endif()
