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

# adapter_test(NAME ADAPTER COMMAND...) runs a command in the guest, under that adapter's profile.
function(adapter_test name adapter)
    xprtrdma_test(adapters.${name} guest TIMEOUT 300
        COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run $<TARGET_FILE:adapter_model> ${adapter} ${ARGN})
endfunction()

xprtrdma_suite(adapter_rules USES adapter_model
    SOURCES event_rules_test.cpp memory_rules_test.cpp queue_rules_test.cpp)
target_compile_options(test_adapter_rules PRIVATE -Wno-missing-field-initializers)
adapter_test(rules mlx5 $<TARGET_FILE:test_adapter_rules>)

# The CUDA example with a stand-in for the driver, which needs neither the toolkit nor a GPU.
add_executable(cuda_read_stand_in ../../examples/cuda/cuda_read.c cuda/driver.c)
target_include_directories(cuda_read_stand_in PRIVATE cuda ${PROJECT_SOURCE_DIR}/examples)
target_compile_definitions(cuda_read_stand_in PRIVATE _GNU_SOURCE)
target_link_libraries(cuda_read_stand_in PRIVATE nfs3_stubs xprtrdma)
xprtrdma_strict(cuda_read_stand_in)

xprtrdma_suite(adapter_client SHARED USES adapter_model nfs3_stubs rpcbench_rpcbind
    SOURCES client_test.cpp dmabuf_test.cpp ../nfsd/server.cpp)
set(with_nfsd ${PROJECT_SOURCE_DIR}/tests/nfsd/run)
add_dependencies(test_adapter_client dmabuf_read cuda_read_stand_in)
foreach(suite differences dmabuf unprivileged)
    adapter_test(client.${suite} mlx5 ${with_nfsd} rxe frwr strategy=auto
        $<TARGET_FILE:test_adapter_client> --run_test=${suite})
endforeach()

xprtrdma_suite(adapter_server SHARED SOURCES server_test.cpp USES adapter_model)
target_compile_options(test_adapter_server PRIVATE -Wno-missing-field-initializers)
adapter_test(server mlx5 $<TARGET_FILE:test_adapter_server>)

set(rxe_addresses 192.0.2.1 2001:db8::1)
set(siw_addresses 10.0.2.15 2001:db8:1::15)

# suites_on(ADAPTER DEVICE STRATEGY [K=V...]) runs the other folders' suites under a profile, over
# that device of the lab. STRATEGY is what strategy=auto must come to.
function(suites_on adapter device strategy)
    list(GET ${device}_addresses 0 address)
    list(GET ${device}_addresses 1 address6)
    set(windows no)
    if(strategy STREQUAL frwr)
        set(windows yes)
    endif()
    adapter_test(${adapter}.provider ${adapter} env XPRTRDMA_TEST_PROVIDER=verbs ${ARGN}
        XPRTRDMA_TEST_ADDRESS=${address} XPRTRDMA_TEST_ADDRESS6=${address6}
        XPRTRDMA_TEST_WINDOWS=${windows} $<TARGET_FILE:test_provider> --run_test=conformance)

    set(nfsd ${with_nfsd} ${device} ${strategy} strategy=auto)
    adapter_test(${adapter}.nfsd ${adapter} ${nfsd} $<TARGET_FILE:test_nfsd>
        --run_test=interop/padded_*,short_reads_*:counts/only_frwr_*,a_mebibyte_*)
    adapter_test(${adapter}.reconnect ${adapter} ${nfsd} $<TARGET_FILE:test_adapter_client>
        --run_test=any_adapter)
    adapter_test(${adapter}.responder ${adapter} $<TARGET_FILE:test_svc>
        --run_test=svc/echoes_*,stalled_* -- ${address} provider=verbs strategy=auto)
endfunction()

suites_on(mlx5 rxe frwr)
suites_on(irdma rxe bounce)
suites_on(bnxt_re rxe bounce)
suites_on(cxgb4 siw bounce)
suites_on(mana rxe bounce XPRTRDMA_TEST_READS=128)
