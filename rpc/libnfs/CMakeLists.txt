xprtrdma_layer(libnfs USES xprtrdma_rpc SOURCES
    abi.cpp
    api.cpp
    attachment.cpp
    call_header.cpp
    channel.cpp
    channel_calls.cpp
    channel_hints.cpp
    exchange.cpp
    gss_hooks.cpp
    gss_session.cpp
    hint_hooks.cpp
    import_table.cpp
    loaded.cpp
    socket_hooks.cpp
    waker.cpp
)
