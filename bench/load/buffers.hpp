#pragma once

#include <xprtrdma/xprtrdma.h>

#include <span>

#include "bench/load/measure.hpp"

namespace rpcbench {

/// One buffer for each slot, each on pages of its own.
class Buffers {
public:
    /// Throws Failure.
    explicit Buffers(const Workload& workload);
    Buffers(const Buffers&) = delete;
    Buffers& operator=(const Buffers&) = delete;
    ~Buffers();

    std::span<char> operator[](std::size_t index) const {
        return {static_cast<char*>(start_) + index * stride_, size_};
    }

    /// Registers `count` buffers as one range. Throws Failure, or PinFailure.
    void register_with(xprtrdma_transport* transport, std::size_t first, std::size_t count) const;

private:
    std::size_t size_;
    std::size_t stride_;
    std::size_t length_;
    void* start_;
};

}  // namespace rpcbench
