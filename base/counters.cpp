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

std::string mountstats_line(const Counters& c, std::uint64_t idle_seconds) {
    // The kernel's 27 fields; man/xprtrdma-counters.7.md names them.
    const std::initializer_list<std::uint64_t> fields{0,
                                                      0,
                                                      c.connects,
                                                      0,
                                                      idle_seconds,
                                                      c.calls + c.resends,
                                                      c.replies,
                                                      c.unknown_xids,
                                                      c.in_flight_sum,
                                                      c.queued_sum,
                                                      c.read_chunks + c.long_calls,
                                                      c.write_chunks,
                                                      c.reply_chunks,
                                                      c.read_chunk_bytes,
                                                      c.placed_bytes + c.long_reply_bytes,
                                                      c.copied_bytes,
                                                      0,
                                                      c.pins,
                                                      c.pin_failures,
                                                      c.bad_replies,
                                                      c.long_calls,
                                                      0,
                                                      0,
                                                      c.mws_allocated,
                                                      c.local_invalidations,
                                                      c.full_send_queues,
                                                      0};
    std::string text = "\txprt:\trdma";
    for (const std::uint64_t field : fields) {
        text += ' ' + std::to_string(field);
    }
    return text;
}

}  // namespace xprtrdma
