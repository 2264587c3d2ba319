xprtrdma_layer(rpc AS_ONE USES xprtrdma_xprt SOURCES
    api_calls.cpp
    api_status.cpp
    binding.cpp
    birthplace.cpp
    boundary.cpp
    callback_programs.cpp
    client.cpp
    cursor.cpp
    declared.cpp
    nfs/fields.cpp
    nfs/operations.cpp
    nfs/version3.cpp
    nfs/version4.cpp
    option_table.cpp
    options.cpp
    record.cpp
    routes.cpp
    sharing.cpp
)

# These gain nothing from being compiled with the others.
set_source_files_properties(callback_programs.cpp option_table.cpp nfs/version4.cpp
    PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
