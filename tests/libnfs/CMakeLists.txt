set(on_lab ${PROJECT_SOURCE_DIR}/tests/nfsd/run)
set(python python3 -BS -m unittest -v)
set(python_settings TOOLS_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} LAB=${XPRTRDMA_LAB}
    PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}:${PROJECT_SOURCE_DIR}/tests/bench)

xprtrdma_test(libnfs.launcher native COMMAND ${python} test_launcher ENVIRONMENT ${python_settings})

xprtrdma_suite(libnfs_parts SOURCES pdu_state_test.cpp read_buffers_test.cpp
    unstable_writes_test.cpp)
xprtrdma_test(libnfs.parts native COMMAND test_libnfs_parts)

add_library(later_poll MODULE later_poll.c)
target_compile_definitions(later_poll PRIVATE _GNU_SOURCE)
target_link_libraries(later_poll PRIVATE ${CMAKE_DL_LIBS})
xprtrdma_strict(later_poll)

# stand_in(VARIANT SONAME_NUMBER [DEFINITION...]) builds VARIANT/libnfs.so for test_libnfs_stand_in.
xprtrdma_suite(libnfs_stand_in SOURCES future_test.cpp kerberos_test.cpp libnfs8_test.cpp
    USES PkgConfig::gssapi)
function(stand_in variant number)
    set(target libnfs_${variant})
    add_library(${target} SHARED stand_in.cpp)
    target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
    target_compile_definitions(${target} PRIVATE ${ARGN})
    target_compile_options(${target} PRIVATE -O0)
    target_link_libraries(${target} PRIVATE PkgConfig::gssapi)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME nfs SOVERSION ${number}
        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${variant}
        CXX_VISIBILITY_PRESET default INTERPROCEDURAL_OPTIMIZATION OFF)
    add_dependencies(test_libnfs_stand_in ${target})
endfunction()
stand_in(changed 99)
stand_in(eight 18 LIBNFS8)
stand_in(hidden 99 HIDDEN_PORT)
stand_in(kerberos 17)
stand_in(sendmsg 99 WITH_SENDMSG)
xprtrdma_test(libnfs.future.changed native COMMAND test_libnfs_stand_in --run_test=future)
xprtrdma_test(libnfs.future.hidden native COMMAND test_libnfs_stand_in --run_test=a_port_that_*)
xprtrdma_test(libnfs.future.sendmsg native COMMAND test_libnfs_stand_in --run_test=another_way_*)
xprtrdma_test(libnfs.kerberos guest COMMAND test_libnfs_stand_in --run_test=kerberos)
xprtrdma_test(libnfs.8.stand_in guest COMMAND test_libnfs_stand_in --run_test=libnfs8)

# It replaces malloc, which the sanitizers also do.
if(NOT XPRTRDMA_SANITIZER)
    xprtrdma_suite(libnfs_shortage SHARED SOURCES shortage_test.cpp USES PkgConfig::gssapi)
    add_dependencies(test_libnfs_shortage libnfs_kerberos)
    xprtrdma_test(libnfs.shortage native COMMAND test_libnfs_shortage)
endif()

# The rest needs the lab, whose tests run in the release build.
foreach(version 4 5 6)
    xprtrdma_suite(libnfs${version} SHARED SOURCES interop_test.cpp durability_test.cpp
        faults_test.cpp lengths_test.cpp loops_test.cpp memory_test.cpp options_test.cpp tcp_test.cpp
        poll_test.cpp process_test.cpp threads_test.cpp)
    add_executable(libnfs${version}_rate rate.cpp)
    target_include_directories(libnfs${version}_rate PRIVATE ${PROJECT_SOURCE_DIR})
    target_link_libraries(libnfs${version}_rate PRIVATE xprtrdma)
    xprtrdma_strict(libnfs${version}_rate)
endforeach()
target_link_libraries(test_libnfs4 PRIVATE PkgConfig::libnfs)
target_link_libraries(libnfs4_rate PRIVATE PkgConfig::libnfs)
xprtrdma_release_only(test_libnfs4 libnfs4_rate)
set_target_properties(test_libnfs5 libnfs5_rate test_libnfs6 libnfs6_rate PROPERTIES
    EXCLUDE_FROM_ALL TRUE EXPORT_COMPILE_COMMANDS OFF)
if(XPRTRDMA_SANITIZER)
    return()
endif()

# libnfs 5 and 6 may not be there until a test installs them, so a test builds their programs.
set(cache $ENV{HOME}/.cache)
if(NOT "$ENV{XDG_CACHE_HOME}" STREQUAL "")
    set(cache $ENV{XDG_CACHE_HOME})
endif()
foreach(version 5 6)
    set(prefix ${cache}/xprtrdma/libnfs-${version}.0.2)
    set(prefix_${version} ${prefix})
    set(with_${version} ${CMAKE_CURRENT_SOURCE_DIR}/libnfs${version} ${prefix})
    set(targets test_libnfs${version} libnfs${version}_rate)
    foreach(target ${targets})
        target_include_directories(${target} SYSTEM PRIVATE ${prefix}/include)
        target_link_libraries(${target} PRIVATE ${prefix}/lib/libnfs.so)
    endforeach()
    add_test(NAME libnfs.${version}.build COMMAND ${with_${version}}
        ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --parallel 2 --target ${targets})
    set_tests_properties(libnfs.${version}.build PROPERTIES
        FIXTURES_SETUP libnfs${version} SKIP_RETURN_CODE 77 RUN_SERIAL ON)
endforeach()

xprtrdma_test(libnfs.addresses guest COMMAND ${python} test_addresses ENVIRONMENT ${python_settings})

add_executable(asio_client asio_client.cpp)
target_link_libraries(asio_client PRIVATE PkgConfig::libnfs Boost::headers)
target_compile_options(asio_client PRIVATE -O0 -Wall -Wextra)

# Debian's static libnfs, as it is and made into a shared one that calls itself directly.
find_library(static_libnfs libnfs.a)
if(NOT static_libnfs)
    message(WARNING "The lab's tests of libnfs are left out: they need libnfs.a, as Debian has it")
    return()
endif()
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

# libnfs_test(NAME 4|5|6 iwarp|rxe|siw STRATEGY COMMAND...)
function(libnfs_test name version device strategy)
    set(command ${on_lab} ${device} ${strategy} strategy=${strategy} ${ARGN})
    if(NOT device STREQUAL iwarp)
        list(PREPEND command ${XPRTRDMA_LAB} run --)
    endif()
    list(PREPEND command ${with_${version}})
    set(test libnfs.${version}.${name}.${device}.${strategy})
    xprtrdma_test(${test} host COMMAND ${command})
    if(version GREATER 4)
        set_property(TEST ${test} APPEND PROPERTY FIXTURES_REQUIRED libnfs${version})
    endif()
endfunction()

set(python env ${python_settings} ${python})
# With this, the tests' event loop waits in xprtrdma_nfs_poll, and not in poll.
set(direct env XPRTRDMA_TEST_WAIT=direct)
set(waiting_5 ${direct})
foreach(version 4 5 6)
    set(suite $<TARGET_FILE:test_libnfs${version}>)
    libnfs_test(all ${version} iwarp frwr ${waiting_${version}} ${suite} --run_test=!service_thread)
    libnfs_test(cost ${version} iwarp frwr ${python} test_cost.Libnfs${version})
endforeach()
libnfs_test(linked 4 rxe fmr $<TARGET_FILE:test_libnfs4> --run_test=interop:faults)
libnfs_test(linked 6 rxe frwr ${direct} $<TARGET_FILE:test_libnfs6>
    --run_test=interop:faults:lengths/a_call_*)
libnfs_test(linked 6 rxe prereg $<TARGET_FILE:test_libnfs6> --run_test=interop:faults)
libnfs_test(process 4 rxe frwr $<TARGET_FILE:test_libnfs4> 
    --run_test=forking:cancelling:as_root:loops/each_*)
libnfs_test(process 6 siw fmr $<TARGET_FILE:test_libnfs6> --run_test=forking:as_root)
# Only libnfs 6 lends the application's own buffer to a READ, or cancels one.
libnfs_test(linked 6 rxe fmr $<TARGET_FILE:test_libnfs6> --run_test=faults/a_late_*)
libnfs_test(symbolic 4 iwarp frwr env LD_LIBRARY_PATH=${symbolic} XPRTRDMA_TEST_HINTS=no
    $<TARGET_FILE:test_libnfs4> --run_test=interop/large_*:faults:memory:calls_are_resent_*)
# Of these builds, only libnfs 5 has the service thread.
set(suite $<TARGET_FILE:test_libnfs5>)
libnfs_test(threads 5 iwarp frwr ${suite} --run_test=service_thread)
libnfs_test(linked 5 rxe frwr ${suite} --run_test=interop/odd_*,large_*)
libnfs_test(symbolic 5 iwarp frwr env LD_LIBRARY_PATH=${prefix_5}/symbolic XPRTRDMA_TEST_HINTS=no
    ${suite} --run_test=interop/odd_*,large_*:lengths:service_thread)
libnfs_test(unknown 5 iwarp frwr env LD_LIBRARY_PATH=${prefix_5}/unknown XPRTRDMA_TEST_HINTS=no
    ${suite} --run_test=interop/large_*)
libnfs_test(programs 4 iwarp frwr ${python} test_programs)
libnfs_test(guest 4 iwarp frwr env SYMBOLIC=${symbolic} ${python} test_guest)
foreach(strategy frwr fmr)
    libnfs_test(programs 4 rxe ${strategy} ${python} test_programs.Unmodified)
endforeach()
