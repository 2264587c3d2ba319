#include "rpc/options/mount_options.hpp"

#include <arpa/inet.h>

#include <array>
#include <cerrno>
#include <random>

#include "base/bytes.hpp"
#include "base/text.hpp"

namespace xprtrdma::rpc {
namespace {

constexpr std::uint32_t longest_range = 1024;

// The options of mount(8), nfs(5) and VAST's client that are not in our own table. An option is
// ignored only if it can change neither data nor timing here.

/// These concern mount itself, or a part of the kernel that a program with its own NFS client does
/// not use, such as the page cache. They may have any value, and may begin with "no".
constexpr std::string_view without_effect =
    "defaults auto user users owner group fail _netdev comment suid dev exec dirsync atime "
    "diratime relatime strictatime lazytime mand iversion silent loud seclabel context fscontext "
    "defcontext rootcontext bsize namlen acl lock local_lock posix intr sharecache resvport sloppy "
    "write alignwrite clientaddr max_connect sharetransport optlockflush relmtime extend";

/// These say what happens in any case.
constexpr std::string_view already_so =
    "ac nocto lookupcache=all rdirplus rdirplus=force forcerdirplus symfollow nofsc nomigration "
    "notrunkdiscovery nosoftreval fatal_neterrors=none retry=0 mountvers=3 mountprog=100005 "
    "nfsprog=100003 xprtsec=none spread_reads spread_writes localports_failover";

/// These limit what a client may cache.
constexpr std::string_view cache_limits =
    "noac actimeo acregmin acregmax acdirmin acdirmax cto lookupcache";

/// The names of options that cannot hold, unless they are already so, and why.
constexpr std::pair<std::string_view, const char*> impossible[] = {
    {"xprtsec", "this transport has no TLS; it belongs to a kernel mount over TCP"},
    {"fsc softreval", "there is no cache here to use; leave it out"},
    {"nosymfollow nordirplus rdirplus noforcerdirplus mountvers mountprog nfsprog",
     "the program and its NFS client choose their own calls; leave it out"},
    {"migration trunkdiscovery", "only the given addresses are used; name them all in addr="},
    {"retry", "opening tries each address once; to keep trying, use bg"},
    {"fatal_neterrors", "a network that is down fails no call by itself; to end calls, use soft"},
    {"mdconnect pconnect idlexprt remoteports_offset nospread_reads nospread_writes",
     "every call may take any connection, and all are kept; use only nconnect and remoteports"},
};

bool is_among(std::string_view word, std::string_view words) {
    return std::ranges::count(list_items(words, ' '), word) > 0;
}

bool has_no_effect(const std::string& name, const std::string& value) {
    return name.starts_with("x-") || is_among(name, without_effect) ||
           (name.starts_with("no") && is_among(name.substr(2), without_effect)) ||
           is_among(value.empty() ? name : name + '=' + value, already_so);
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
    if (addresses.size() > most_connections) {
        const auto start = static_cast<std::ptrdiff_t>(std::random_device()() % addresses.size());
        std::rotate(addresses.begin(), addresses.begin() + start, addresses.end());
        addresses.resize(most_connections);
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
        {"fg", "nobg"},         {"softerr", "soft"},  {"rw", "noro"},
    };
    const std::string word = lower_case(item);
    for (const auto& [theirs, ours] : synonyms) {
        if (word == theirs) {
            return ours;
        }
    }
    // Vendors' own clients take more connections, and their lines ask for them.
    const std::size_t equals = word.find('=');
    if (equals != word.npos && trimmed(std::string_view(word).substr(0, equals)) == "nconnect") {
        static_assert(most_connections == 16);
        const std::string_view digits = trimmed(item.substr(equals + 1));
        std::uint32_t count = 0;
        const bool whole = std::from_chars(digits.begin(), digits.end(), count).ptr == digits.end();
        excess_nconnect_ = whole && count > most_connections ? count : 0;
        return excess_nconnect_ != 0 ? "nconnect=16" : item;
    }
    return item;
}

bool MountOptions::take(std::string_view item, Options& options) {
    const std::size_t equals = item.find('=');
    const std::string name = lower_case(trimmed(item.substr(0, equals)));
    const std::string_view typed = equals == item.npos ? "" : trimmed(item.substr(equals + 1));
    const std::string value = lower_case(typed);
    Expected& expected = options.expected;

    if (has_no_effect(name, value)) {
        unused_.append(unused_.empty() ? "" : ",").append(item);
    } else if (name == "vers" || name == "nfsvers" || is_among(name, "v2 v3 v4 v4.0 v4.1 v4.2")) {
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
    } else if (name == "remoteports") {
        remote_ports_ = value == "dns" ? std::vector<std::string>() : parse_ports(item, typed);
    } else if (name == "localports") {
        local_ports_ = parse_ports(item, typed);
    } else if (name == "mountaddr" || name == "mounthost") {
        options.mount_address = typed;
    } else if (name == "mountproto") {
        mounts_by_udp_ = value.starts_with("udp");
    } else if (is_among(name, cache_limits)) {
        options.may_cache = false;
        uncached_ = uncached_ || name == "noac";
    } else {
        for (const auto& [names, why] : impossible) {
            if (is_among(name, names)) {
                refuse(item, why);
            }
        }
        return false;
    }
    return true;
}

void MountOptions::finish(Options& options) const {
    // /proc/mounts has an addr= as well, and has it last.
    if (remote_ports_) {
        options.addresses = *remote_ports_;
        options.spread = remote_ports_->empty();
    }
    if (!local_ports_.empty()) {
        options.source_addresses = local_ports_;
    }
    std::string& version = options.expected.nfs_version;
    if (!minor_version_.empty() && (version.empty() || version == "4")) {
        version = "4." + minor_version_;
    }
    // MOUNT is reached over TCP, and its port for UDP may be another program's there.
    if (mounts_by_udp_) {
        options.mount_port = 0;
    }
    options.sync = options.sync || uncached_;
    const Log log(options.transport.log);
    if (excess_nconnect_ != 0 && options.nconnect == most_connections) {
        log.say(Level::warning, "using %u connections, which is the most, in place of nconnect=%u",
                most_connections, excess_nconnect_);
    }
    if (!unused_.empty()) {
        log.say(Level::info, "these options belong to the file system, and have no effect here: %s",
                unused_.c_str());
    }
}

}  // namespace xprtrdma::rpc
