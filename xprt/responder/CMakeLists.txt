xprtrdma_layer(responder SMALL_FRAMES USES xprtrdma_xprt SOURCES
    connection.cpp
    pipeline.cpp
    planner.cpp
    responder.cpp
    stock.cpp
)
