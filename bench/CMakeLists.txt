find_package(CLI11 2.1 REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)

# The tests use this too.
add_library(rpcbench_rpcbind STATIC rpcbind.cpp)
target_include_directories(rpcbench_rpcbind PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(rpcbench_rpcbind PUBLIC PkgConfig::tirpc)
xprtrdma_strict(rpcbench_rpcbind)

# What reaches a server and makes a scratch file there.
add_library(rpcbench_setup OBJECT
    child.cpp client.cpp mount.cpp nfs.cpp nfs4.cpp pattern.cpp scratch.cpp security.cpp
    target.cpp text.cpp)
target_include_directories(rpcbench_setup PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(rpcbench_setup PUBLIC xprtrdma rpcbench_rpcbind nfs3_stubs fmt::fmt)
xprtrdma_strict(rpcbench_setup)

add_executable(rpcbench
    async_driver.cpp buffers.cpp check.cpp command_line.cpp crossover.cpp devices.cpp json.cpp
    main.cpp measure.cpp meter.cpp plan.cpp server.cpp service.cpp slot.cpp sweep.cpp table.cpp
    tirpc_driver.cpp)
target_link_libraries(rpcbench PRIVATE
    rpcbench_setup CLI11::CLI11 nlohmann_json::nlohmann_json Threads::Threads)
xprtrdma_strict(rpcbench)

add_executable(bare_verbs bare/link.cpp bare/main.cpp)
target_link_libraries(bare_verbs PRIVATE rpcbench_setup PkgConfig::rdma)
xprtrdma_strict(bare_verbs)
xprtrdma_release_only(bare_verbs)

target_compile_definitions(rpcbench PRIVATE XPRTRDMA_VERSION="${PROJECT_VERSION}")

# Optimising these two takes far longer than they ever run. Lint wants them in the one unit.
if(NOT XPRTRDMA_LINT)
    set_source_files_properties(command_line.cpp json.cpp PROPERTIES COMPILE_OPTIONS -O0)
endif()
