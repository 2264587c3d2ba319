#pragma once

#include <cstdint>
#include <fstream>
#include <string>

namespace rpcbench {

/// The process's peak resident size. getrusage() is not used, because its peak is inherited across
/// exec and so may be the parent's.
inline std::uint64_t peak_kib() {
    std::ifstream status("/proc/self/status");
    for (std::string word; status >> word && word != "VmHWM:";) {
    }
    std::uint64_t peak = 0;
    status >> peak;
    return peak;
}

}  // namespace rpcbench
