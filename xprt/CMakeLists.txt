xprtrdma_layer(xprt SMALL_FRAMES USES xprtrdma_mr SOURCES
    header.cpp
    private_data.cpp
    receive_ring.cpp
    send_ring.cpp
)
