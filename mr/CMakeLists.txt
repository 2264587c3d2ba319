# xprtrdma_layer(mr)
