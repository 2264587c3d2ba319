xprtrdma_layer(xprt AS_ONE SMALL_FRAMES USES xprtrdma_mr SOURCES
    connection.cpp
    connection_callback.cpp
    connection_receive.cpp
    connection_send.cpp
    header.cpp
    path.cpp
    private_data.cpp
    receive_ring.cpp
    send_ring.cpp
    transport.cpp
    transport_recovery.cpp
)
