#pragma once

#include <span>
#include <string>
#include <vector>

#include "xprt/provider/providers.hpp"
#include "xprt/settings.hpp"

namespace xprtrdma::rpc {

struct Options {
    xprt::Settings transport;
    xprt::ProviderKind provider = xprt::ProviderKind::verbs;
    xprt::ProviderSettings provider_settings;

    std::uint16_t port = 20049;
    std::uint32_t nconnect = 1;
    /// Dialled instead of the host, one path each.
    std::vector<std::string> addresses;
    std::vector<std::string> source_addresses;
    /// The Reply chunk of a call whose reply has no known bound; 0 means inline only.
    std::size_t max_reply = mib + 4 * kib;
    /// Whether calls to undeclared programs are resent.
    bool resend = false;
    /// How long a wait spins before it sleeps.
    Duration busy_poll{};
    /// Whether a server may read an eligible result after its XDR routine has returned.
    bool in_place = false;
    /// Whether a server may hold its replies until the end of a round.
    bool batch = false;
};

/// Parses `text`, which may be null, then applies XPRTRDMA_OPTIONS. Throws Error.
Options parse_options(const char* text);

}  // namespace xprtrdma::rpc
