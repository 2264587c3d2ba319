# The lab's tests run in the release build.
if(XPRTRDMA_SANITIZER)
    return()
endif()

add_test(NAME ganesha.build COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/build)
set_tests_properties(ganesha.build PROPERTIES FIXTURES_SETUP ganesha TIMEOUT 1200)

set(on_ganesha ${CMAKE_CURRENT_SOURCE_DIR}/run)

function(ganesha_test name)
    xprtrdma_test(ganesha.${name} host COMMAND ${ARGN})
    set_property(TEST ganesha.${name} APPEND PROPERTY FIXTURES_REQUIRED ganesha)
endfunction()

foreach(version 4 6)
    target_sources(test_libnfs${version} PRIVATE libnfs_test.cpp)
endforeach()

# Without micromamba there is no libnfs 6, and its tests are skipped, as in tests/libnfs.
get_directory_property(with_6 DIRECTORY ../libnfs DEFINITION with_6)

ganesha_test(dmabuf ${on_ganesha} ${PROJECT_SOURCE_DIR}/tests/adapters/run $<TARGET_FILE:adapter_model> mlx5
    ${PROJECT_SOURCE_DIR}/tests/nfsd/run rxe frwr strategy=auto
    env XPRTRDMA_TEST_EXPORT=/export/disk XPRTRDMA_TEST_V4_PATH=/disk
    $<TARGET_FILE:test_adapter_client> --run_test=data_inside_ganeshas_*)

foreach(strategy frwr fmr bounce)
    ganesha_test(interop.${strategy} ${on_ganesha} ${PROJECT_SOURCE_DIR}/scripts/interop
        --bin $<TARGET_FILE_DIR:test_nfsd> --v4-path /disk --seconds 0.01 nfs://192.0.2.1/export/disk
        strategy=${strategy})
    foreach(version 4 6)
        ganesha_test(libnfs${version}.${strategy} ${with_${version}} ${on_ganesha}
            ${PROJECT_SOURCE_DIR}/tests/nfsd/run rxe ${strategy} strategy=${strategy}
            env XPRTRDMA_TEST_EXPORT=/export/disk XPRTRDMA_TEST_V4_PATH=/disk
            $<TARGET_FILE:test_libnfs${version}> --run_test=ganesha)
    endforeach()
    set_property(TEST ganesha.libnfs6.${strategy} APPEND PROPERTY FIXTURES_REQUIRED libnfs6)
endforeach()

ganesha_test(payloads ${on_ganesha} ${PROJECT_SOURCE_DIR}/tests/nfsd/run rxe frwr strategy=auto
    env XPRTRDMA_TEST_EXPORT=/export/disk $<TARGET_FILE:test_nfsd> --run_test=one_mib:no_private_data)
