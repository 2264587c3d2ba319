#pragma once

#include <netinet/in.h>

#include <boost/test/unit_test.hpp>
#include <string>

#include "base/descriptor.hpp"

namespace test {

/// A loopback port on which nothing answers: it refuses, or if `listening` stays silent.
struct DeadPort {
    explicit DeadPort(bool listening = false) {
        sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
        socklen_t size = sizeof address;
        auto* const generic = reinterpret_cast<sockaddr*>(&address);
        BOOST_REQUIRE(bind(held.get(), generic, size) == 0 &&
                      getsockname(held.get(), generic, &size) == 0 &&
                      (!listening || listen(held.get(), 4) == 0));
        port = std::to_string(ntohs(address.sin_port));
        option = "addr=127.0.0.1:" + port;
    }

    xprtrdma::Descriptor held{socket(AF_INET, SOCK_STREAM, 0)};
    std::string port;
    std::string option;
};

}  // namespace test
