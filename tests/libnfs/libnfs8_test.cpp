// The stand-in for libnfs 8, in real sessions with Linux's server (RFC 8881, RFC 7862). These run
// in the guest.

#include <filesystem>
#include <fstream>
#include <optional>

#include "tests/libnfs/record_client.hpp"
#include "tests/libnfs/relay.hpp"
#include "tests/support/child.hpp"

namespace test::eight {
namespace {

enum Status : std::uint32_t { ok = 0, io_error = 5, read_only = 30 };
constexpr std::uint32_t file_sync = 2;

/// A session with two slots, and a file. As libnfs does, it spends a sequence ID on every call that
/// it writes, and asks the server to keep no reply.
class Session : public RecordClient {
public:
    Session(std::uint32_t minor, const std::string& options, const std::string& url = "")
        : RecordClient("eight"), minor_(minor) {
        arc4random_buf(initial.data(), initial.size());
        store(initial);
        std::filesystem::permissions(path_, std::filesystem::perms::all);
        libnfs.parse_url(nfs, url.c_str());
        BOOST_REQUIRE_EQUAL(xprtrdma_nfs_attach(nfs, options.c_str()), 0);
        BOOST_REQUIRE_MESSAGE(libnfs.connect(nfs) == 0, xprtrdma_last_error());

        // EXCHANGE_ID with SP4_NONE, and CREATE_SESSION.
        Xdr client = alone(Xdr().put({42, 0, 0}).put_opaque(name_).put({0, 0, 0}));
        Xdr create = Xdr().put({43});
        create.bytes += client.take(12);
        const std::initializer_list<std::uint32_t> channel{0, 8 << 20, 8 << 20, 0, 64, 2, 0};
        id_ = alone(create.put({0}).put(channel).put(channel).put({0, 0})).take(16);
    }
    ~Session() { unlink(path_.c_str()); }

    // Operations on the file, with the anonymous stateid and offset 0.
    static Xdr on_file(std::uint32_t operation) { return Xdr().put({operation, 0, 0, 0, 0, 0, 0}); }
    static Xdr read(std::size_t count) {
        return on_file(25).put({static_cast<std::uint32_t>(count)});
    }
    static Xdr write(const std::string& data) { return on_file(38).put({0}).put_opaque(data); }

    [[nodiscard]] std::uint32_t next_xid() const { return xid_ + 1; }
    void start(const Xdr& operation, std::uint32_t slot = 0) {
        Xdr operations = Xdr().put({53});
        operations.bytes += id_;
        operations.put({++sequence_ids_.at(slot), slot, 1, 0, 24, 15}).put_opaque(name_);
        send_compound(4, operations.bytes + operation.bytes);
    }
    /// The next reply's status. `results` is then at those of its last operation.
    std::uint32_t finish() {
        results = next_reply();
        results.take(24);
        const std::uint32_t status = results.word();
        results.take(status == ok ? 8 + 44 + 8 + 8 + 8 : 0);
        return status;
    }
    std::uint32_t call(const Xdr& operation, std::uint32_t slot = 0) {
        start(operation, slot);
        return finish();
    }
    std::string read_back(std::uint32_t slot = 0) {
        BOOST_REQUIRE_EQUAL(call(read(initial.size()), slot), ok);
        results.word();
        return results.opaque();
    }
    /// What libnfs sends after a reconnect of its own.
    void bind_connection() {
        Xdr bind = Xdr().put({41});
        bind.bytes += id_;
        alone(bind.put({1, 0}));
    }
    void store(const std::string& data) {
        initial = data;
        std::ofstream(path_) << initial;
    }
    [[nodiscard]] std::string stored() const {
        std::ifstream file(path_);
        return {std::istreambuf_iterator<char>(file), {}};
    }

    std::string initial = std::string(60001, '\0');
    Xdr results;

private:
    void send_compound(std::uint32_t count, const std::string& operations) {
        // AUTH_SYS, for root.
        Xdr message = Xdr().put({++xid_, 0, 2, 100003, 4, 1, 1, 20, 0, 0, 0, 0, 0, 0, 0});
        message.put({0, minor_, count}).bytes += operations;
        send(xid_, message);
    }
    /// The results of an operation that needs no slot, and must succeed.
    Xdr alone(const Xdr& operation) {
        send_compound(1, operation.bytes);
        Xdr reply = next_reply();
        reply.take(24);
        BOOST_REQUIRE_EQUAL(reply.word(), ok);
        reply.take(16);
        return reply;
    }

    std::uint32_t minor_;
    std::string name_ = "libnfs8-" + std::to_string(arc4random());
    std::string path_ = "/export/" + name_;
    std::string id_;
    std::uint32_t xid_ = arc4random();
    std::array<std::uint32_t, 2> sequence_ids_{};
};

/// To the guest's siw device.
struct Relayed {
    std::optional<Relay> relay{std::in_place, 20049, "poisonous", "10.0.2.15"};
    const std::string url = "?nfsport=" + relay->port();
};

}  // namespace

BOOST_AUTO_TEST_SUITE(libnfs8)

BOOST_FIXTURE_TEST_CASE(a_url_that_says_rdma_gets_our_transport_at_its_port, Relayed) {
    Session session(1, "provider=iwarp", url + "&proto=rdma");
    BOOST_CHECK(session.read_back() == session.initial);
    BOOST_CHECK_EQUAL(session.counter("calls"), 3);
}

BOOST_AUTO_TEST_CASE(payloads_are_lent_and_writes_are_stable_on_any_connection) {
    for (const std::uint32_t minor : {1, 2}) {
        Session session(minor, "addr=192.0.2.1,nconnect=2");
        for (const char letter : {'a', 'b', 'c', 'd'}) {
            const std::string data(session.initial.size(), letter);
            void* const writing = session.libnfs.start(session.nfs, session.next_xid(), nullptr);
            BOOST_REQUIRE_EQUAL(session.call(Session::write(data)), ok);
            session.libnfs.end(writing, false);
            BOOST_CHECK_EQUAL(session.results.word(), data.size());
            BOOST_CHECK_EQUAL(session.results.word(), file_sync);

            // The test reads the reply into other memory, so only the transport fills this.
            std::string placed(data.size(), '\0');
            const iovec destination{placed.data(), placed.size()};
            void* const reading =
                session.libnfs.start(session.nfs, session.next_xid(), &destination);
            BOOST_CHECK(session.read_back() == data);
            session.libnfs.end(reading, false);
            BOOST_CHECK(placed == data);
        }
    }
}

BOOST_AUTO_TEST_CASE(ro_refuses_what_nfs42_can_change_and_the_slot_goes_on) {
    for (const char* options : {"ro,addr=192.0.2.1", "ro,proto=tcp,port=2049"}) {
        Session session(2, options);
        const Xdr allocate = Session::on_file(59).put({0, 1 << 20});
        const Xdr deallocate = Session::on_file(62).put({0, 4096});
        // The first call in a slot is refused, and then two in a row.
        BOOST_CHECK_EQUAL(session.call(Session::write("x")), read_only);
        BOOST_CHECK(session.read_back() == session.initial);
        BOOST_CHECK_EQUAL(session.call(allocate), read_only);
        BOOST_CHECK_EQUAL(session.call(deallocate), read_only);
        for (const std::uint32_t slot : {0, 1, 0}) {
            BOOST_CHECK(session.read_back(slot) == session.initial);
        }
        BOOST_CHECK(session.stored() == session.initial);
    }
}

// A second piece with the same sequence ID would be taken for a resend of the first, and not be
// run.
BOOST_AUTO_TEST_CASE(a_call_beyond_maxpayload_is_carried_whole_and_the_slot_goes_on) {
    Session session(2, "addr=192.0.2.1,maxpayload=64k");
    std::string data(200001, '\0');
    arc4random_buf(data.data(), data.size());
    BOOST_REQUIRE_EQUAL(session.call(Session::write(data)), ok);
    BOOST_CHECK_EQUAL(session.results.word(), data.size());
    BOOST_CHECK(session.stored() == data);
    session.initial = data;
    BOOST_CHECK(session.read_back() == data);
    BOOST_CHECK_EQUAL(session.counter("calls"), 2 + 4 + 4);
}

// The server gives 1 MiB and no end of file.
BOOST_AUTO_TEST_CASE(a_read_that_the_server_cuts_short_is_continued) {
    Session session(1, "addr=192.0.2.1,maxpayload=4m");
    session.store(std::string((1 << 20) + 5000, 'x') + "end");
    BOOST_CHECK(session.read_back() == session.initial);
    BOOST_CHECK_EQUAL(session.counter("calls"), 2 + 2);
}

BOOST_FIXTURE_TEST_CASE(a_call_in_pieces_goes_on_from_the_piece_that_was_lost, Relayed) {
    Session session(2, "provider=iwarp,rsize=1024", url);
    session.store(session.initial.substr(0, 3000));
    session.start(Session::read(3000));
    pollfd first_reply{xprtrdma_fd(xprtrdma_nfs_transport(session.nfs)), POLLIN, 0};
    BOOST_REQUIRE_EQUAL(poll(&first_reply, 1, 60000), 1);
    relay->cut_at_next_reply();
    BOOST_REQUIRE_EQUAL(session.finish(), ok);
    session.results.word();
    BOOST_CHECK(session.results.opaque() == session.initial);
    BOOST_CHECK_EQUAL(session.counter("connections_lost"), 1);
    // The session's two, the three pieces, and the server's word that it has run the second.
    BOOST_CHECK_EQUAL(session.counter("replies"), 2 + 3 + 1);
}

BOOST_FIXTURE_TEST_CASE(a_call_whose_reply_was_lost_is_run_again_only_if_that_is_harmless,
                        Relayed) {
    constexpr std::uint32_t retry_uncached_rep = 10068;
    Session session(2, "provider=iwarp", url);
    relay->cut_at_next_reply();
    BOOST_CHECK_EQUAL(session.call(Session::write("written")), ok);
    BOOST_CHECK(session.stored().starts_with("written"));
    session.bind_connection();

    relay->cut_at_next_reply();
    BOOST_CHECK(session.read_back() == session.stored());

    // The resend has its slot and its ID, so the server knows that it has run this DEALLOCATE.
    relay->cut_at_next_reply();
    BOOST_CHECK_EQUAL(session.call(Session::on_file(62).put({0, 4})), retry_uncached_rep);
    BOOST_CHECK(session.read_back().starts_with(std::string(4, '\0') + "ten"));
    BOOST_CHECK_EQUAL(session.counter("connections_lost"), 3);
}

// As after daemon(). The WRITE waits for the only credit, so the server never sees its ID.
BOOST_AUTO_TEST_CASE(a_child_goes_on_with_the_calls_and_the_slots_of_its_parent) {
    Session session(2, "addr=192.0.2.1,slots=1");
    session.start(Session::read(1000));
    session.start(Session::write("the parent's"), 1);
    pollfd reply{xprtrdma_fd(xprtrdma_nfs_transport(session.nfs)), POLLIN, 0};
    BOOST_REQUIRE_EQUAL(poll(&reply, 1, 60000), 1);
    BOOST_CHECK(in_child([&] {
        // The WRITE is refused at once, and the READ has to be run again.
        BOOST_CHECK_EQUAL(session.finish(), io_error);
        BOOST_REQUIRE_EQUAL(session.finish(), ok);
        session.results.word();
        BOOST_CHECK(session.results.opaque() == session.initial.substr(0, 1000));
        return session.read_back(1) == session.initial;
    }));
}

BOOST_AUTO_TEST_CASE(a_call_that_is_cancelled_unsent_leaves_no_gap_in_its_slot) {
    Session session(2, "addr=192.0.2.1,slots=1");
    session.start(Session::read(1));
    // It waits for the only credit.
    const std::uint32_t xid = session.next_xid();
    void* const call = session.libnfs.start(session.nfs, xid, nullptr);
    session.start(Session::write("cancelled"), 1);
    session.libnfs.end(call, true);
    session.forget(xid);
    BOOST_CHECK_EQUAL(session.finish(), ok);
    BOOST_CHECK(session.read_back(1) == session.initial);
}

// After NFS4ERR_DELAY, libnfs gives the same call a new XID and a new sequence ID, unannounced.
BOOST_AUTO_TEST_CASE(a_call_may_be_repeated_under_another_xid) {
    Session session(2, "addr=192.0.2.1");
    void* const call = session.libnfs.start(session.nfs, session.next_xid(), nullptr);
    BOOST_CHECK_EQUAL(session.call(Session::write("first")), ok);
    BOOST_CHECK_EQUAL(session.call(Session::write("again")), ok);
    session.libnfs.end(call, false);
    BOOST_CHECK(session.read_back().starts_with("again"));
}

// libnfs 8 tries again after an errno that a network may cause, and its next connect would succeed.
BOOST_FIXTURE_TEST_CASE(it_gives_up_when_autoreconnect_is_spent, Relayed) {
    Session session(2, "provider=iwarp", url + "&autoreconnect=2");
    relay.reset();
    char byte = 0;
    for (int turn = 0; session.libnfs.read(session.nfs, &byte, 1) != 0; ++turn) {
        BOOST_REQUIRE_LT(turn, 1000);
        pollfd wait{session.libnfs.fd(session.nfs), POLLIN, 0};
        poll(&wait, 1, 100);
    }
    BOOST_CHECK_EQUAL(session.libnfs.reconnect(session.nfs), -1);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace test::eight
