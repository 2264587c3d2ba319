# Unlike other test code the model is optimised, since the simulation spends its time there.
add_library(test_model STATIC
    link.cpp message.cpp nic.cpp rig.cpp rig_checks.cpp server.cpp simulation.cpp)
target_include_directories(test_model PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(test_model PRIVATE $<$<CONFIG:Release>:-O1>
    -Wall -Wextra $<$<BOOL:${XPRTRDMA_WERROR}>:-Werror>)
target_link_libraries(test_model PUBLIC xprtrdma_static)

# tests/perf counts its instructions.
add_executable(queue_cost queue_cost.cpp)
target_link_libraries(queue_cost PRIVATE test_model)

xprtrdma_suite(xprt USES test_model SOURCES
    adapters_test.cpp call_queue_test.cpp calls_test.cpp cancel_test.cpp codec_test.cpp handed_back_test.cpp
    dmabuf_results_test.cpp other_servers_test.cpp rejections_test.cpp
    pressure_test.cpp recovery_test.cpp retry_policy_test.cpp simulation_test.cpp suspects_test.cpp
    timeout_test.cpp)
xprtrdma_test(xprt.requester native COMMAND test_xprt --run_test=!simulation)

set(seeds 10000)
if(XPRTRDMA_SANITIZER STREQUAL address)
    set(seeds 200)
elseif(XPRTRDMA_SANITIZER)
    set(seeds 50)
endif()
# An abort is what makes Boost.Test print the seed.
xprtrdma_test(xprt.simulation native COMMAND test_xprt --run_test=simulation ENVIRONMENT
    XPRTRDMA_SEEDS=${seeds} ASAN_OPTIONS=abort_on_error=1 UBSAN_OPTIONS=abort_on_error=1)
