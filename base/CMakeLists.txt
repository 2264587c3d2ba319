target_sources(xprtrdma_base PRIVATE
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
