# Everything here runs in the lab, which the sanitizer presets leave out.
if(XPRTRDMA_SANITIZER)
    return()
endif()

# A library that is preloaded over rxe or siw, and makes it behave as a real adapter does.
set(model access completions connections device events posting profiles queue_sizes queues regions
    state windows)
list(TRANSFORM model REPLACE .+ model/\\0.cpp)
add_library(adapter_model SHARED ${model})
target_include_directories(adapter_model PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(adapter_model PUBLIC PkgConfig::rdma PRIVATE ${CMAKE_DL_LIBS})
xprtrdma_strict(adapter_model)
target_compile_options(adapter_model PRIVATE -Wno-missing-field-initializers)
set_target_properties(adapter_model PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# adapter_test(NAME ADAPTER COMMAND...) runs a command in the guest, under that adapter's profile.
function(adapter_test name adapter)
    xprtrdma_test(adapters.${name} guest TIMEOUT 300
        COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run $<TARGET_FILE:adapter_model> ${adapter} ${ARGN})
endfunction()

xprtrdma_suite(adapter_rules USES adapter_model
    SOURCES event_rules_test.cpp memory_rules_test.cpp queue_rules_test.cpp)
target_compile_options(test_adapter_rules PRIVATE -Wno-missing-field-initializers)
set_target_properties(test_adapter_rules PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
adapter_test(rules mlx5 $<TARGET_FILE:test_adapter_rules>)
