# libFuzzer targets, in the asan preset only. scripts/fuzz runs them for longer.
if(NOT XPRTRDMA_SANITIZER STREQUAL address AND NOT XPRTRDMA_LINT)
    return()
endif()

# Only the parsers report coverage, so that the other tests do not pay for it.
set(parsers xprt/wire/header.cpp xprt/wire/private_data.cpp
    xprt/iwarp/protection_domain.cpp xprt/iwarp/mpa.cpp xprt/iwarp/receiver.cpp xprt/iwarp/terminate.cpp
    rpc/binding/binding.cpp rpc/binding/cursor.cpp rpc/binding/nfs/fields.cpp rpc/binding/nfs/operations.cpp
    rpc/binding/nfs/version3.cpp rpc/binding/nfs/version4.cpp rpc/options/options.cpp)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/)
set_property(SOURCE ${parsers} TARGET_DIRECTORY xprtrdma_layers
    APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)

foreach(name header private_data iwarp bindings options)
    add_executable(fuzz_${name} ${name}.cpp)
    target_compile_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    target_include_directories(fuzz_${name} PRIVATE ${PROJECT_SOURCE_DIR})
    target_link_libraries(fuzz_${name} PRIVATE xprtrdma_static PkgConfig::isal)
    xprtrdma_strict(fuzz_${name})
    # The seeds are kept as text, one to a line.
    add_custom_command(TARGET fuzz_${name} POST_BUILD COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/sow
        ${name} ${CMAKE_CURRENT_BINARY_DIR}/seeds/${name})
    # By default libFuzzer reports a crash with 77, which would count as a skip.
    xprtrdma_test(fuzz.${name} native COMMAND fuzz_${name} -seed=1 -runs=10000 -max_len=2048
        -error_exitcode=1
        -verbosity=0 -seed_inputs=@${CMAKE_CURRENT_BINARY_DIR}/seeds/${name}.list)
endforeach()
# Tracing the comparisons of its own bit-by-bit CRC would take most of its time.
target_compile_options(fuzz_iwarp PRIVATE -fno-sanitize-coverage=trace-cmp)
