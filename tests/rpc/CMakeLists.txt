xprtrdma_suite(bindings SOURCES binding_test.cpp binding_nfs4_test.cpp callback_programs_test.cpp
    options_test.cpp outline_test.cpp payload_limit_test.cpp)
xprtrdma_test(rpc.bindings native COMMAND test_bindings)

xprtrdma_suite(followers SOURCES leader_follower_test.cpp)
target_link_options(test_followers PRIVATE LINKER:--wrap=syscall)
xprtrdma_test(rpc.followers native COMMAND test_followers)
