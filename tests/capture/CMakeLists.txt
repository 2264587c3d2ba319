if(NOT XPRTRDMA_SANITIZER)
    xprtrdma_test(capture.tshark native COMMAND python3 -BS -m unittest -v test_tshark
        ENVIRONMENT TOOLS_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
            PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}:${PROJECT_SOURCE_DIR}/tests/bench)
endif()
