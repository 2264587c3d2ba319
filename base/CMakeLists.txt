xprtrdma_layer(base SOURCES address.cpp alarm.cpp counters.cpp fault.cpp log.cpp poller.cpp)
