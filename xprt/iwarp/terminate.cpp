#include "xprt/iwarp/terminate.hpp"

#include <cerrno>

namespace xprtrdma::xprt::iwarp {
namespace {

const char* words_for(Cause cause) {
    switch (cause) {
    case Cause::local:
        return "a local failure";
    case Cause::source_stag:
        return "an RDMA Read with an unknown or revoked key";
    case Cause::source_bounds:
    case Cause::source_wrap:
        return "an RDMA Read out of bounds";
    case Cause::access_rights:
        return "an access that its key does not allow";
    case Cause::source_stream:
    case Cause::sink_stream:
        return "a key of another connection";
    case Cause::cannot_invalidate:
        return "a key that cannot be invalidated";
    case Cause::rdmap_version:
    case Cause::tagged_version:
    case Cause::untagged_version:
        return "an unknown protocol version";
    case Cause::opcode:
        return "an unexpected opcode";
    case Cause::malformed:
        return "a malformed message";
    case Cause::sink_stag:
        return "data for an unknown or revoked key";
    case Cause::sink_bounds:
    case Cause::sink_wrap:
        return "data out of bounds";
    case Cause::queue:
        return "an unknown queue";
    case Cause::no_buffer:
        return "a message with no buffer to receive it";
    case Cause::msn:
    case Cause::message_offset:
        return "a message out of sequence";
    case Cause::too_long:
        return "a message too long for its receive buffer";
    case Cause::crc:
        return "a bad CRC";
    }
    return "an error";
}

}  // namespace

Bytes encode_terminate(std::span<std::byte, max_terminate_size> body,
                       const Termination& termination) noexcept {
    constexpr std::uint32_t has_length_and_header = 0xc000;
    constexpr std::uint32_t has_request = 0x2000;
    std::uint32_t control = static_cast<std::uint32_t>(termination.cause) << 16;
    std::size_t size = terminate_control_size;
    if (termination.header) {
        const std::byte* header = termination.header->data();
        const std::size_t quoted = header_size(is_tagged(header));
        std::memcpy(&body[size], header, quoted);
        size += quoted;
        control |= has_length_and_header;
    }
    if (termination.request) {
        encode_read_request(&body[size], *termination.request);
        size += read_request_size;
        control |= has_request;
    }
    store32(body.data(), control);
    return body.first(size);
}

void explain(const Termination& termination, const char* peer, Fault& fault) noexcept {
    if (termination.reason != nullptr) {
        fault.set(termination.code, "closed the iWARP connection to %s: %s", peer,
                  termination.reason);
        return;
    }
    const auto number = static_cast<unsigned>(termination.cause);
    const char* words = words_for(termination.cause);
    const char* remedy =
        termination.cause == Cause::crc ? "check the network path" : "see the peer's log";
    if (termination.by_peer) {
        fault.set(ECONNABORTED, "%s ended the iWARP connection, reporting %s (Terminate %04x); %s",
                  peer, words, number, remedy);
    } else {
        fault.set(EPROTO, "closed the iWARP connection to %s, which sent %s (Terminate %04x); %s",
                  peer, words, number, remedy);
    }
}

}  // namespace xprtrdma::xprt::iwarp
