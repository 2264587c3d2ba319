xprtrdma_suite(client SOURCES async_test.cpp tirpc_test.cpp)
xprtrdma_test(client native COMMAND test_client)
