#include "bench/load/lanes.hpp"

#include <future>

#include "bench/load/pattern.hpp"

namespace rpcbench {

Lanes::Lanes(const Target& target, const std::string& options, const TestFile& file,
             const Workload& workload, const Buffers& buffers)
    : workload_(workload), buffers_(buffers), lanes_(workload.threads) {
    const std::uint64_t seed = random_word() / 2 + 1;
    const bool async = workload.api == Api::async;
    lanes_.front().driver = (async ? open_async : open_tirpc)(target, options, file);
    xprtrdma_transport* const first = lanes_.front().driver->transport();
    // Each thread allocates its own, so that malloc keeps them apart.
    in_parallel([&](std::size_t index) {
        Lane& lane = lanes_[index];
        if (index > 0) {
            lane.driver =
                async ? clone_async(first, target, file) : open_tirpc(target, options, file);
        }
        lane.slots.reserve(workload.depth);
        for (std::uint32_t slot = 0; slot < workload.depth; ++slot) {
            const auto number = slot * workload.threads + static_cast<std::uint32_t>(index);
            lane.slots.emplace_back(workload, file, number, buffers[index * workload.depth + slot],
                                    seed);
        }
    });
}

std::vector<xprtrdma_transport*> Lanes::transports() const {
    std::vector<xprtrdma_transport*> all;
    for (const Lane& lane : lanes_) {
        if (xprtrdma_transport* const transport = lane.driver->transport()) {
            all.push_back(transport);
        }
    }
    return all;
}

// Clones share one registration. Each CLIENT needs its own.
void Lanes::register_buffers() const {
    const bool shared = workload_.api == Api::async;
    const std::size_t count = shared ? workload_.slots() : workload_.depth;
    for (std::size_t index = 0; index < (shared ? 1 : lanes_.size()); ++index) {
        buffers_.register_with(lanes_[index].driver->transport(), index * count, count);
    }
}

Meter::Totals Lanes::run(Slot::Phase phase, RunLimit limit, std::string_view label) {
    std::vector<Meter::Totals> totals(lanes_.size());
    in_parallel([&](std::size_t index) {
        Meter meter(workload_, limit, index == 0 ? label : "");
        lanes_[index].driver->run(lanes_[index].slots, meter, phase);
        totals[index] = meter.totals();
    });
    for (const Meter::Totals& other : std::span(totals).subspan(1)) {
        totals.front().add(other);
    }
    return totals.front();
}

/// The first lane runs on this thread, so one lane leaves the process without a second.
void Lanes::in_parallel(const std::function<void(std::size_t)>& work) const {
    std::vector<std::future<void>> others;
    // None begins until all have been made. If making one fails, the broken promise ends the rest.
    std::promise<void> all_made;
    const std::shared_future<void> start = all_made.get_future();
    for (std::size_t index = 1; index < lanes_.size(); ++index) {
        others.push_back(std::async(std::launch::async, [&work, start, index] {
            start.get();
            work(index);
        }));
    }
    all_made.set_value();
    work(0);
    for (std::future<void>& other : others) {
        other.get();
    }
}

}  // namespace rpcbench
