#pragma once

// An RPCSEC_GSS client (RFC 2203) on the stand-in. Like libnfs it numbers a call once, resends the
// same bytes after an end of file, and checks a reply's verifier against its own number.

#include <gssapi/gssapi.h>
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

enum Service : std::uint32_t { krb5 = 1, krb5i, krb5p };

class GssClient {
public:
    GssClient(Service service, const std::string& options) : service_(service) {
        BOOST_REQUIRE_EQUAL(xprtrdma_nfs_attach(nfs, options.c_str()), 0);
        BOOST_REQUIRE_MESSAGE(libnfs.connect(nfs) == 0, xprtrdma_last_error());
        establish();
        // A mount's first reply shows the library which security context is in use.
        call(4, 0, {});
    }
    GssClient(const GssClient&) = delete;
    ~GssClient() {
        libnfs.gss_delete(&context_);
        libnfs.destroy(nfs);
    }

    /// `stray` follows the call unprotected, as the data of libnfs's WRITEs does.
    void start(std::uint32_t version, std::uint32_t procedure, const Xdr& arguments,
               const std::string& stray = "") {
        Xdr message = header(version, procedure, 0, ++sequence_);
        const std::string verifier = checksum(message.bytes);
        message.put({rpcsec_gss}).put_opaque(verifier);
        const std::string body = Xdr().put({sequence_}).bytes + arguments.bytes;
        if (service_ == krb5) {
            message.bytes += arguments.bytes;
        } else if (service_ == krb5i) {
            message.put_opaque(body).put_opaque(checksum(body));
        } else {
            message.put_opaque(transform(libnfs.gss_wrap, body));
        }
        message.bytes += stray;
        send(sequence_, message);
    }

    /// The results in the next reply, which must be the server's own.
    Xdr finish() {
        Xdr reply = next_reply();
        const std::uint32_t sequence = reply.word();
        BOOST_REQUIRE(reply.take(12) == Xdr().put({1, 0, rpcsec_gss}).bytes);
        BOOST_REQUIRE(verify(Xdr().put({sequence}).bytes, reply.opaque()));
        BOOST_REQUIRE_EQUAL(reply.word(), 0);
        if (service_ == krb5) {
            return reply;
        }
        std::string body = reply.opaque();
        if (service_ == krb5i) {
            BOOST_REQUIRE(verify(body, reply.opaque()));
        } else {
            body = transform(libnfs.gss_unwrap, body);
        }
        return {body, 4};
    }

    Xdr call(std::uint32_t version, std::uint32_t procedure, const Xdr& arguments) {
        start(version, procedure, arguments);
        return finish();
    }

    /// A whole reply, unchecked. Its XID is its call's sequence number.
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

    const StandIn& libnfs = load_stand_in("kerberos");
    nfs_context* const nfs = libnfs.create();

private:
    static constexpr std::uint32_t rpcsec_gss = 6;
    static constexpr std::uint32_t last_fragment = 0x80000000;

    static gss_buffer_desc buffer(const std::string& bytes) {
        return {bytes.size(), const_cast<char*>(bytes.data())};
    }
    [[nodiscard]] std::string release(gss_buffer_desc& token) const {
        std::string bytes(static_cast<const char*>(token.value), token.length);
        libnfs.gss_release(&token);
        return bytes;
    }
    std::string transform(StandIn::GssFunction* function, const std::string& bytes) const {
        gss_buffer_desc input = buffer(bytes);
        gss_buffer_desc output{};
        BOOST_REQUIRE_EQUAL(function(context_, &input, &output), 0);
        return release(output);
    }
    [[nodiscard]] std::string checksum(const std::string& bytes) const {
        return transform(libnfs.gss_get_mic, bytes);
    }
    [[nodiscard]] bool verify(const std::string& bytes, const std::string& checksum) const {
        gss_buffer_desc message = buffer(bytes);
        gss_buffer_desc mic = buffer(checksum);
        return libnfs.gss_verify_mic(context_, &message, &mic) == 0;
    }

    [[nodiscard]] Xdr header(std::uint32_t version, std::uint32_t procedure,
                             std::uint32_t gss_procedure, std::uint32_t sequence) const {
        Xdr credential;
        credential.put({1, gss_procedure, sequence, service_}).put_opaque(handle_);
        return Xdr()
            .put({sequence, 0, 2, 100003, version, procedure, rpcsec_gss})
            .put_opaque(credential.bytes);
    }

    void establish() {
        OM_uint32 minor = 0;
        const std::string server = "nfs@srv.lab.test";
        gss_buffer_desc text = buffer(server);
        gss_name_t name = nullptr;
        BOOST_REQUIRE_EQUAL(gss_import_name(&minor, &text, GSS_C_NT_HOSTBASED_SERVICE, &name), 0);
        const auto step = [&](const std::string& from_server, OM_uint32 status) {
            gss_buffer_desc input = buffer(from_server);
            gss_buffer_desc output{};
            BOOST_REQUIRE_EQUAL(
                gss_init_sec_context(&minor, nullptr, &context_, name, nullptr, GSS_C_MUTUAL_FLAG,
                                     0, nullptr, &input, nullptr, &output, nullptr, nullptr),
                status);
            return release(output);
        };
        send(0, header(4, 0, 1, 0).put({0, 0}).put_opaque(step("", GSS_S_CONTINUE_NEEDED)));
        Xdr reply = next_reply();
        reply.take(16);
        reply.opaque();
        BOOST_REQUIRE_EQUAL(reply.word(), 0);
        handle_ = reply.opaque();
        reply.take(12);
        step(reply.opaque(), GSS_S_COMPLETE);
        gss_release_name(&minor, &name);
    }

    void send(std::uint32_t xid, const Xdr& message) {
        const auto length = static_cast<std::uint32_t>(message.bytes.size());
        write(unanswered_[xid] = Xdr().put({last_fragment | length}).bytes + message.bytes);
    }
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

    Service service_;
    gss_ctx_id_t context_ = nullptr;
    std::string handle_;
    std::uint32_t sequence_ = 0;
    std::map<std::uint32_t, std::string> unanswered_;
};

}  // namespace test
