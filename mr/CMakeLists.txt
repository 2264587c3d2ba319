xprtrdma_layer(mr AS_ONE SMALL_FRAMES USES xprtrdma_base SOURCES
    buffer_pool.cpp
    domain.cpp
    domains.cpp
    fmr.cpp
    frwr.cpp
    header_pool.cpp
    lender.cpp
    mw.cpp
    mw_pool.cpp
    region_table.cpp
    strategy_choice.cpp
)
