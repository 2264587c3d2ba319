// The model's state, its lock, and the control functions that only read or reset it.

#include "tests/adapters/model/state.hpp"

#include <pthread.h>
#include <unistd.h>

#include <cstdio>

namespace adapter {
namespace {

std::recursive_mutex mutex;

void after_fork_in_child() {
    // The child's thread has a new id, so it cannot unlock what its parent locked.
    new (&mutex) std::recursive_mutex;
    for (auto& [context, known] : state().contexts) {
        known.inherited = true;
    }
}

// Registered before the application's handlers, so that this lock is the last to be taken.
[[gnu::constructor]] void hold_the_lock_across_fork() {
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, after_fork_in_child);
}

}  // namespace

Lock::Lock() : held_(mutex) {}

State& state() {
    // Never destroyed, because other libraries close their devices as the process exits.
    static State* const only = [] {
        auto* made = new State;
        made->profile = find_profile(nullptr);
        return made;
    }();
    return *only;
}

void violate(const Rule& rule) {
    ++state().violations[rule.name];
    if (rule.breach == Rule::Breach::fatal && !state().tolerant) {
        std::fprintf(stderr, "adapter model (%s): rule %s is broken: %s (%s)\n",
                     state().profile.name, rule.name, rule.text, rule.source);
        _exit(broken_rule_status);
    }
}

EXPORTED adapter_profile* adapter_profile_in_force() {
    const Lock lock;
    return &state().profile;
}

EXPORTED void adapter_reset(const char* name) {
    const Lock lock;
    static_cast<Trial&>(state()) = {.profile = find_profile(name)};
}

EXPORTED adapter_counts adapter_get_counts() {
    const Lock lock;
    adapter_counts counts = state().counts;
    counts.queue_bytes = state().queue_bytes;
    return counts;
}

EXPORTED std::uint64_t adapter_violations(const char* rule) {
    const Lock lock;
    std::uint64_t total = 0;
    for (const auto& [name, count] : state().violations) {
        total += rule == nullptr || name == rule ? count : 0;
    }
    return total;
}

EXPORTED void adapter_tolerate_violations() {
    const Lock lock;
    state().tolerant = true;
}

}  // namespace adapter
