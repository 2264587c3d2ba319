xprtrdma_layer(rpc USES xprtrdma_xprt SOURCES
    binding.cpp
    cursor.cpp
    declared.cpp
    nfs/fields.cpp
    nfs/operations.cpp
    nfs/version3.cpp
    nfs/version4.cpp
    option_table.cpp
    options.cpp
)
