#include "tools/figures.hpp"

#include <algorithm>

namespace xprtrdma::tools {
namespace {

using publish::ConnectionFigures;
using publish::Figures;

bool is_valid(const Figures& figures) {
    return figures.magic == Figures::our_magic && figures.version == Figures::our_version &&
           figures.carrier <= publish::Carrier::tcp_by_fallback &&
           figures.connection_count <= Figures::max_connections &&
           std::ranges::all_of(figures.connections, [](const ConnectionFigures& connection) {
               return connection.state <= ConnectionFigures::State::up;
           });
}

}  // namespace

std::optional<Figures> read_figures(const Descriptor& file, std::size_t index) {
    // Not mmap: a file that is cut short meanwhile would kill this process.
    Figures figures;
    if (pread(file.get(), &figures, sizeof figures, publish::offset_of_figures(index)) !=
            sizeof figures ||
        !is_valid(figures)) {
        return {};
    }
    figures.command.back() = figures.server.back() = '\0';
    figures.error.back() = figures.strategy.back() = '\0';
    for (ConnectionFigures& connection : figures.connections) {
        connection.address.back() = '\0';
    }
    return figures;
}

Counters counters_of(const Figures& figures) {
    Counters sums = figures.closed_counters;
    for (const Counters& counters : figures.counters) {
        sums += counters;
    }
    return sums;
}

}  // namespace xprtrdma::tools
