xprtrdma_layer(tirpc AS_ONE USES xprtrdma_rpc PkgConfig::tirpc SOURCES
    call_encoder.cpp
    caller.cpp
    caller_control.cpp
    clnt.cpp
    exchange.cpp
    reply_decoder.cpp
    reply_encoder.cpp
    svc.cpp
)
