# The tests use this too.
add_library(rpcbench_rpcbind STATIC nfs/rpcbind.cpp)
target_include_directories(rpcbench_rpcbind PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(rpcbench_rpcbind PUBLIC PkgConfig::tirpc)
xprtrdma_strict(rpcbench_rpcbind)

# The library's own reading of addresses and options, so that rpcbench agrees with the launcher.
set(options mount_options options table)
list(TRANSFORM options REPLACE .+ ${PROJECT_SOURCE_DIR}/rpc/options/\\0.cpp)
add_library(rpcbench_options STATIC ${options})
target_link_libraries(rpcbench_options PUBLIC xprtrdma_base)
xprtrdma_strict(rpcbench_options)

# What reaches a server and makes a scratch file there.
add_library(rpcbench_setup OBJECT
    load/pattern.cpp
    nfs/client.cpp nfs/mount.cpp nfs/nfs.cpp nfs/nfs4.cpp nfs/scratch.cpp nfs/security.cpp
    nfs/target.cpp
    support/child.cpp support/text.cpp)
target_include_directories(rpcbench_setup PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(rpcbench_setup PUBLIC xprtrdma rpcbench_options rpcbench_rpcbind nfs3_stubs
    fmt::fmt Threads::Threads)
xprtrdma_strict(rpcbench_setup)

add_executable(rpcbench
    commands/check.cpp commands/command_line.cpp commands/crossover.cpp commands/main.cpp
    commands/plan.cpp commands/sweep.cpp
    load/async_driver.cpp load/buffers.cpp load/lanes.cpp load/measure.cpp load/meter.cpp
    load/slot.cpp load/tirpc_driver.cpp
    report/devices.cpp report/json.cpp report/table.cpp
    server/server.cpp server/service.cpp)
target_link_libraries(rpcbench PRIVATE
    rpcbench_setup CLI11::CLI11 nlohmann_json::nlohmann_json)
xprtrdma_strict(rpcbench)

add_executable(bare_verbs bare/connection.cpp bare/main.cpp)
target_link_libraries(bare_verbs PRIVATE rpcbench_setup PkgConfig::rdma)
xprtrdma_strict(bare_verbs)
add_executable(kernel_getattr bare/kernel_getattr.cpp)
target_link_libraries(kernel_getattr PRIVATE rpcbench_setup)
xprtrdma_strict(kernel_getattr)

add_library(ideal_device MODULE
    bare/ideal/connections.cpp bare/ideal/device.cpp bare/ideal/queues.cpp bare/ideal/server.cpp)
target_include_directories(ideal_device PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(ideal_device PRIVATE PkgConfig::rdma)
xprtrdma_strict(ideal_device)
target_compile_options(ideal_device PRIVATE -Wno-missing-field-initializers
    -fno-semantic-interposition)
set_target_properties(ideal_device PROPERTIES CXX_VISIBILITY_PRESET default)
xprtrdma_release_only(bare_verbs ideal_device kernel_getattr)

add_executable(kernel_many small_files/kernel_many.cpp)
target_link_libraries(kernel_many PRIVATE Threads::Threads)
xprtrdma_strict(kernel_many)
xprtrdma_release_only(kernel_many)
if(TARGET PkgConfig::libnfs)
    add_executable(open_many small_files/open_many.cpp)
    target_link_libraries(open_many PRIVATE xprtrdma PkgConfig::libnfs)
    xprtrdma_strict(open_many)
    xprtrdma_release_only(open_many)
endif()

target_compile_definitions(rpcbench PRIVATE XPRTRDMA_VERSION="${PROJECT_VERSION}")
