#include "rpc/options/table.hpp"

#include <array>
#include <charconv>

#include "base/quantity.hpp"
#include "xprt/wire/private_data.hpp"

namespace xprtrdma::rpc {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;
using Deciseconds = std::chrono::duration<std::int64_t, std::deci>;

/// The member at the end of `path`, counted in `Unit`.
template <typename Unit, auto... path>
constexpr Place member{
    [](const Options& options) {
        const auto value = (options.*....*path);
        if constexpr (std::is_void_v<Unit>) {
            return static_cast<std::uint64_t>(value);
        } else {
            return static_cast<std::uint64_t>(std::chrono::duration_cast<Unit>(value).count());
        }
    },
    [](Options& options, std::uint64_t value) {
        auto& target = (options.*....*path);
        if constexpr (std::is_void_v<Unit>) {
            target = static_cast<std::remove_reference_t<decltype(target)>>(value);
        } else {
            target = Unit(value);
        }
    }};

template <auto field, typename Unit = void>
constexpr Place top = member<Unit, field>;
template <auto field, typename Unit = void>
constexpr Place transport = member<Unit, &Options::transport, field>;
template <auto field>
constexpr Place memory = member<void, &Options::transport, &xprt::Settings::memory, field>;
template <auto field>
constexpr Place provider = member<void, &Options::provider_settings, field>;

constexpr Place soft{[](const Options& options) { return std::uint64_t{!options.transport.hard}; },
                     [](Options& options, std::uint64_t on) { options.transport.hard = on == 0; }};

constexpr Place async{[](const Options& options) { return std::uint64_t{!options.sync}; },
                      [](Options& options, std::uint64_t on) { options.sync = on == 0; }};

/// Whoever names a size gets that size, whatever the server could carry.
constexpr Place max_payload{
    [](const Options& options) { return std::uint64_t{options.transport.memory.max_payload}; },
    [](Options& options, std::uint64_t size) {
        options.transport.memory.max_payload = size;
        options.transport.memory.payload_may_grow = false;
    }};

constexpr Values flag{Form::flag};
constexpr Values addresses{Form::addresses, 1, most_connections};

/// In the order of the enumeration that they name.
constexpr Values words(std::string_view list) {
    return {Form::word, 0, 0, list};
}
constexpr Values number(std::uint64_t least, std::uint64_t most, std::string_view unit = {}) {
    return {Form::number, least, most, unit};
}
constexpr Values size(std::uint64_t least, std::uint64_t most) {
    return {Form::size, least, most};
}

constexpr std::uint64_t gib = 1024 * mib;
constexpr std::uint64_t longest_message = 4 * mib + 4 * kib;

using xprt::Settings;

// clang-format off
constexpr Option table[] = {
    {"strategy", words("auto|frwr|fmr|prereg|bounce"), memory<&mr::Settings::strategy>,
     "How memory is lent to the server.", true},
    {"provider", words("verbs|iwarp"), top<&Options::provider>,
     "An RDMA device, or iWARP over a TCP socket.", true},
    {"proto", words("rdma|rdma6|tcp|tcp6"), top<&Options::protocol>,
     "tcp leaves this server on libnfs's or libtirpc's own TCP. The address decides the IP version."},
    {"fallback", words("none|tcp"), top<&Options::fallback>,
     "tcp acts as proto=tcp, but only if the first RDMA connection cannot be made."},
    {"bg", flag, top<&Options::background>,
     "Opening returns at once, and calls queue until there is a connection."},
    {"port", number(0, 65535), top<&Options::port>,
     "The port of an address that names none; 0 means 20049, or with proto=tcp the usual one."},
    {"nfsport", number(0, 65535), top<&Options::url_port>,
     "A URL's port. It is the port for TCP, and for RDMA too unless it is 2049 or port is given."},
    {"mountport", number(0, 65535), top<&Options::mount_port>,
     "libnfs only: MOUNT's TCP port; 0 asks portmap."},
    {"addr", addresses, {.list = &Options::addresses},
     "The server's addresses, dialled instead of the host."},
    {"srcaddr", addresses, {.list = &Options::source_addresses},
     "The local addresses to connect from, or the names of their interfaces."},
    {"nconnect", number(1, most_connections), top<&Options::nconnect>,
     "Connections to keep.", true},
    {"tos", number(0, 255), provider<&xprt::ProviderSettings::tos>,
     "The IP type of service; 0 leaves the system's.", true},
    {"ack_timeout", number(0, 31), provider<&xprt::ProviderSettings::ack_timeout>,
     "InfiniBand and RoCE resend a packet after 4.096 us * 2^N; 0 leaves the system's.", true},
    {"relaxed_ordering", flag, provider<&xprt::ProviderSettings::relaxed_ordering>,
     "An adapter may reorder its writes to a payload, which some hosts need for full speed.", true},
    {"hard", flag, transport<&Settings::hard>,
     "Resend an unanswered call until its own deadline, waiting longer each time."},
    {"soft", flag, soft,
     "Fail a call timeo * (retrans + 1) after it was submitted; the opposite of hard."},
    {"ro", flag, top<&Options::read_only>,
     "Calls that would change the export fail with EROFS, unsent."},
    {"sync", flag, top<&Options::sync>,
     "libnfs only: every WRITE is on stable storage before it succeeds."},
    {"async", flag, async,
     "libnfs only: WRITEs may stay unstable, and a flush or close fails if some may have been lost."},
    {"timeo", number(1, 864000, "tenths of a second"), transport<&Settings::timeo, Deciseconds>,
     "How long to wait for a reply, or as a server for a stalled client, before disconnecting.", true},
    {"retrans", number(0, 1000), transport<&Settings::retrans>,
     "How many more periods of timeo a soft call gets.", true},
    {"connect_timeout", {Form::seconds, 1, 3600'000, "seconds"},
     transport<&Settings::connect_timeout, milliseconds>,
     "How long connecting to one address may take, resolving its route included.", true},
    {"resend", flag, top<&Options::resend>,
     "Resend calls to undeclared programs after a lost connection."},
    {"slots", number(1, 1024), transport<&Settings::slots>,
     "Calls in flight on each connection: the credits asked for, or granted.", true},
    {"maxqueue", number(1, 1048576), transport<&Settings::max_queue>,
     "Unfinished calls, sent or not."},
    {"inline", {Form::kibibytes, xprt::min_inline_size, xprt::max_inline_size},
     transport<&Settings::inline_size>,
     "The longest message to send or receive without chunks, if the peer agrees.", true},
    {"peer_inline", {Form::kibibytes, xprt::min_inline_size, xprt::max_inline_size},
     transport<&Settings::peer_inline_size>,
     "The size of the server's buffers, if it does not say; inline is still the limit."},
    {"maxpayload", size(4 * kib, mr::largest_payload), max_payload,
     "The largest payload of one call. If it is not given, NFS gets up to 4m where that is safe."},
    {"rsize", size(0, gib), top<&Options::read_size>,
     "The size to which NFS READs over RDMA are kept, from 1k to maxpayload; 0 means maxpayload."},
    {"wsize", size(0, gib), top<&Options::write_size>,
     "The size to which NFS WRITEs over RDMA are kept, from 1k to maxpayload; 0 means maxpayload."},
    {"maxreply", size(0, longest_message), top<&Options::max_reply>,
     "Room for a reply that has no known bound; 0 means inline only."},
    {"maxpinned", size(mib, 1024 * gib), memory<&mr::Settings::max_pinned>,
     "How far the pools may grow; beyond it, calls queue.", true},
    {"frwr_copy", size(0, 4 * mib), memory<&mr::Settings::frwr_copy>,
     "With frwr, unregistered payloads up to this size are copied.", true},
    {"fmr_copy", size(0, 4 * mib), memory<&mr::Settings::fmr_copy>,
     "With fmr, unregistered payloads up to this size are copied.", true},
    {"prereg_copy", size(0, 4 * mib), memory<&mr::Settings::prereg_copy>,
     "With prereg, unregistered payloads up to this size are copied.", true},
    {"bounce_copy", size(0, 4 * mib), memory<&mr::Settings::bounce_copy>,
     "With bounce, payloads up to this size are copied, even registered ones.", true},
    {"remoteinv", flag, memory<&mr::Settings::remote_invalidation>,
     "Use remote invalidation (RFC 8797) where both ends can.", true},
    {"pad", flag, transport<&Settings::pad>,
     "Chunks include their XDR pad, for servers that need it."},
    {"crc", words("auto|on|off"), provider<&xprt::ProviderSettings::crc>,
     "Whether provider=iwarp asks for a CRC; auto does, except on loopback.", true},
    {"busy_poll", number(0, 1000000, "microseconds"), top<&Options::busy_poll, microseconds>,
     "How long a wait spins before it sleeps.", true},
    {"callback_slots", number(1, 64), transport<&Settings::callback_slots>,
     "Calls from the server in flight, once a callback program is served.", true},
    {"maxconn", number(1, 65536), transport<&Settings::max_connections>,
     "Servers only: the most connections."},
    {"maxmsg", size(kib, longest_message), transport<&Settings::max_message>,
     "Servers only: the longest RPC call or reply."},
    {"inplace", flag, top<&Options::in_place>,
     "Servers only: results stay valid until svc_sendreply returns, which can save a copy."},
    {"batch", flag, top<&Options::batch>,
     "Servers only: replies may wait for the calls that came with theirs, and leave together."},
    {"publish", flag, top<&Options::publish>,
     "Keep this transport's figures where xprtrdma-stat finds them.", true},
    {"log", words("off|error|warning|info|debug"), transport<&Settings::log>,
     "What is printed on standard error.", true},
};
// clang-format on

std::string text_of(Form form, std::uint64_t value) {
    if (form == Form::seconds) {
        std::array<char, 32> text{};
        const double seconds = static_cast<double>(value) / 1000;
        return {text.data(), std::to_chars(text.begin(), text.end(), seconds).ptr};
    }
    return form == Form::size || form == Form::kibibytes ? size_text(value) : std::to_string(value);
}

}  // namespace

std::span<const Option> option_table() noexcept {
    return table;
}

std::string Option::range() const {
    std::string text;
    if (values.form == Form::flag) {
        return "on or off";
    }
    if (values.form == Form::word) {
        const auto list = list_items(values.text, '|');
        for (const std::string_view& word : list) {
            text.append(text.empty() ? "" : &word == &list.back() ? " or " : ", ").append(word);
        }
        return text;
    }
    text = text_of(values.form, values.least) + " to " + text_of(values.form, values.most);
    if (values.form == Form::kibibytes) {
        text += " in steps of 1k";
    } else if (values.form == Form::addresses) {
        text += " addresses, joined by +";
    } else if (!values.text.empty()) {
        text.append(" ").append(values.text);
    }
    return text;
}

std::string Option::value(const Options& options) const {
    if (values.form == Form::addresses) {
        std::string text;
        for (const std::string& address : options.*place.list) {
            text.append(text.empty() ? "" : "+").append(address);
        }
        return text;
    }
    const std::uint64_t held = place.get(options);
    if (values.form == Form::flag) {
        return held != 0 ? "on" : "off";
    }
    if (values.form == Form::word) {
        return std::string(list_items(values.text, '|').at(held));
    }
    return text_of(values.form, held);
}

}  // namespace xprtrdma::rpc
