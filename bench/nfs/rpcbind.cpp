#include "bench/nfs/rpcbind.hpp"

#include <charconv>
#include <optional>
#include <string>
#include <string_view>

#include "bench/nfs/xdr.hpp"

namespace rpcbench {
namespace {

/// A universal address ends in the two bytes of the port, as in 192.0.2.1.8.1 (RFC 5665 §5.2.3).
std::optional<std::uint16_t> port_in(std::string_view address) {
    unsigned port = 0;
    for (const unsigned shift : {0U, 8U}) {
        const std::size_t dot = address.rfind('.');
        if (dot == address.npos) {
            return {};
        }
        std::uint8_t byte = 0;
        const auto [end, error] = std::from_chars(address.begin() + dot + 1, address.end(), byte);
        if (error != std::errc() || end != address.end()) {
            return {};
        }
        port |= unsigned{byte} << shift;
        address = address.substr(0, dot);
    }
    return static_cast<std::uint16_t>(port);
}

/// Version 2, which knows only IPv4.
PortLookup get_port(CLIENT* rpcbind, rpcprog_t program, rpcvers_t version, timeval timeout) {
    pmap wanted{program, version, IPPROTO_TCP, 0};
    std::uint32_t port = 0;
    const clnt_stat status = clnt_call(rpcbind, PMAPPROC_GETPORT, as_xdrproc(xdr_pmap), &wanted,
                                       as_xdrproc(xdr_uint32_t), &port, timeout);
    return {port > UINT16_MAX ? RPC_N2AXLATEFAILURE : status, static_cast<std::uint16_t>(port)};
}

/// Versions 3 and 4.
PortLookup get_address(CLIENT* rpcbind, rpcprog_t program, rpcvers_t version, std::string netid,
                       timeval timeout) {
    std::string empty;
    rpcb wanted{program, version, netid.data(), empty.data(), empty.data()};
    char* answer = nullptr;
    const clnt_stat status = clnt_call(rpcbind, RPCBPROC_GETADDR, as_xdrproc(xdr_rpcb), &wanted,
                                       as_xdrproc(xdr_wrapstring), &answer, timeout);
    const std::string address = status == RPC_SUCCESS && answer != nullptr ? answer : "";
    xdr_free(as_xdrproc(xdr_wrapstring), &answer);
    if (address.empty()) {
        return {status, 0};
    }
    const auto port = port_in(address);
    return {port ? RPC_SUCCESS : RPC_N2AXLATEFAILURE, port.value_or(0)};
}

}  // namespace

PortLookup ask_rpcbind(CLIENT* rpcbind, rpcprog_t program, rpcvers_t version, timeval timeout) {
    netbuf peer{};
    clnt_control(rpcbind, CLGET_SVC_ADDR, &peer);
    const bool ipv6 = static_cast<const sockaddr*>(peer.buf)->sa_family == AF_INET6;

    // Over IPv4, Linux's client asks in version 2, so that is the one that every server has.
    PortLookup found{RPC_PROGVERSMISMATCH};
    for (rpcvers_t protocol = ipv6 ? RPCBVERS : PMAPVERS;
         protocol <= RPCBVERS4 && found.status == RPC_PROGVERSMISMATCH; ++protocol) {
        clnt_control(rpcbind, CLSET_VERS, &protocol);
        found = protocol == PMAPVERS
                    ? get_port(rpcbind, program, version, timeout)
                    : get_address(rpcbind, program, version, ipv6 ? "tcp6" : "tcp", timeout);
    }
    if (found.status == RPC_SUCCESS && found.port == 0) {
        found.status = RPC_PROGNOTREGISTERED;
    }
    return found;
}

}  // namespace rpcbench
