#pragma once

#include <memory>
#include <span>
#include <string>

#include <xprtrdma/xprtrdma.h>

#include "bench/load/slot.hpp"
#include "bench/nfs/target.hpp"

namespace rpcbench {

/// Makes the slots' calls on a connection of its own. There is one kind of driver for each --api.
class Driver {
public:
    Driver() = default;
    Driver(const Driver&) = delete;
    Driver& operator=(const Driver&) = delete;
    virtual ~Driver() = default;

    /// Null over TCP.
    [[nodiscard]] virtual xprtrdma_transport* transport() const = 0;

    /// Starts the meter, and returns when no slot has a call to make.
    virtual void run(std::span<Slot> slots, Meter& meter, Slot::Phase phase) = 0;
};

/// These throw Failure.
std::unique_ptr<Driver> open_async(const Target& target, const std::string& options,
                                   const TestFile& file);
std::unique_ptr<Driver> clone_async(xprtrdma_transport* original, const Target& target,
                                    const TestFile& file);
std::unique_ptr<Driver> open_tirpc(const Target& target, const std::string& options,
                                   const TestFile& file);

}  // namespace rpcbench
