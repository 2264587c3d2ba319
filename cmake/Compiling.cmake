# How the project's own code is compiled.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_C_STANDARD 99)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# The files of each target are compiled as one unit, unless -DCMAKE_UNITY_BUILD=OFF. That reads the
# headers once, and lets the compiler inline the path of a call across the library's small files.
if(NOT DEFINED CMAKE_UNITY_BUILD)
    set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
# GCC then takes each file for a header, and the types that are private to it for misplaced.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)

# The library calls other libraries without the PLT's extra jump, except on POWER. There GNU ld
# rewrites thread-local variables for a stub in the PLT, and code that skips the stub crashes. A
# packager's -fno-plt is overridden for that reason too.
set(XPRTRDMA_PLT -fno-plt)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(ppc|powerpc)")
    set(XPRTRDMA_PLT -fplt)
    add_compile_options(-fplt)
endif()

function(xprtrdma_strict target)
    target_compile_options(${target} PRIVATE
        -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wsign-conversion -Wformat=2 -Wvla
        -Wimplicit-fallthrough -Wundef
        $<$<COMPILE_LANGUAGE:CXX>:-Wold-style-cast -Woverloaded-virtual>
        $<$<BOOL:${XPRTRDMA_WERROR}>:-Werror>)
endfunction()

# For what is loaded into other people's programs. A process has one libstdc++.so.6, the first that was
# loaded, and ours may be too old for an extension that the program loads later. Nor is such a library
# ever unloaded: libnfs and fork keep pointers into it.
function(xprtrdma_private_cxx_runtime target)
    target_link_options(${target} PRIVATE LINKER:-z,nodelete)
    if(NOT XPRTRDMA_SANITIZER)
        target_link_options(${target} PRIVATE -static-libstdc++ LINKER:--gc-sections)
    endif()
endfunction()

# For targets that no test of the sanitizer presets uses: those build them only when asked to.
function(xprtrdma_release_only)
    if(XPRTRDMA_SANITIZER)
        set_target_properties(${ARGN} PROPERTIES EXCLUDE_FROM_ALL TRUE)
    endif()
endfunction()
