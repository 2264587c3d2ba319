#pragma once

#include "xprt/responder/buffer_share.hpp"
#include "xprt/settings.hpp"

namespace xprtrdma::xprt::responder {

/// What the connections of one responder have in common.
struct Common {
    explicit Common(const Settings& given) noexcept
        : settings(given), log(given.log), buffers(given.memory.max_pinned) {}

    Settings settings;
    Log log;
    Counters counters;
    SharedBuffers buffers;
};

}  // namespace xprtrdma::xprt::responder
