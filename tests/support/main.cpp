#define BOOST_TEST_MODULE xprtrdma
#include <boost/test/unit_test.hpp>
