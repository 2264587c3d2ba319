xprtrdma_rpcgen(nfs3_stubs nfs3.x CLIENT)

add_executable(nfs_copy nfs_copy.c)
target_link_libraries(nfs_copy PRIVATE xprtrdma nfs3_stubs)
xprtrdma_strict(nfs_copy)
