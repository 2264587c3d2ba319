#include "rpc/client/tcp_choice.hpp"

#include <atomic>
#include <cerrno>

#include "base/text.hpp"
#include "rpc/publish/files.hpp"

namespace xprtrdma::rpc {
namespace {

std::atomic<std::uint64_t> fallbacks = 0;

}  // namespace

bool may_fall_back(const Options& options, const Fault& cause) noexcept {
    // EINVAL, ESHUTDOWN and EDEADLK are the program's own mistakes, which TCP must not hide.
    const int code = cause.code();
    return options.fallback == Fallback::tcp && code != EINVAL && code != ESHUTDOWN &&
           code != EDEADLK;
}

Error without_fallback(const Fault& cause) noexcept {
    const int code = cause.code();
    if (code != ENODEV && code != EHOSTUNREACH && code != EACCES) {
        return Error(cause);
    }
    return {code, "%s; or let the program use TCP, with fallback=tcp", cause.text()};
}

Fault tcp_explanation(const Fault& cause) noexcept {
    Fault explanation;
    if (cause) {
        explanation.set(EPROTONOSUPPORT, "the calls use TCP, by fallback=tcp: %s", cause.text());
    } else {
        explanation.set(EPROTONOSUPPORT, "the calls use TCP, by proto=tcp");
    }
    return explanation;
}

void note_tcp(const Options& options, const std::string& host, const Fault& cause) noexcept {
    const Log log(options.transport.log);
    if (cause) {
        ++fallbacks;
        log.say(Level::warning, "falling back to TCP for %s: %s", host.c_str(), cause.text());
    } else {
        log.say(Level::info, "using TCP for %s, by proto=tcp", host.c_str());
    }
    using publish::Carrier;
    const Carrier carrier = cause ? Carrier::tcp_by_fallback : Carrier::tcp_by_choice;
    if (const auto lease = options.publish ? publish::Lease::take(host, carrier, log) : nullptr) {
        set_text(lease->figures().error, cause.text());
    }
}

std::uint64_t tcp_fallbacks() noexcept {
    return fallbacks;
}

}  // namespace xprtrdma::rpc
