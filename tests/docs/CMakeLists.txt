if(XPRTRDMA_SANITIZER)
    return()
endif()

xprtrdma_test(docs.pages native COMMAND python3 -BS ${CMAKE_CURRENT_SOURCE_DIR}/test_pages.py -v
    ENVIRONMENT LIBRARY=$<TARGET_FILE:xprtrdma>)

xprtrdma_test(docs.selection native COMMAND python3 -BS ${CMAKE_CURRENT_SOURCE_DIR}/test_selection.py -v
    ENVIRONMENT BUILD_DIR=${PROJECT_BINARY_DIR})

# One case, which needs the NFSv4 path as well as both TCP services.
xprtrdma_test(docs.interop guest COMMAND ${PROJECT_SOURCE_DIR}/scripts/interop
    --bin $<TARGET_FILE_DIR:test_nfsd> --v4-path / --linux --seconds 0.01
    --cases v4_two_reads_* nfs://192.0.2.1:20049/export/)
