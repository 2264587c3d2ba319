# The lint preset's translation units. clang-tidy spends its time in the system headers, once for
# each unit, so targets that can share a unit do. Nothing here is meant to be built.

# lint_within(HOST GUEST...) moves the guests' sources into the host's unit.
function(lint_within host)
    foreach(guest IN LISTS ARGN)
        get_target_property(folder ${guest} SOURCE_DIR)
        get_target_property(sources ${guest} SOURCES)
        list(TRANSFORM sources PREPEND ${folder}/)
        target_sources(${host} PRIVATE ${sources})
        set_target_properties(${guest} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    endforeach()
endfunction()

lint_within(rpcbench rpcbench_setup)
lint_within(test_histogram test_main)
set_target_properties(libnfs_cat_static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
# Asio's coroutines do not compile with the delay that scripts/lint asks for.
target_compile_options(asio_read PRIVATE -fno-delayed-template-parsing)

get_property(stubs GLOBAL PROPERTY XPRTRDMA_STUBS)
set_target_properties(${stubs} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
add_custom_target(lint_headers)
add_dependencies(lint_headers ${stubs})
