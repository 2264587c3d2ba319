target_sources(xprtrdma_layers PRIVATE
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
