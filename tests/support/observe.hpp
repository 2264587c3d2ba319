#pragma once

// What tests of the public interface look at.

#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <filesystem>
#include <string>
#include <vector>

#include "base/xdrproc.hpp"
#include "tests/support/pattern.hpp"
#include "xprtrdma/tirpc.h"

namespace test {

using Data = std::vector<char>;
using xprtrdma::as_xdrproc;

inline bool contains(const std::string& text, const std::string& part) {
    return text.find(part) != std::string::npos;
}

inline std::uint64_t counter(xprtrdma_transport* transport, const char* name,
                             int connection = XPRTRDMA_ALL) {
    std::uint64_t value = 0;
    BOOST_REQUIRE_MESSAGE(xprtrdma_get_counter(transport, connection, name, &value) == 0, name);
    return value;
}

/// How far each counter has moved since this was made.
class Change {
public:
    explicit Change(xprtrdma_transport* transport) : transport_(transport) {
        for (std::size_t i = 0; xprtrdma_counter_name(i) != nullptr; ++i) {
            start_.push_back(counter(transport, xprtrdma_counter_name(i)));
        }
    }
    std::uint64_t operator[](const std::string& name) const {
        const std::uint64_t now = counter(transport_, name.c_str());
        std::size_t i = 0;
        while (name != xprtrdma_counter_name(i)) {
            ++i;
        }
        return now - start_[i];
    }

private:
    xprtrdma_transport* transport_;
    std::vector<std::uint64_t> start_;
};

inline xprtrdma_status status_of(xprtrdma_transport* transport, int connection = XPRTRDMA_ALL) {
    xprtrdma_status status{};
    status.size = sizeof status;
    BOOST_REQUIRE_EQUAL(xprtrdma_get_status(transport, connection, &status), 0);
    return status;
}

inline std::ptrdiff_t open_descriptors() {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

struct DestroyClient {
    void operator()(CLIENT* client) const {
        auth_destroy(client->cl_auth);
        clnt_destroy(client);
    }
};
using Clnt = std::unique_ptr<CLIENT, DestroyClient>;

struct CloseTransport {
    void operator()(xprtrdma_transport* transport) const { xprtrdma_close(transport); }
};
using Transport = std::unique_ptr<xprtrdma_transport, CloseTransport>;

/// clnt_call with functions of an XDR stream for the arguments and the results.
using Routine = std::function<bool(XDR*)>;
inline clnt_stat call(CLIENT* client, std::uint32_t procedure, Routine encode, Routine decode,
                      timeval timeout = {60, 0}) {
    bool_t (*const run)(XDR*, Routine*) = [](XDR* xdr, Routine* routine) -> bool_t {
        return !*routine || (*routine)(xdr);
    };
    const xdrproc_t proc = as_xdrproc(run);
    return clnt_call(client, procedure, proc, reinterpret_cast<caddr_t>(&encode), proc,
                     reinterpret_cast<caddr_t>(&decode), timeout);
}

inline bool put(XDR* xdr, std::initializer_list<std::uint32_t> words) {
    return std::all_of(words.begin(), words.end(),
                       [&](std::uint32_t word) { return xdr_uint32_t(xdr, &word) != 0; });
}

/// As an opaque<>.
template <typename Text>
bool put_opaque(XDR* xdr, const Text& bytes) {
    char* data = const_cast<char*>(bytes.data());
    auto length = static_cast<u_int>(bytes.size());
    return xdr_bytes(xdr, &data, &length, ~0U) != 0;
}

/// All ones if the stream has ended.
inline std::uint32_t get(XDR* xdr) {
    std::uint32_t word = 0;
    return xdr_uint32_t(xdr, &word) != 0 ? word : ~0U;
}

inline bool expect(XDR* xdr, std::initializer_list<std::uint32_t> words) {
    return std::all_of(words.begin(), words.end(),
                       [&](std::uint32_t word) { return get(xdr) == word; });
}

inline bool skip(XDR* xdr, std::size_t bytes) {
    return xdr_setpos(xdr, xdr_getpos(xdr) + bytes) != 0;
}

/// An opaque<> that is no longer than `into` is; it does not move `into`.
inline bool get_opaque(XDR* xdr, Data& into) {
    char* data = into.data();
    u_int length = 0;
    const bool got = xdr_bytes(xdr, &data, &length, into.size()) != 0;
    into.resize(got ? length : 0);
    return got;
}

/// What a routine encodes.
inline Data encoded(const Routine& encode, std::size_t room = 1024) {
    Data data(room);
    XDR xdr;
    xdrmem_create(&xdr, data.data(), data.size(), XDR_ENCODE);
    BOOST_REQUIRE(encode(&xdr));
    data.resize(xdr_getpos(&xdr));
    return data;
}

}  // namespace test
