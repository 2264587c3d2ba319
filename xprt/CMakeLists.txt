xprtrdma_layer(xprt SMALL_FRAMES USES xprtrdma_base SOURCES
    header.cpp
    private_data.cpp
)
