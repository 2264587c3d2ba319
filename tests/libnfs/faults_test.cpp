// Attached contexts against a server that stalls, restarts or crashes.

#include <deque>

#include "tests/libnfs/mount.hpp"
#include "tests/libnfs/relay.hpp"
#include "tests/support/log.hpp"

using namespace test;

#ifdef LIBNFS_API_V2
extern "C" void rpc_set_resiliency(rpc_context* rpc, int reconnects, int timeout_ms, int retrans);
#endif

namespace {

/// Makes calls fail after a second, or wait again. The URL's retrans=0 will not do for libnfs
/// 6.0.2, where it makes healthy calls time out too.
void set_impatient(Context& nfs, bool impatient) {
#ifdef LIBNFS_API_V2
    rpc_set_resiliency(nfs.rpc(), -1, impatient ? 1000 : 120000, impatient ? 0 : 2);
#else
    nfs_set_timeout(nfs, impatient ? 1000 : 120000);
#endif
}

/// The server's replies are late until this ends: all its threads wait on a frozen disk.
class Stall {
public:
    Stall() {
        nfsfh* const file = disk_.file_of({});
        labctl("freeze");
        for (Transfer& write : writes_) {
            BOOST_REQUIRE_EQUAL(write.write(disk_, file, "stall", 0), 0);
        }
        do {
            BOOST_REQUIRE_EQUAL(
                nfs_fstat64_async(disk_, file, Transfer::finish, &(probe_ = {false})), 0);
            disk_.run_at_most(500ms, [&] { return probe_.done; });
        } while (probe_.done);
    }
    ~Stall() {
        labctl("thaw");
        while (!probe_.done && turn(disk_, 100) == 0) {
        }
    }

private:
    std::array<Transfer, 32> writes_;
    Transfer probe_;
    OverTcp disk_{(labctl("disk-up"), "/disk")};
};

/// A READ of a whole file, into memory that the application takes back as soon as it may.
struct Reader : OverRdma {
    explicit Reader(const std::string& options = "", int version = 3)
        : OverRdma(options, version) {}

    void start() { BOOST_REQUIRE_EQUAL(transfer.read(*this, file, buffer, 0), 0); }
    void await_sending() {
        run([&] { return status().in_flight == 1; });
    }
    void take_back() { std::fill(buffer.begin(), buffer.end(), 'x'); }
    [[nodiscard]] bool untouched() const { return buffer == Data(buffer.size(), 'x'); }

    /// Above frwr_copy, so that the server is lent the buffer itself.
    const Data data = noise(300000);
    nfsfh* const file = file_of(data);
    Data buffer = Data(data.size());
    Transfer transfer;
};

struct Outage {
    Outage() { labctl("nfsd-stop"); }
    ~Outage() { labctl("nfsd-start"); }
};

}  // namespace

BOOST_AUTO_TEST_SUITE(faults)

// One case for every way in which a call can end early, because each stall costs seconds.
BOOST_AUTO_TEST_CASE(a_late_reply_changes_no_byte_and_a_duplicate_takes_no_credit) {
    std::deque<Reader> ended;
    Reader& timed_out = ended.emplace_back();
    // Before 6, libnfs does not reconnect in NFSv4.
    Reader& soft = ended.emplace_back("soft,timeo=30,retrans=1", libnfs6 ? 4 : 3);
    Reader& detached = ended.emplace_back();
    Reader& destroyed = ended.emplace_back();
    Reader& cancelled = ended.emplace_back();
    Reader patient;
    Reader written;
    const std::uint64_t calls = patient.counter("calls");
    const std::uint64_t keys = patient.counter("registrations");
    Transfer cancelled_call{false};
    {
        const Stall stall;
        for (Reader* reader : {&timed_out, &written}) {
            set_impatient(*reader, true);
        }
        // libnfs 6 sends a call again at each timeout, and libnfs 4 gives up.
        nfs_set_timeout(patient, libnfs6 ? 1000 : -1);
        for (Reader* reader : {&timed_out, &soft, &detached, &destroyed, &patient}) {
            reader->start();
            reader->await_sending();
        }
        written.buffer = written.data;
        BOOST_REQUIRE_EQUAL(written.transfer.write(written, written.file, written.buffer, 0), 0);
        written.await_sending();
#ifdef LIBNFS_API_V2
        // 6.0.2 looks for the call in the bucket of the last reply.
        BOOST_REQUIRE_EQUAL(nfs_set_hash_size(cancelled, 1), 0);
        READ3args arguments{handle_of(cancelled.file), 0, 300000};
        const rpc_cb never = [](rpc_context*, int, void*, void* call) {
            static_cast<Transfer*>(call)->done = true;
        };
        rpc_pdu* const call = rpc_nfs3_read_task(cancelled.rpc(), never, cancelled.buffer.data(),
                                                 arguments.count, &arguments, &cancelled_call);
        cancelled.await_sending();
        BOOST_CHECK_EQUAL(rpc_cancel_pdu(cancelled.rpc(), call), 0);
        BOOST_CHECK_EQUAL(cancelled.counter("cancels"), 1);
#endif
        xprtrdma_nfs_detach(detached);
        BOOST_CHECK_LT(detached.finish(detached.transfer), 0);
        destroyed.destroy(false);
        BOOST_CHECK(destroyed.transfer.done);
        patient.run_for(libnfs6 ? 2500ms : 0ms);
        for (Reader* reader : {&timed_out, &written, &soft}) {
            BOOST_CHECK_LT(reader->finish(reader->transfer), 0);
            set_impatient(*reader, false);
        }
        BOOST_CHECK_MESSAGE(has(xprtrdma_last_error(), "timed out"), xprtrdma_last_error());
        written.take_back();
        for (Reader& reader : ended) {
            reader.take_back();
        }
#ifdef LIBNFS_API_V2
        rpc_stats stats{};
        rpc_get_stats(patient.rpc(), &stats);
        BOOST_CHECK_GE(stats.num_retransmitted, 1);
#endif
        BOOST_CHECK_EQUAL(patient.status().in_flight, 1);
    }
    nfs_set_timeout(patient, 120000);
    BOOST_CHECK_EQUAL(patient.finish(patient.transfer), patient.data.size());
    BOOST_CHECK(patient.buffer == patient.data);
    BOOST_CHECK_EQUAL(patient.counter("calls") - calls, 1);
    BOOST_CHECK_EQUAL(patient.counter("registrations") - keys, 1);
    // The server must not have fetched the WRITE's data after the application had changed it.
    for (Reader* reader : {&timed_out, &cancelled, &written}) {
        BOOST_CHECK(holds(*reader, reader->file, reader->data));
    }
    soft.run_for(200ms);
    for (const Reader& reader : ended) {
        BOOST_CHECK(reader.untouched());
    }
    BOOST_CHECK(!cancelled_call.done);
}

BOOST_AUTO_TEST_CASE(a_copy_outlives_a_restart_and_a_call_that_timed_out_is_never_sent) {
    constexpr std::size_t block = 300001;
    const Data data = noise(6 * block);
    OverRdma nfs("nconnect=2,slots=2");
    OverRdma impatient;
    const Data small = noise(100);
    nfsfh* const kept = impatient.file_of(small);
    nfsfh* const source = nfs.file_of(data);
    nfsfh* const target = nfs.file_of({});
    Data read(data.size());
    std::vector<Transfer> reads(6);
    std::vector<Transfer> writes(6);
    for (std::size_t i = 0, at = 0; i < reads.size(); ++i, at += block) {
        BOOST_REQUIRE_EQUAL(reads[i].read(nfs, source, {&read[at], block}, at), 0);
        BOOST_REQUIRE_EQUAL(writes[i].write(nfs, target, {&data[at], block}, at), 0);
    }
    nfs.finish(reads[0]);
    {
        const Outage outage;
        // A loop that does not sleep makes thousands of turns.
        BOOST_CHECK_LT(nfs.run_for(1s), 300);
        impatient.run([&] { return impatient.status().connected == 0; });
        set_impatient(impatient, true);
        BOOST_CHECK_LT(nfs_ftruncate(impatient, kept, 0), 0);
        set_impatient(impatient, false);
    }
    for (std::size_t i = 0; i < reads.size(); ++i) {
        BOOST_CHECK_EQUAL(nfs.finish(reads[i]), block);
        BOOST_CHECK_EQUAL(nfs.finish(writes[i]), block);
    }
    BOOST_CHECK(read == data);
    BOOST_CHECK(holds(nfs, target, data));
    BOOST_CHECK_GE(nfs.counter("reconnects"), 1);
    BOOST_CHECK_EQUAL(nfs.counter("resends"), 0);
    BOOST_CHECK_GE(nfs.counter("placed_bytes"), 2 * data.size());
    BOOST_CHECK(holds(impatient, kept, small));
}

BOOST_AUTO_TEST_SUITE_END()

// On the host only, since the relay carries iWARP.
BOOST_AUTO_TEST_CASE(a_call_that_keeps_breaking_its_connection_waits_and_lets_others_pass) {
    const std::string server = setting("SERVER");
    const Relay relay(std::stoi(server.substr(server.find(':') + 1)), "poisonous");
    const Warnings warnings;
    Transfer poison;
    Reader nfs("addr=" + relay.address());
    BOOST_REQUIRE_EQUAL(poison.write(nfs, nfs.file, "poisonous", 0), 0);
    for (const std::uint64_t breaks : {3, 6, 9}) {
        nfs.run([&] { return poison.done || nfs.counter("connections_lost") >= breaks; });
        nfs.start();
        BOOST_REQUIRE_EQUAL(nfs.finish(nfs.transfer), nfs.data.size());
        BOOST_CHECK(nfs.buffer == nfs.data);
    }
    BOOST_CHECK(!poison.done);
    BOOST_CHECK_EQUAL(nfs.counter("failed_calls"), 0);
    BOOST_CHECK_GE(warnings.count("MTU"), 1);
}

#ifndef LIBNFS_API_V2
BOOST_AUTO_TEST_CASE(no_call_is_lost_when_the_last_in_libnfs_queue_times_out_first) {
    Reader nfs;
    nfs.start();
    Data again(nfs.data.size());
    Transfer hasty;
    nfs_set_timeout(nfs, 1);
    BOOST_REQUIRE_EQUAL(hasty.read(nfs, nfs.file, again, 0), 0);
    // With no event, libnfs only looks for timeouts.
    for (int round = 0; round < 500 && !hasty.done; ++round) {
        usleep(10'000);
        nfs_service(nfs, 0);
    }
    BOOST_REQUIRE(hasty.done && hasty.result < 0);

    set_impatient(nfs, false);
    Transfer next;
    BOOST_REQUIRE_EQUAL(next.read(nfs, nfs.file, again, 0), 0);
    BOOST_CHECK_EQUAL(nfs.finish(nfs.transfer), nfs.data.size());
    BOOST_CHECK_EQUAL(nfs.finish(next), nfs.data.size());
    BOOST_CHECK(nfs.buffer == nfs.data && again == nfs.data);
}
#endif
