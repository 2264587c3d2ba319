#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "bench/load/buffers.hpp"
#include "bench/load/driver.hpp"

namespace rpcbench {

/// A workload's drivers, one for each of --threads, with their slots. While they run they share
/// nothing, so that any contention is the library's.
class Lanes {
public:
    /// Connects. Throws Failure.
    Lanes(const Target& target, const std::string& options, const TestFile& file,
          const Workload& workload, const Buffers& buffers);

    /// Empty over TCP.
    [[nodiscard]] std::vector<xprtrdma_transport*> transports() const;
    /// Throws Failure, or PinFailure.
    void register_buffers() const;
    /// Runs them all at once, and returns the sum of their meters. Throws Failure.
    Meter::Totals run(Slot::Phase phase, RunLimit limit, std::string_view label);

private:
    struct Lane {
        std::vector<Slot> slots;
        std::unique_ptr<Driver> driver;
    };

    void in_parallel(const std::function<void(std::size_t)>& work) const;

    const Workload& workload_;
    const Buffers& buffers_;
    std::vector<Lane> lanes_;
};

}  // namespace rpcbench
