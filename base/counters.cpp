#include "base/counters.hpp"

#include <array>

namespace xprtrdma {

std::span<const CounterName> counter_names() noexcept {
#define XPRTRDMA_NAME(name) CounterName{#name, &Counters::name},
    static constexpr std::array names{XPRTRDMA_COUNTERS(XPRTRDMA_NAME)};
#undef XPRTRDMA_NAME
    return names;
}

Counters& Counters::operator+=(const Counters& other) noexcept {
    for (const CounterName& counter : counter_names()) {
        this->*counter.field += other.*counter.field;
    }
    return *this;
}

}  // namespace xprtrdma
