# xprtrdma_rpcgen(TARGET FILE.x [CLIENT] [SERVER]) makes a library of rpcgen's unmodified output:
# FILE.h, the XDR routines and, if asked, the client stubs and the dispatch routine. The stubs are
# the thread-safe kind (-M), which decode into a result that the caller provides.
function(xprtrdma_rpcgen target source)
    cmake_parse_arguments(PARSE_ARGV 2 arg "CLIENT;SERVER" "" "")
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source STEM stem)
    cmake_path(GET source PARENT_PATH source_dir)
    set(dir ${CMAKE_CURRENT_BINARY_DIR}/${target})
    file(MAKE_DIRECTORY ${dir})

    set(flags -h -c)
    set(outputs ${dir}/${stem}.h ${dir}/${stem}_xdr.c)
    if(arg_CLIENT)
        list(APPEND flags -l)
        list(APPEND outputs ${dir}/${stem}_clnt.c)
    endif()
    if(arg_SERVER)
        list(APPEND flags -m)
        list(APPEND outputs ${dir}/${stem}_svc.c)
    endif()
    foreach(flag output IN ZIP_LISTS flags outputs)
        # rpcgen refuses to overwrite, and puts its input's path in the #include.
        add_custom_command(OUTPUT ${output} DEPENDS ${source} WORKING_DIRECTORY ${source_dir}
            COMMAND ${CMAKE_COMMAND} -E rm -f ${output}
            COMMAND ${RPCGEN} -M ${flag} -o ${output} ${stem}.x VERBATIM)
    endforeach()

    add_library(${target} STATIC ${outputs})
    target_include_directories(${target} SYSTEM PUBLIC ${dir})
    target_link_libraries(${target} PUBLIC PkgConfig::tirpc)
    target_compile_options(${target} PRIVATE -w)
    set_property(GLOBAL APPEND PROPERTY XPRTRDMA_STUBS ${target})
endfunction()
