xprtrdma_layer(base USES Boost::headers SOURCES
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
