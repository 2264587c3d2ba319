#include "bench/load/histogram.hpp"

#include <boost/test/unit_test.hpp>

using rpcbench::Histogram;

BOOST_AUTO_TEST_CASE(small_values_are_exact) {
    Histogram histogram;
    BOOST_TEST(histogram.quantile(0.5) == 0U);
    for (std::uint64_t value = 1; value <= 100; ++value) {
        histogram.add(value);
    }
    BOOST_TEST(histogram.quantile(0.5) == 50U);
    BOOST_TEST(histogram.quantile(0.99) == 99U);
    BOOST_TEST(histogram.largest() == 100U);
}

BOOST_AUTO_TEST_CASE(every_magnitude_is_within_one_percent) {
    for (std::uint64_t value = 100; value < UINT64_MAX / 2; value += value / 7) {
        Histogram histogram;
        histogram.add(0);
        histogram.add(value);
        histogram.add(UINT64_MAX);
        BOOST_CHECK_CLOSE(double(histogram.quantile(0.5)), double(value), 1.0);
    }
}
