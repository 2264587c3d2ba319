xprtrdma_layer(base USES xprtrdma_boost SOURCES
    address.cpp
    counters.cpp
    fault.cpp
    fork.cpp
    log.cpp
    pages.cpp
    poller.cpp
    timer.cpp
    wakeup.cpp
)
