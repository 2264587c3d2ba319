xprtrdma_layer(libnfs AS_ONE USES xprtrdma_rpc SOURCES
    abi.cpp
    aio_poll.cpp
    api.cpp
    attachment.cpp
    call_header.cpp
    channel.cpp
    channel_calls.cpp
    channel_fork.cpp channel_hints.cpp
    channel_states.cpp
    gss_hooks.cpp
    gss_session.cpp
    hint_hooks.cpp
    import_table.cpp
    loaded.cpp
    pdu.cpp
    read_buffers.cpp
    reply_record.cpp
    socket_hooks.cpp
    waker.cpp
)
