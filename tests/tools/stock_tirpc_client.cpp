// usage: stock_tirpc_client HOST PROGRAM VERSION TCP_PORT WAY...
// Makes a CLIENT in each of libtirpc's ways, makes a NULL call, and prints the CLIENT's netid.

#include <arpa/inet.h>
#include <rpc/rpc.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

const auto nothing = reinterpret_cast<xdrproc_t>(reinterpret_cast<void (*)()>(xdr_void));

CLIENT* create(std::string_view way, const char* host, rpcprog_t program, rpcvers_t& version,
               int port) {
    sockaddr_in address{AF_INET, htons(port), {inet_addr(host)}, {}};
    netbuf peer{sizeof address, sizeof address, &address};
    const timeval limit{20, 0};
    int fd = RPC_ANYSOCK;
    if (way == "create") {
        return clnt_create(host, program, version, "udp");
    }
    if (way == "timed") {
        return clnt_create_timed(host, program, version, "tcp", &limit);
    }
    if (way == "vers") {
        return clnt_create_vers(host, program, &version, version, version + 6, "tcp");
    }
    if (way == "too_new") {
        return clnt_create_vers(host, program, &version, version + 5, version + 6, "tcp");
    }
    if (way == "tp") {
        return clnt_tp_create(host, program, version, getnetconfigent("tcp"));
    }
    if (way == "tli") {
        return clnt_tli_create(RPC_ANYFD, getnetconfigent("tcp"), &peer, program, version, 0, 0);
    }
    if (way == "tcp") {
        return clnttcp_create(&address, program, version, &fd, 0, 0);
    }
    if (way == "udp") {
        return clntudp_create(&address, program, version, limit, &fd);
    }
    return clnt_vc_create(socket(AF_INET, SOCK_STREAM, 0), &peer, program, version, 0, 0);
}

}  // namespace

int main(int argc, char** argv) {
    for (int i = 5; i < argc; ++i) {
        rpcvers_t version = std::atoi(argv[3]);
        CLIENT* const client = create(argv[i], argv[1], std::strtoul(argv[2], nullptr, 0), version,
                                      std::atoi(argv[4]));
        if (client == nullptr) {
            clnt_pcreateerror(argv[i]);
            return 1;
        }
        if (clnt_call(client, NULLPROC, nothing, nullptr, nothing, nullptr, (timeval{60, 0})) !=
            RPC_SUCCESS) {
            clnt_perror(client, argv[i]);
            return 1;
        }
        std::printf("%s %u\n", client->cl_netid != nullptr ? client->cl_netid : "socket", version);
        clnt_destroy(client);
    }
}
