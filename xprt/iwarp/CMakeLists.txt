xprtrdma_layer(iwarp SMALL_FRAMES USES xprtrdma_base PkgConfig::isal SOURCES
    handshake.cpp
    iwarp.cpp
    listener.cpp
    mpa.cpp
    protection_domain.cpp
    receiver.cpp
    shared_regions.cpp
    socket.cpp
    stream.cpp
    stream_setup.cpp
    terminate.cpp
    transmitter.cpp
)
