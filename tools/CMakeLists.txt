# What both tools use.
add_library(xprtrdma_tools OBJECT figures.cpp)
target_include_directories(xprtrdma_tools PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(xprtrdma_tools PUBLIC XPRTRDMA_VERSION="${PROJECT_VERSION}")
target_link_libraries(xprtrdma_tools PUBLIC xprtrdma_static CLI11::CLI11)
xprtrdma_strict(xprtrdma_tools)

# tool(NAME SOURCE...)
function(tool name)
    add_executable(${name} ${ARGN})
    target_link_libraries(${name} PRIVATE xprtrdma_tools)
    xprtrdma_strict(${name})
    install(TARGETS ${name})
endfunction()

add_subdirectory(run)
add_subdirectory(stat)
