xprtrdma_rpcgen(nfs3_stubs nfs3.x CLIENT)
