set(XPRTRDMA_LAB ${CMAKE_CURRENT_SOURCE_DIR}/lab/lab)

# Test code is not optimised: compiling it costs far more than running it.
add_library(test_main OBJECT support/main.cpp)
target_compile_options(test_main PUBLIC -O0 -Wall -Wextra $<$<BOOL:${XPRTRDMA_WERROR}>:-Werror>)
target_compile_definitions(test_main PUBLIC XPRTRDMA_LAB="${XPRTRDMA_LAB}"
    XPRTRDMA_SOURCE_DIR="${PROJECT_SOURCE_DIR}" XPRTRDMA_BINARY_DIR="${PROJECT_BINARY_DIR}")
target_include_directories(test_main PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(test_main PUBLIC Boost::unit_test_framework PkgConfig::tirpc Threads::Threads)

add_library(test_headers OBJECT support/headers.cpp)
target_link_libraries(test_headers PRIVATE test_main)
# A precompiled header serves only code compiled alike, and programs are built with -fPIE.
target_compile_options(test_main PUBLIC -fPIC)
target_precompile_headers(test_headers PRIVATE <boost/test/unit_test.hpp> <functional> <thread>)

# xprtrdma_suite(NAME [SHARED] SOURCES ... [USES ...]) builds the Boost.Test program bin/test_NAME.
# A SHARED suite uses only the public interface, and so runs the shared library. It has its own copy
# of the helpers in base/. The others link the static library, which is made of the same objects.
function(xprtrdma_suite name)
    cmake_parse_arguments(PARSE_ARGV 1 arg SHARED "" "SOURCES;USES")
    set(library xprtrdma_static)
    if(arg_SHARED)
        set(library xprtrdma xprtrdma_base)
    endif()
    add_executable(test_${name} ${arg_SOURCES})
    target_link_libraries(test_${name} PRIVATE test_main ${arg_USES} ${library})
    target_precompile_headers(test_${name} REUSE_FROM test_headers)
endfunction()

# xprtrdma_test(NAME native|guest|host COMMAND ... [TIMEOUT seconds] [ENVIRONMENT K=V ...])
#   native: needs no lab, and also runs under the sanitizers
#   guest:  runs inside the lab
#   host:   runs here while the lab is up
# There are three guests, and each has one test at a time. The variable `lab` says which a folder uses.
# A command that exits with 77 is reported as skipped.
function(xprtrdma_test name place)
    cmake_parse_arguments(PARSE_ARGV 2 arg "" TIMEOUT "COMMAND;ENVIRONMENT")
    if(NOT arg_TIMEOUT)
        set(arg_TIMEOUT 600)
    endif()
    list(POP_FRONT arg_COMMAND program)
    if(TARGET ${program})
        set(program $<TARGET_FILE:${program}>)
    endif()
    set(command env ${arg_ENVIRONMENT} ${program} ${arg_COMMAND})
    if(place STREQUAL guest)
        list(PREPEND command ${XPRTRDMA_LAB} run --)
    endif()
    add_test(NAME ${name} COMMAND ${command})
    set_tests_properties(${name} PROPERTIES LABELS ${place} TIMEOUT ${arg_TIMEOUT} SKIP_RETURN_CODE 77)
    if(NOT place STREQUAL native)
        set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED ${lab} RESOURCE_LOCK ${lab}
            ENVIRONMENT "${environment_of_${lab}}")
    endif()
endfunction()

set(environment_of_lab XPRTRDMA_LAB_GUEST=)
set(environment_of_lab2 XPRTRDMA_LAB_GUEST=2)
set(environment_of_newest XPRTRDMA_LAB_GUEST=newest)
foreach(lab lab lab2 newest)
    add_test(NAME ${lab}.up COMMAND ${XPRTRDMA_LAB} up)
    add_test(NAME ${lab}.down COMMAND ${XPRTRDMA_LAB} down)
    set_tests_properties(${lab}.up ${lab}.down PROPERTIES ENVIRONMENT ${environment_of_${lab}})
    set_tests_properties(${lab}.up PROPERTIES FIXTURES_SETUP ${lab} TIMEOUT 1200)
    set_tests_properties(${lab}.down PROPERTIES FIXTURES_CLEANUP ${lab})
endforeach()

set(lab lab)
xprtrdma_test(lab.selftest host COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/lab/selftest)

add_subdirectory(rpc)
add_subdirectory(iwarp)
add_subdirectory(responder)
add_subdirectory(provider)
add_subdirectory(bench)
add_subdirectory(perf)
add_subdirectory(fuzz)
add_subdirectory(nfsd)
add_subdirectory(mr)
add_subdirectory(xprt)
add_subdirectory(package)
add_subdirectory(capture)
add_subdirectory(client)

set(lab lab2)
add_subdirectory(libnfs)
add_subdirectory(tools)
add_subdirectory(soak)
add_subdirectory(ganesha)
add_subdirectory(adapters)
add_subdirectory(docs)

set(lab newest)
add_subdirectory(newest)
