xprtrdma_layer(verbs AS_ONE SMALL_FRAMES USES xprtrdma_base PkgConfig::rdma SOURCES
    abandoned_attempts.cpp
    cm_id.cpp
    completion_queue.cpp
    device.cpp
    device_events.cpp
    devices.cpp
    faults.cpp
    listener.cpp
    protection_domain.cpp
    queue_pair.cpp
    queue_pair_events.cpp
    queue_pair_setup.cpp
    queues.cpp
    survey.cpp
    verbs.cpp
    work_requests.cpp
)
