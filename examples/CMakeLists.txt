xprtrdma_rpcgen(nfs3_stubs nfs3.x CLIENT)

add_executable(nfs_copy nfs_copy.c)
target_link_libraries(nfs_copy PRIVATE xprtrdma nfs3_stubs)
xprtrdma_strict(nfs_copy)
if(XPRTRDMA_SANITIZER)
    # The library needs the C++ half of the sanitizer's runtime, which only the program can bring.
    set_target_properties(nfs_copy PROPERTIES LINKER_LANGUAGE CXX)
endif()

# Only this example needs libnfs to build.
pkg_check_modules(libnfs IMPORTED_TARGET GLOBAL libnfs)
if(libnfs_FOUND)
    add_executable(libnfs_cat libnfs_cat.c)
    target_link_libraries(libnfs_cat PRIVATE xprtrdma PkgConfig::libnfs)
    xprtrdma_strict(libnfs_cat)
    if(XPRTRDMA_SANITIZER)
        set_target_properties(libnfs_cat PROPERTIES LINKER_LANGUAGE CXX)
    endif()
endif()
