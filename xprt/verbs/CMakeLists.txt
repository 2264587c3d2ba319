xprtrdma_layer(verbs AS_ONE SMALL_FRAMES USES xprtrdma_base PkgConfig::rdma SOURCES
    cm_id.cpp
    completion_queue.cpp
    connection.cpp
    devices.cpp
    domain.cpp
    faults.cpp
    listener.cpp
    queue_pair.cpp
    queues.cpp
    verbs.cpp
    work_requests.cpp
)
