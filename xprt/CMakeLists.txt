xprtrdma_layer(xprt AS_ONE SMALL_FRAMES USES xprtrdma_mr SOURCES
    receive_ring.cpp
    requester/connection.cpp
    requester/connection_callback.cpp
    requester/connection_receive.cpp
    requester/connection_send.cpp
    requester/path.cpp
    requester/transport.cpp
    requester/transport_recovery.cpp
    send_ring.cpp
    wire/header.cpp
    wire/private_data.cpp
)
