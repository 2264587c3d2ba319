xprtrdma_layer(base SOURCES
    address.cpp
    counters.cpp
    fault.cpp
    fork.cpp
    log.cpp
    pages.cpp
    poller.cpp
    timer.cpp
)
