if(XPRTRDMA_SANITIZER)
    return()
endif()

# abidw reads the interface from the debug information. Asking for that changes none of the code.
target_compile_options(xprtrdma_layers PRIVATE -g $<$<CXX_COMPILER_ID:GNU>:-fno-var-tracking>)

# Only the linter builds it here. test_released.py builds it against each release's headers.
add_executable(released EXCLUDE_FROM_ALL released.c)
target_link_libraries(released PRIVATE xprtrdma)
xprtrdma_strict(released)

function(package_test name place)
    xprtrdma_test(package.${name} ${place} COMMAND python3 -BS -m unittest -v test_${name}
        TIMEOUT 1200 ENVIRONMENT BUILD_DIR=${PROJECT_BINARY_DIR} PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR})
endfunction()

package_test(interface native)
package_test(released native)
package_test(manual native)
package_test(installed native)
package_test(fetched native)
package_test(setup native)
package_test(debian host)

# Outside a git checkout it skips its one case, after which unittest exits as if it had passed.
set_tests_properties(package.fetched PROPERTIES SKIP_REGULAR_EXPRESSION "OK \\(skipped=1\\)")
