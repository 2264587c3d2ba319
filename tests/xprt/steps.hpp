#pragma once

// What the tests of faults and of time do to a Rig, and ask of it.

#include <algorithm>

#include "tests/xprt/rig.hpp"

namespace model {

inline void fail_at(Rig& rig, Step step, int code, unsigned only_port = 0) {
    rig.fabric.fail = [=](Step now, unsigned port) {
        return now == step && (only_port == 0 || port == only_port) ? code : 0;
    };
}

inline void heal(Rig& rig) {
    fail_at(rig, Step::dial, 0);
}

inline void submit_many(Rig& rig, int count, const Order& order = {}) {
    while (count-- > 0) {
        rig.submit(order);
    }
    rig.settle();
}

inline long succeeded(const Rig& rig) {
    return std::ranges::count(rig.jobs, 0, &Job::code);
}

inline long calls_on(const Rig& rig, unsigned port) {
    return std::ranges::count(rig.server.calls, port, [](const auto& c) { return c.link->port; });
}

/// Answers each call as it comes, but drops the connection of those that are `fatal`.
inline void serve_or_drop(Rig& rig, const std::function<bool(const Message&)>& fatal) {
    for (; !rig.server.calls.empty(); rig.settle()) {
        const Server::Call call = rig.server.take();
        fatal(call) ? call.link->cut() : rig.server.answer(call);
    }
}

/// The times, in milliseconds from now, at which `count` goes up.
inline std::string history(Rig& rig, Duration time, const unsigned& count) {
    std::string times;
    const Time start = rig.clock.time;
    unsigned last = count;
    rig.pass(time, [&] {
        for (; last < count; ++last) {
            times += std::to_string((rig.clock.time - start) / 1ms) + " ";
        }
    });
    return times;
}

}  // namespace model
