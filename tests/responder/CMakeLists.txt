xprtrdma_suite(responder SOURCES chunks_test.cpp limits_test.cpp)
target_link_options(test_responder PRIVATE LINKER:--wrap=_Znwm)
xprtrdma_test(responder.wire native COMMAND test_responder)
