xprtrdma_suite(client SHARED SOURCES async_test.cpp inline_test.cpp opening_test.cpp tcp_choice_test.cpp
    tirpc_test.cpp)
xprtrdma_test(client native COMMAND test_client)

xprtrdma_suite(fork SHARED SOURCES cancel_test.cpp descriptors_test.cpp fork_test.cpp reply_test.cpp)
if(XPRTRDMA_SANITIZER)
    xprtrdma_test(fork.iwarp native COMMAND test_fork --run_test=forking)
else()
    xprtrdma_test(fork.iwarp native COMMAND test_fork --run_test=!credentials)
endif()
xprtrdma_test(fork.rxe guest COMMAND test_fork -- 192.0.2.1 provider=verbs)
xprtrdma_test(fork.siw guest COMMAND test_fork -- 10.0.2.15 provider=verbs)
xprtrdma_test(descriptors.rxe guest
    COMMAND test_fork --run_test=sharing_a_device -- 192.0.2.1 provider=verbs)

xprtrdma_suite(threads SHARED SOURCES clone_test.cpp unlocked_test.cpp USES ${CMAKE_DL_LIBS})
xprtrdma_test(threads.iwarp native COMMAND test_threads --run_test=!driver_calls)
xprtrdma_test(threads.rxe guest COMMAND test_threads -- 192.0.2.1 provider=verbs)

xprtrdma_suite(hostile_pool SHARED SOURCES hostile_pool_test.cpp USES ${CMAKE_DL_LIBS})
xprtrdma_test(hostile_pool.rxe guest COMMAND test_hostile_pool -- 192.0.2.1 provider=verbs)

# It replaces malloc, which the sanitizers also do.
if(NOT XPRTRDMA_SANITIZER)
    xprtrdma_suite(shortage SHARED SOURCES shortage_test.cpp)
    xprtrdma_test(shortage.iwarp native COMMAND test_shortage)
    xprtrdma_test(shortage.rxe guest COMMAND test_shortage -- 192.0.2.1 provider=verbs)
endif()
