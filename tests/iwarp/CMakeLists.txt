xprtrdma_suite(iwarp SOURCES framing_test.cpp stream_test.cpp USES PkgConfig::isal)
xprtrdma_test(iwarp native COMMAND test_iwarp)
