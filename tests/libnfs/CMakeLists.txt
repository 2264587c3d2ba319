set(on_lab ${PROJECT_SOURCE_DIR}/tests/nfsd/run)
set(python python3 -BS -m unittest -v)
set(python_settings TOOLS_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} LAB=${XPRTRDMA_LAB}
    PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}:${PROJECT_SOURCE_DIR}/tests/bench)

xprtrdma_test(libnfs.launcher native COMMAND ${python} test_launcher ENVIRONMENT ${python_settings})

# The rest needs the lab, whose tests run in the release build.
set(sources interop_test.cpp faults_test.cpp)
xprtrdma_suite(libnfs4 SOURCES ${sources} USES PkgConfig::libnfs)
xprtrdma_suite(libnfs6 SOURCES ${sources})
foreach(version 4 6)
    add_executable(libnfs${version}_rate rate.cpp)
    target_include_directories(libnfs${version}_rate PRIVATE ${PROJECT_SOURCE_DIR})
    target_link_libraries(libnfs${version}_rate PRIVATE xprtrdma)
    xprtrdma_strict(libnfs${version}_rate)
endforeach()
target_link_libraries(libnfs4_rate PRIVATE PkgConfig::libnfs)
xprtrdma_release_only(test_libnfs4 libnfs4_rate)
set_target_properties(test_libnfs6 libnfs6_rate PROPERTIES
    EXCLUDE_FROM_ALL TRUE EXPORT_COMPILE_COMMANDS OFF)
if(XPRTRDMA_SANITIZER)
    return()
endif()

# libnfs 6 may not be there until a test installs it, so a test builds these two.
set(cache $ENV{HOME}/.cache)
if(NOT "$ENV{XDG_CACHE_HOME}" STREQUAL "")
    set(cache $ENV{XDG_CACHE_HOME})
endif()
set(prefix ${cache}/xprtrdma/libnfs-6.0.2)
set(with_6 ${CMAKE_CURRENT_SOURCE_DIR}/libnfs6 ${prefix})
foreach(target test_libnfs6 libnfs6_rate)
    target_include_directories(${target} SYSTEM PRIVATE ${prefix}/include)
    target_link_libraries(${target} PRIVATE ${prefix}/lib/libnfs.so)
endforeach()
add_test(NAME libnfs.6.build COMMAND ${with_6} ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR}
    --parallel 2 --target test_libnfs6 libnfs6_rate)
set_tests_properties(libnfs.6.build PROPERTIES FIXTURES_SETUP libnfs6 SKIP_RETURN_CODE 77 RUN_SERIAL ON)

# Debian's static libnfs, as it is and made into a shared one that calls itself directly.
find_library(static_libnfs libnfs.a REQUIRED)
add_executable(libnfs_cat_static ${PROJECT_SOURCE_DIR}/examples/libnfs_cat.c)
target_link_libraries(libnfs_cat_static PRIVATE xprtrdma ${static_libnfs})
set(symbolic ${CMAKE_CURRENT_BINARY_DIR}/symbolic)
add_custom_command(OUTPUT ${symbolic}/libnfs.so.13 DEPENDS ${static_libnfs}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${symbolic}
    COMMAND ${CMAKE_C_COMPILER} -shared -Wl,-Bsymbolic,-soname,libnfs.so.13 -o ${symbolic}/libnfs.so.13
        # Its code was built for programs, and so needs a stderr nearby; only debugging reads that.
        -Wl,--wrap=stderr,--defsym=__wrap_stderr=_null_auth
        -Wl,--whole-archive ${static_libnfs} -Wl,--no-whole-archive)
add_custom_target(libnfs_symbolic ALL DEPENDS ${symbolic}/libnfs.so.13)

# libnfs_test(NAME 4|6 iwarp|rxe STRATEGY COMMAND...)
function(libnfs_test name version device strategy)
    set(command ${on_lab} ${device} ${strategy} strategy=${strategy} ${ARGN})
    if(device STREQUAL rxe)
        list(PREPEND command ${XPRTRDMA_LAB} run --)
    endif()
    if(version EQUAL 6)
        list(PREPEND command ${with_6})
    endif()
    set(test libnfs.${version}.${name}.${device}.${strategy})
    xprtrdma_test(${test} host COMMAND ${command})
    if(version EQUAL 6)
        set_property(TEST ${test} APPEND PROPERTY FIXTURES_REQUIRED libnfs6)
    endif()
endfunction()

set(python env ${python_settings} ${python})
foreach(version 4 6)
    set(suite $<TARGET_FILE:test_libnfs${version}>)
    libnfs_test(all ${version} iwarp frwr ${suite})
    libnfs_test(cost ${version} iwarp frwr ${python} test_cost.Libnfs${version})
endforeach()
libnfs_test(linked 4 rxe fmr $<TARGET_FILE:test_libnfs4> --run_test=interop:faults)
libnfs_test(linked 6 rxe frwr $<TARGET_FILE:test_libnfs6> --run_test=interop:faults)
# Only libnfs 6 lends the application's own buffer to a READ, or cancels one.
libnfs_test(linked 6 rxe fmr $<TARGET_FILE:test_libnfs6> --run_test=faults/a_late_*)
libnfs_test(symbolic 4 iwarp frwr env LD_LIBRARY_PATH=${symbolic} XPRTRDMA_TEST_HINTS=no
    $<TARGET_FILE:test_libnfs4> --run_test=interop/large_*:faults)
libnfs_test(programs 4 iwarp frwr ${python} test_programs)
foreach(strategy frwr fmr)
    libnfs_test(programs 4 rxe ${strategy} ${python} test_programs.Unmodified)
endforeach()
