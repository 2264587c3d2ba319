#pragma once

// An RPCSEC_GSS client (RFC 2203) on the stand-in. Like libnfs it numbers a call once, and checks a
// reply's verifier against its own number. A call's XID is that number.

#include <gssapi/gssapi.h>

#include "tests/libnfs/record_client.hpp"

namespace test {

enum Service : std::uint32_t { krb5 = 1, krb5i, krb5p };

class GssClient : public RecordClient {
public:
    GssClient(Service service, const std::string& options)
        : RecordClient("kerberos"), service_(service) {
        BOOST_REQUIRE_EQUAL(xprtrdma_nfs_attach(nfs, options.c_str()), 0);
        BOOST_REQUIRE_MESSAGE(libnfs.connect(nfs) == 0, xprtrdma_last_error());
        establish();
        // A mount's first reply shows the library which security context is in use.
        call(4, 0, {});
    }
    ~GssClient() { libnfs.gss_delete(&context_); }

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

private:
    static constexpr std::uint32_t rpcsec_gss = 6;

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

    Service service_;
    gss_ctx_id_t context_ = nullptr;
    std::string handle_;
    std::uint32_t sequence_ = 0;
};

}  // namespace test
