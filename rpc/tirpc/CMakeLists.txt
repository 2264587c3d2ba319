target_sources(xprtrdma_layers PRIVATE
    blocking_call.cpp
    call_encoder.cpp
    caller.cpp
    caller_control.cpp
    clnt.cpp
    reply_decoder.cpp
    reply_encoder.cpp
    result_tap.cpp
    svc.cpp
    tcp_client.cpp
)
