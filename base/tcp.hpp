#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/time.h>

#include <cerrno>
#include <chrono>

#include "base/address.hpp"
#include "base/descriptor.hpp"
#include "base/fault.hpp"

namespace xprtrdma {

inline timeval as_timeval(std::chrono::nanoseconds time) noexcept {
    const auto micros = std::chrono::ceil<std::chrono::microseconds>(time).count();
    return {static_cast<time_t>(micros / 1'000'000), static_cast<suseconds_t>(micros % 1'000'000)};
}

/// A blocking socket that is connected to `server`. `prepare` gets the socket first, to bind it.
/// Throws Error, whose text ends in `remedy` if the server does not answer within `limit`.
template <typename Prepare>
Descriptor connect_tcp(const Address& server, std::chrono::nanoseconds limit, const char* remedy,
                       Prepare prepare) {
    Descriptor stream(socket(server.family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (!stream) {
        throw Error(errno, "cannot make a socket for %s: %s", server.text().c_str(),
                    describe(errno));
    }
    prepare(stream.get());
    const int on = 1;
    setsockopt(stream.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    const auto limit_sends = [&](timeval time) {
        setsockopt(stream.get(), SOL_SOCKET, SO_SNDTIMEO, &time, sizeof time);
    };
    limit_sends(as_timeval(limit));
    if (connect(stream.get(), server.get(), server.size()) != 0) {
        const int code = errno == EINPROGRESS ? ETIMEDOUT : errno;
        throw Error(code, "cannot connect to %s over TCP: %s; %s", server.text().c_str(),
                    describe(code), remedy);
    }
    limit_sends({});
    return stream;
}

}  // namespace xprtrdma
