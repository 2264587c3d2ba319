find_package(CLI11 2.1 REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)

add_executable(rpcbench
    async_driver.cpp check.cpp child.cpp client.cpp command_line.cpp devices.cpp json.cpp main.cpp
    measure.cpp meter.cpp nfs.cpp pattern.cpp plan.cpp scratch.cpp server.cpp service.cpp slot.cpp
    sweep.cpp table.cpp target.cpp text.cpp tirpc_driver.cpp)
target_include_directories(rpcbench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(rpcbench PRIVATE
    xprtrdma nfs3_stubs CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
xprtrdma_strict(rpcbench)

# Optimising these two takes far longer than they ever run.
set_source_files_properties(command_line.cpp json.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(command_line.cpp PROPERTIES
    COMPILE_DEFINITIONS XPRTRDMA_VERSION="${PROJECT_VERSION}")
