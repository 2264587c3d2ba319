xprtrdma_layer(mr AS_ONE SMALL_FRAMES USES xprtrdma_base SOURCES
    buffer_pool.cpp
    domain.cpp
    fmr.cpp
    frwr.cpp
    header_pool.cpp
    holder.cpp
    lender.cpp
    locked_memory.cpp
    mw.cpp
    mw_pool.cpp
    prereg.cpp
    quota.cpp
    region_cache.cpp
    server_memory.cpp
    strategy_choice.cpp
    transport_memory.cpp
)
