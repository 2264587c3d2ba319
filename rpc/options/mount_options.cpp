#include "rpc/options/mount_options.hpp"

#include <arpa/inet.h>

#include <array>
#include <cerrno>
#include <random>

#include "base/bytes.hpp"
#include "base/text.hpp"

namespace xprtrdma::rpc {
namespace {

/// As many as addr= and srcaddr= take.
constexpr std::size_t most_addresses = 16;
constexpr std::uint32_t longest_range = 1024;

/// The options of mount(8), nfs(5) and VAST's client that say nothing about the transport. Each may
/// also begin with "no".
constexpr std::string_view for_the_file_system =
    "rw ro defaults auto user users owner group fail _netdev comment suid dev exec sync async "
    "dirsync atime diratime relatime strictatime lazytime mand iversion silent loud symfollow "
    "seclabel context fscontext defcontext rootcontext "
    "rsize wsize bsize namlen ac acregmin acregmax acdirmin acdirmax actimeo cto lookupcache "
    "rdirplus acl lock local_lock posix intr fsc sharecache resvport sloppy retry softreval write "
    "alignwrite migration clientaddr max_connect trunkdiscovery fatal_neterrors "
    "mountaddr mounthost mountproto mountvers mountprog nfsprog "
    "spread_reads spread_writes mdconnect pconnect localports_failover remoteports_offset idlexprt "
    "forcerdirplus sharetransport optlockflush relmtime extend";

bool is_among(std::string_view word, std::string_view words) {
    return std::ranges::count(list_items(words, ' '), word) > 0;
}

bool belongs_to_file_system(std::string_view name) {
    return name.starts_with("x-") || is_among(name, for_the_file_system) ||
           (name.starts_with("no") && is_among(name.substr(2), for_the_file_system));
}

[[noreturn]] void refuse(std::string_view item, const char* why) {
    throw Error(EINVAL, "bad option '%s': %s", shortened(item).c_str(), why);
}

/// Appends the addresses of "192.0.2.1-192.0.2.8". False if `text` is no range: a name can have a
/// hyphen too.
bool expand_range(std::string_view text, int family, std::vector<std::string>& addresses) {
    const std::size_t hyphen = text.find('-');
    std::array<std::byte, sizeof(in6_addr)> first{};
    std::array<std::byte, sizeof(in6_addr)> last{};
    const auto parse = [&](std::string_view half, std::byte* into) {
        return inet_pton(family, std::string(trimmed(half)).c_str(), into) == 1;
    };
    if (hyphen == text.npos || !parse(text.substr(0, hyphen), first.data()) ||
        !parse(text.substr(hyphen + 1), last.data())) {
        return false;
    }
    const std::size_t low_word = family == AF_INET ? 0 : sizeof(in6_addr) - 4;
    const std::uint32_t from = load32(&first[low_word]);
    const std::uint32_t to = load32(&last[low_word]);
    if (!std::equal(first.data(), &first[low_word], last.data()) || to < from ||
        to - from >= longest_range) {
        refuse(text, "a range runs upwards, through at most 1024 addresses");
    }
    for (std::uint32_t step = 0; step <= to - from; ++step) {
        store32(&first[low_word], from + step);
        std::array<char, INET6_ADDRSTRLEN> address{};
        addresses.emplace_back(inet_ntop(family, first.data(), address.data(), address.size()));
    }
    return true;
}

/// VAST's form: addresses and ranges, joined by ~.
std::vector<std::string> parse_ports(std::string_view item, std::string_view value) {
    std::vector<std::string> addresses;
    for (const std::string_view part : list_items(value, '~')) {
        if (!expand_range(part, AF_INET, addresses) && !expand_range(part, AF_INET6, addresses)) {
            addresses.emplace_back(part);
        }
    }
    if (addresses.empty()) {
        refuse(item, "it takes addresses and ranges joined by ~, as in 192.0.2.1-192.0.2.8");
    }
    // A random part of a large pool, so that many clients together use all of it.
    if (addresses.size() > most_addresses) {
        const auto start = static_cast<std::ptrdiff_t>(std::random_device()() % addresses.size());
        std::rotate(addresses.begin(), addresses.begin() + start, addresses.end());
        addresses.resize(most_addresses);
    }
    return addresses;
}

std::vector<std::string> parse_securities(std::string_view item, std::string_view value) {
    std::vector<std::string> securities;
    for (const std::string_view word : list_items(value, ':')) {
        securities.emplace_back(word == "null" ? "none" : word);
    }
    const auto known = [](const std::string& word) {
        return is_among(word, "none sys krb5 krb5i krb5p");
    };
    if (securities.empty() || !std::ranges::all_of(securities, known)) {
        refuse(item, "sec takes none, sys, krb5, krb5i or krb5p, or several joined by colons");
    }
    return securities;
}

}  // namespace

std::vector<std::string_view> MountOptions::items_of(std::string_view line) {
    std::vector<std::string_view> items;
    bool quoted = false;
    for (const std::string_view piece : list_items(line, ',')) {
        if (quoted) {
            items.back() = {items.back().begin(), piece.end()};
        } else {
            items.push_back(piece);
        }
        quoted = quoted != (std::ranges::count(piece, '"') % 2 == 1);
    }
    if (quoted) {
        refuse(items.back(), "its quote does not end");
    }
    return items;
}

std::string_view MountOptions::in_our_words(std::string_view item) {
    constexpr std::pair<std::string_view, std::string_view> synonyms[] = {
        {"rdma", "proto=rdma"}, {"tcp", "proto=tcp"}, {"udp", "proto=udp"},
        {"fg", "nobg"},         {"softerr", "soft"},
    };
    const std::string word = lower_case(item);
    for (const auto& [theirs, ours] : synonyms) {
        if (word == theirs) {
            return ours;
        }
    }
    return item;
}

bool MountOptions::take(std::string_view item, Expected& expected) {
    const std::size_t equals = item.find('=');
    const std::string name = lower_case(trimmed(item.substr(0, equals)));
    const std::string_view typed = equals == item.npos ? "" : trimmed(item.substr(equals + 1));
    const std::string value = lower_case(typed);

    if (name == "vers" || name == "nfsvers" || is_among(name, "v2 v3 v4 v4.0 v4.1 v4.2")) {
        expected.nfs_version = name.ends_with("vers") ? value : name.substr(1);
        if (!is_among(expected.nfs_version, "2 3 4 4.0 4.1 4.2")) {
            refuse(item, "vers takes 2, 3, 4, 4.0, 4.1 or 4.2");
        }
    } else if (name == "minorversion") {
        minor_version_ = value;
        if (!is_among(value, "0 1 2")) {
            refuse(item, "minorversion takes 0, 1 or 2");
        }
    } else if (name == "sec") {
        expected.securities = parse_securities(item, value);
    } else if (name == "remoteports" && value != "dns") {
        remote_ports_ = parse_ports(item, typed);
    } else if (name == "localports") {
        local_ports_ = parse_ports(item, typed);
    } else if (name == "xprtsec" && value != "none") {
        refuse(item, "this transport has no TLS; it belongs to a kernel mount over TCP");
    } else if (belongs_to_file_system(name) || name == "xprtsec" || name == "remoteports") {
        unused_.append(unused_.empty() ? "" : ",").append(item);
    } else {
        return false;
    }
    return true;
}

void MountOptions::finish(Options& options) const {
    // /proc/mounts has an addr= as well, and has it last.
    if (!remote_ports_.empty()) {
        options.addresses = remote_ports_;
    }
    if (!local_ports_.empty()) {
        options.source_addresses = local_ports_;
    }
    std::string& version = options.expected.nfs_version;
    if (!minor_version_.empty() && (version.empty() || version == "4")) {
        version = "4." + minor_version_;
    }
    if (!unused_.empty()) {
        Log(options.transport.log)
            .say(Level::info,
                 "these options belong to the file system, and have no effect here: %s",
                 unused_.c_str());
    }
}

}  // namespace xprtrdma::rpc
