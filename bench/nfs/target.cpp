#include "bench/nfs/target.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <utility>

#include "base/fault.hpp"
#include "base/text.hpp"
#include "bench/support/text.hpp"

namespace rpcbench {
namespace {

constexpr std::array<std::string_view, 3> schemes{"nfs://", "rdma://", "tcp://"};

/// The settings of libnfs 4 to 8 that tune libnfs itself, and so cannot make a mount fail.
constexpr std::string_view libnfs_only =
    "auto-traverse-mounts autoreconnect debug dircache pagecache proto rdma-slots readahead "
    "readdir-buffer retrans rsize tcp-syncnt timeo wsize";

template <typename Number>
Number number_in(std::string_view item, std::string_view value) {
    Number number = 0;
    const auto [end, error] = std::from_chars(value.begin(), value.end(), number);
    if (error != std::errc() || end != value.end()) {
        throw UsageError("bad '{}' in the URL: it takes a number up to {}", item,
                         std::numeric_limits<Number>::max());
    }
    return number;
}

/// Takes the settings after a libnfs URL's question mark.
void apply_query(Target& target, std::string_view query) {
    for (const std::string_view item : xprtrdma::list_items(query, '&')) {
        const std::string name = lower_case(item.substr(0, item.find('=')));
        const std::string_view value = item.substr(std::min(name.size() + 1, item.size()));
        if (name == "nfsport") {
            target.url_port = number_in<std::uint16_t>(item, value);
        } else if (name == "mountport") {
            target.mount_port = number_in<std::uint16_t>(item, value);
        } else if (name == "uid" || name == "gid") {
            (name == "uid" ? target.uid : target.gid) = number_in<std::uint32_t>(item, value);
        } else if (name == "version") {
            target.options += fmt::format("vers={},", value == "4" ? "4.0" : value);
        } else if (name == "if") {
            target.options += fmt::format("srcaddr={},", value);
        } else if (name == "readonly" || name == "xprtsec") {
            target.options += fmt::format("{},", name == "readonly" ? "ro" : item);
        } else if (name == "sec") {
            throw UsageError("cannot use '{}' in the URL: rpcbench has only sec=sys; leave it out",
                             item);
        } else if (std::ranges::count(xprtrdma::list_items(libnfs_only, ' '), name) == 0) {
            throw UsageError("bad '{}' in the URL: libnfs has no such setting; options go after -o",
                             item);
        } else {
            print_note(fmt::format("ignored '{}' in the URL, which only libnfs would use", item));
        }
    }
}

}  // namespace

Endpoint parse_endpoint(std::string_view text) {
    try {
        return Endpoint::parse(text);
    } catch (const xprtrdma::Error& error) {
        throw UsageError("{}", error.what());
    }
}

Target Target::parse(std::string_view text) {
    text = trimmed(text);
    const auto* scheme = std::find_if(schemes.begin(), schemes.end(), [&](std::string_view each) {
        return lower_case(text).starts_with(each);
    });
    if (scheme == schemes.end()) {
        throw UsageError(
            "'{}' is neither a command nor a target; write nfs://host/dir, rdma://host:port or "
            "tcp://host:port, or see --help",
            text);
    }
    std::string_view rest = text.substr(scheme->size());
    std::string_view query;
    if (const auto mark = rest.rfind('?');
        rest.find('=', mark) != rest.npos || rest.ends_with("?readonly")) {
        query = rest.substr(mark + 1);
        rest = rest.substr(0, mark);
    }
    const std::size_t slash = std::min(rest.find('/'), rest.size());
    Target target{static_cast<Scheme>(scheme - schemes.begin()),
                  parse_endpoint(xprtrdma::percent_decoded(rest.substr(0, slash))),
                  xprtrdma::percent_decoded(rest.substr(slash))};
    while (target.directory.size() > 1 && target.directory.ends_with('/')) {
        target.directory.pop_back();
    }
    if (target.scheme == Scheme::nfs) {
        if (target.directory.empty()) {
            throw UsageError("'{}' names no directory; write nfs://host/dir", text);
        }
        target.url_port = std::exchange(target.server.port, {});
        apply_query(target, query);
        target.options += target.url_port ? fmt::format("nfsport={},", *target.url_port) : "";
    } else if (target.directory.size() > 1 || !query.empty()) {
        throw UsageError("'{}' has a directory or settings, which only nfs:// takes", text);
    } else if (target.scheme == Scheme::tcp && !target.server.port) {
        throw UsageError("'{}' names no port; give the one that rpcbench serve prints", text);
    } else {
        target.directory.clear();
    }
    return target;
}

std::string Target::text() const {
    return fmt::format("{}{}{}", schemes.at(static_cast<std::size_t>(scheme)),
                       Endpoint{server.host, url_port ? url_port : server.port}.text(), directory);
}

}  // namespace rpcbench
