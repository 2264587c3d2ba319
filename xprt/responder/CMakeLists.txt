target_sources(xprtrdma_layers PRIVATE
    buffer_share.cpp
    connection.cpp
    pipeline.cpp
    planner.cpp
    responder.cpp
)
