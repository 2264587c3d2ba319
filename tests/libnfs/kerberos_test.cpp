// RPCSEC_GSS against Linux's server and the lab's realm. These run in the guest.

#include <filesystem>
#include <fstream>

#include "tests/libnfs/gss_client.hpp"
#include "tests/libnfs/relay.hpp"

using namespace test;

namespace {

constexpr std::uint32_t op_getfh = 10;
constexpr std::uint32_t op_lookup = 15;
constexpr std::uint32_t op_putrootfh = 24;
constexpr std::uint32_t op_read = 25;
constexpr std::uint32_t op_write = 38;
constexpr std::array services{krb5, krb5i, krb5p};

std::string random_text(std::size_t length) {
    std::string text(length, '\0');
    arc4random_buf(text.data(), length);
    return text;
}

/// A file in the export, and the NFSv4 COMPOUNDs that use it (RFC 7530).
class KerberosFile {
public:
    KerberosFile() {
        static const int realm = std::system("labctl kerberos-up");
        BOOST_REQUIRE_EQUAL(realm, 0);
        std::ofstream(path_) << initial;
        std::filesystem::permissions(path_, std::filesystem::perms::all);
    }
    KerberosFile(const KerberosFile&) = delete;
    ~KerberosFile() { unlink(path_.c_str()); }

    [[nodiscard]] std::string stored() const {
        std::ifstream file(path_);
        return {std::istreambuf_iterator<char>(file), {}};
    }
    [[nodiscard]] Xdr compound(std::uint32_t operation) const {
        return Xdr().put({0, 0, 3, op_putrootfh, op_lookup}).put_opaque(name_).put({operation});
    }
    // These two use the anonymous stateid, and offset 0.
    [[nodiscard]] Xdr read(std::uint32_t count) const {
        return compound(op_read).put({0, 0, 0, 0, 0, 0, count});
    }
    [[nodiscard]] Xdr write(const std::string& data) const {
        return compound(op_write).put({0, 0, 0, 0, 0, 0, 0}).put_opaque(data);
    }
    /// Checks that a COMPOUND succeeded, and skips to the results of its last operation.
    static Xdr last(Xdr results) {
        BOOST_REQUIRE_EQUAL(results.word(), 0);
        results.take(32);
        return results;
    }
    static std::string data_of(const Xdr& results) {
        Xdr read = last(results);
        read.word();
        return read.opaque();
    }

    const std::string initial = random_text(100001);

private:
    std::string name_ = "kerberos-" + std::to_string(arc4random());
    std::string path_ = "/export/" + name_;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(kerberos, KerberosFile)

BOOST_AUTO_TEST_CASE(every_service_moves_data_and_only_krb5_places_it) {
    for (const Service service : services) {
        GssClient client(service, "addr=192.0.2.1");
        const std::string data = random_text(initial.size());
        Xdr written = last(client.call(4, 1, write(data)));
        BOOST_CHECK_EQUAL(written.word(), data.size());
        // It asked for UNSTABLE4, and the server has checked the signature of a FILE_SYNC4.
        BOOST_CHECK_EQUAL(written.word(), 2);
        BOOST_CHECK(stored() == data);
        BOOST_CHECK(data_of(client.call(4, 1, read(200000))) == data);
        BOOST_CHECK_EQUAL(client.counter("placed_bytes"), service == krb5 ? data.size() : 0);
    }
}

// The server has seen the lost call's sequence number, and would drop the same bytes in silence.
BOOST_AUTO_TEST_CASE(a_call_whose_reply_was_lost_is_answered_and_so_are_later_ones) {
    for (const Service service : services) {
        // The address of the guest's siw device.
        Relay relay(20049, "poisonous", "10.0.2.15");
        GssClient client(service, "provider=iwarp,addr=" + relay.address());
        const std::string small = random_text(101);
        relay.cut_at_next_reply();
        BOOST_CHECK_EQUAL(last(client.call(4, 1, write(small))).word(), small.size());
        BOOST_CHECK(stored().starts_with(small));

        const std::string large = random_text(initial.size());
        BOOST_CHECK_EQUAL(last(client.call(4, 1, write(large))).word(), large.size());
        relay.cut_at_next_reply();
        for (int i = 0; i < 3; ++i) {
            client.start(4, 1, read(200000));
        }
        for (int i = 0; i < 3; ++i) {
            BOOST_CHECK(data_of(client.finish()) == large);
        }
        BOOST_CHECK_EQUAL(client.counter("connections_lost"), 2);
        BOOST_CHECK_EQUAL(client.counter("failed_calls"), 0);
    }
}

BOOST_AUTO_TEST_CASE(calls_on_several_connections_stay_within_the_window) {
    constexpr int calls = 300;
    // Half of the 128 that Linux's server announces.
    constexpr unsigned most = 64;
    GssClient client(krb5, "addr=192.0.2.1,nconnect=4");
    for (int i = 0; i < calls; ++i) {
        client.start(4, 1, read(10));
    }
    for (int i = 0; i < calls; ++i) {
        xprtrdma_status status{};
        status.size = sizeof status;
        BOOST_REQUIRE(
            xprtrdma_get_status(xprtrdma_nfs_transport(client.nfs), XPRTRDMA_ALL, &status) == 0);
        BOOST_REQUIRE_LE(status.in_flight + status.queued, most);
        BOOST_REQUIRE(data_of(client.finish()) == initial.substr(0, 10));
    }
    BOOST_CHECK_EQUAL(client.counter("connections_lost"), 0);
}

// finish() checks the server's checksum, and the server checks the client's.
BOOST_AUTO_TEST_CASE(maxpayload_changes_no_byte_that_is_signed) {
    constexpr std::uint32_t fsinfo3 = 19;
    for (const Service service : services) {
        GssClient client(service, "addr=192.0.2.1,maxpayload=64k");
        const std::string handle = last(client.call(4, 1, compound(op_getfh))).opaque();
        // Only under krb5 can a call be divided.
        BOOST_CHECK_EQUAL(client.libnfs.readmax(client.nfs), service == krb5 ? 1 << 20 : 65536);
        BOOST_CHECK_EQUAL(client.libnfs.writemax(client.nfs), service == krb5 ? 1 << 20 : 65536);
        Xdr info = client.call(3, fsinfo3, Xdr().put_opaque(handle));
        BOOST_REQUIRE_EQUAL(info.word(), 0);
        info.take(info.word() != 0 ? 84 : 0);
        BOOST_CHECK_EQUAL(info.word(), 1 << 20);
        BOOST_CHECK(data_of(client.call(4, 1, read(70000))) == initial.substr(0, 70000));
    }
}

BOOST_AUTO_TEST_CASE(ro_sees_a_write_under_every_service) {
    for (const Service service : services) {
        GssClient client(service, "addr=192.0.2.1,ro");
        client.start(4, 1, write("changed"));
        client.next_reply();
        // Under krb5p a COMPOUND cannot be read, so every one is refused.
        const char* const cause = service == krb5p ? "ro cannot hold" : "say ro";
        BOOST_CHECK_MESSAGE(std::strstr(xprtrdma_last_error(), cause) != nullptr,
                            xprtrdma_last_error());
        GssClient reader(krb5, "addr=192.0.2.1,ro");
        BOOST_CHECK(data_of(reader.call(4, 1, read(10))) == initial.substr(0, 10));
    }
}

BOOST_AUTO_TEST_CASE(a_failure_has_the_form_that_each_service_decodes) {
    constexpr std::uint32_t nfserr_io = 5;
    constexpr std::uint32_t system_err = 5;
    for (const Service service : services) {
        GssClient client(service, "addr=192.0.2.1");
        xprtrdma_nfs_detach(client.nfs);
        client.start(4, 1, read(10));
        Xdr reply = client.next_reply();
        const std::uint32_t sequence = reply.word();
        BOOST_CHECK(reply.take(16) == Xdr().put({1, 0, 0, 0}).bytes);
        BOOST_CHECK_EQUAL(reply.word(), service == krb5p ? system_err : 0);
        if (service == krb5i) {
            Xdr body{reply.opaque()};
            BOOST_CHECK_EQUAL(reply.opaque(), "");
            BOOST_CHECK_EQUAL(body.word(), sequence);
            reply = body;
        }
        // After an error of RPC, libnfs still reads the length of a READ's data.
        BOOST_CHECK_EQUAL(reply.word(), service == krb5p ? 0 : nfserr_io);
    }
}

BOOST_AUTO_TEST_CASE(data_outside_the_signed_or_encrypted_body_is_never_sent) {
    for (const Service service : {krb5i, krb5p}) {
        GssClient client(service, "addr=192.0.2.1");
        const std::uint64_t calls = client.counter("calls");
        client.start(4, 1, write(""), "a secret");
        client.next_reply();
        BOOST_CHECK_EQUAL(client.counter("calls"), calls);
        BOOST_CHECK_MESSAGE(std::strstr(xprtrdma_last_error(), "outside what Kerberos") != nullptr,
                            xprtrdma_last_error());
        BOOST_CHECK(data_of(client.call(4, 1, read(10))) == initial.substr(0, 10));
    }
}

BOOST_AUTO_TEST_SUITE_END()
