xprtrdma_layer(xprt AS_ONE SMALL_FRAMES USES xprtrdma_mr SOURCES
    receive_ring.cpp
    requester/connection.cpp
    requester/connection_callback.cpp
    requester/connection_receive.cpp
    requester/connection_send.cpp
    requester/memory_wait.cpp
    requester/path.cpp
    requester/paths.cpp
    requester/retry_policy.cpp
    requester/transport.cpp
    requester/transport_recovery.cpp
    requester/transport_register.cpp
    requester/transport_shortage.cpp
    send_ring.cpp
    wire/header.cpp
    wire/private_data.cpp
)
