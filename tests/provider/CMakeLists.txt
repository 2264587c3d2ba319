xprtrdma_suite(provider SOURCES conformance.cpp reach.cpp verbs.cpp USES PkgConfig::rdma)
# The interface's structs are meant to be filled in by naming only the fields that matter.
target_compile_options(test_provider PRIVATE -Wno-missing-field-initializers)

function(provider_test name place cases provider address address6 windows)
    xprtrdma_test(provider.${name} ${place} TIMEOUT 180 COMMAND test_provider --run_test=${cases}
        ENVIRONMENT XPRTRDMA_TEST_PROVIDER=${provider} XPRTRDMA_TEST_WINDOWS=${windows}
                    XPRTRDMA_TEST_ADDRESS=${address} XPRTRDMA_TEST_ADDRESS6=${address6})
endfunction()

provider_test(iwarp native conformance iwarp 127.0.0.1 ::1 yes)
provider_test(rxe guest conformance verbs 192.0.2.1 2001:db8::1 rxe)
provider_test(siw guest conformance verbs 10.0.2.15 2001:db8:1::15 no)
provider_test(verbs guest verbs_lab verbs 192.0.2.1 2001:db8::1 yes)
provider_test(reach guest reach_on_rxe verbs 192.0.2.1 2001:db8::1 rxe)

xprtrdma_test(provider.no_device native COMMAND test_provider --run_test=verbs_without_*)
set_tests_properties(provider.no_device PROPERTIES SKIP_REGULAR_EXPRESSION "were skipped|is skipped")
