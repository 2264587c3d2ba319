#pragma once

#include <poll.h>

#include <chrono>
#include <map>
#include <vector>

#include "base/bytes.hpp"
#include "tests/libnfs/load_stand_in.hpp"
#include "xprtrdma/libnfs.h"

namespace test {

/// XDR, written at the end and read from the start.
struct Xdr {
    std::string bytes;
    std::size_t at = 0;

    Xdr& put(std::initializer_list<std::uint32_t> words) {
        for (const std::uint32_t word : words) {
            bytes.resize(bytes.size() + 4);
            xprtrdma::store32(reinterpret_cast<std::byte*>(&bytes[bytes.size() - 4]), word);
        }
        return *this;
    }
    Xdr& put_opaque(const std::string& data) {
        put({static_cast<std::uint32_t>(data.size())});
        bytes.append(data).resize(xprtrdma::padded(bytes.size()));
        return *this;
    }
    std::string take(std::size_t length) {
        BOOST_REQUIRE_LE(at + length, bytes.size());
        return bytes.substr(std::exchange(at, at + xprtrdma::padded(length)), length);
    }
    std::uint32_t word() {
        return xprtrdma::load32(reinterpret_cast<const std::byte*>(take(4).data()));
    }
    std::string opaque() { return take(word()); }
};

/// A context of the stand-in. Like libnfs, it resends the same bytes after an end of file.
class RecordClient {
public:
    explicit RecordClient(const std::string& variant) : libnfs(load_stand_in(variant)) {}
    RecordClient(const RecordClient&) = delete;
    ~RecordClient() { libnfs.destroy(nfs); }

    void send(std::uint32_t xid, const Xdr& message) {
        const auto length = static_cast<std::uint32_t>(message.bytes.size());
        write(unanswered_[xid] = Xdr().put({last_fragment | length}).bytes + message.bytes);
    }
    /// The call will not be answered, or resent.
    void forget(std::uint32_t xid) { unanswered_.erase(xid); }

    /// A whole reply, unchecked.
    Xdr next_reply() {
        Xdr reply{read(Xdr{read(4)}.word() & ~last_fragment)};
        BOOST_REQUIRE_EQUAL(unanswered_.erase(Xdr(reply).word()), 1);
        return reply;
    }

    [[nodiscard]] std::uint64_t counter(const char* name) const {
        std::uint64_t value = 0;
        BOOST_REQUIRE(
            xprtrdma_get_counter(xprtrdma_nfs_transport(nfs), XPRTRDMA_ALL, name, &value) == 0);
        return value;
    }

    const StandIn& libnfs;
    nfs_context* const nfs = libnfs.create();

private:
    static constexpr std::uint32_t last_fragment = 0x80000000;

    void write(const std::string& record) const {
        BOOST_REQUIRE_EQUAL(libnfs.write(nfs, record.data(), record.size()), record.size());
    }
    std::string read(std::size_t length) {
        std::string bytes(length, '\0');
        // The limit only keeps a call that the server drops from hanging the test.
        const auto limit = std::chrono::steady_clock::now() + std::chrono::minutes(1);
        for (std::size_t done = 0; done < length;) {
            BOOST_REQUIRE_MESSAGE(std::chrono::steady_clock::now() < limit, "no reply came");
            const ssize_t count = libnfs.read(nfs, &bytes[done], length - done);
            if (count > 0) {
                done += count;
            } else if (count == 0) {
                BOOST_REQUIRE_EQUAL(libnfs.connect(nfs), 0);
                for (const auto& [xid, record] : unanswered_) {
                    write(record);
                }
            } else {
                BOOST_REQUIRE_EQUAL(errno, EAGAIN);
                pollfd wait{libnfs.fd(nfs), POLLIN, 0};
                poll(&wait, 1, 1000);
            }
        }
        return bytes;
    }

    std::map<std::uint32_t, std::string> unanswered_;
};

}  // namespace test
