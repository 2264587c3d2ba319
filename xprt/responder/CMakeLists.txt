xprtrdma_layer(responder SMALL_FRAMES USES xprtrdma_xprt SOURCES
    buffer_share.cpp
    connection.cpp
    pipeline.cpp
    planner.cpp
    responder.cpp
)
