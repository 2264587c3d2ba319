xprtrdma_layer(responder AS_ONE SMALL_FRAMES USES xprtrdma_xprt SOURCES
    buffer_share.cpp
    connection.cpp
    pipeline.cpp
    planner.cpp
    responder.cpp
)
