// A libnfs context in an event loop. libnfs 4 cannot cancel, so it cuts calls by its timeout alone.

#include <fcntl.h>

#include <climits>
#include <stdexcept>

#include "tests/libnfs/versions.hpp"
#include "tests/soak/session.hpp"
#include "xprtrdma/libnfs.h"

namespace soak {
namespace {

class LibnfsSession final : public Session {
public:
    LibnfsSession(const std::string& server, const std::string& options, const Location& file) {
        nfs_url* url = nfs_parse_url_dir(
            nfs(), "nfs://server/path?mountport=20048&nfsport=2049&auto-traverse-mounts=0");
        if (url == nullptr) {
            throw std::runtime_error(nfs_get_error(nfs()));
        }
        nfs_destroy_url(url);
        check(xprtrdma_nfs_attach(nfs(), (options + ",addr=" + server).c_str()));
        if (nfs_mount(nfs(), "127.0.0.1", file.exported.c_str()) != 0) {
            throw std::runtime_error(nfs_get_error(nfs()));
        }
    }

    xprtrdma_transport* transport() override { return xprtrdma_nfs_transport(nfs()); }

private:
    /// Replaces the result of a transfer that has been seen to end. A second callback changes it.
    static constexpr int seen = INT_MIN;

    struct Slot {
        /// They take turns, so that a second callback is not taken for the next call's.
        std::array<test::Transfer, 2> transfers{{{true, seen}, {true, seen}}};
        std::size_t turn = 0;
    };

    nfs_context* nfs() { return nfs_.get(); }

    void require(bool ok) {
        if (!ok) {
            const char* why = nfs_get_error(nfs());
            fail(std::string("libnfs: ") + (why != nullptr ? why : "no reason given"));
        }
    }

    void set_timeout(std::chrono::milliseconds time) {
        nfs_set_timeout(nfs(), static_cast<int>(time.count()));
    }

    void drive(const Work& work) override {
        const Location& location = work.file.location;
        nfsfh* file = nullptr;
        set_timeout(stuck_after);
        require(nfs_open(nfs(), &location.path[location.exported.size()], O_RDWR, &file) == 0);
        for (bool busy = true; busy;) {
            busy = false;
            for (std::size_t i = 0; i < slots_.size(); ++i) {
                Lane& lane = work.file.lanes[i];
                collect(slots_[i], lane);
                if (!lane.busy() && work.wants_call(lane)) {
                    lane.begin(work.may_cut, false);
                    start(slots_[i], lane.call(), file);
                }
                check_not_stuck(lane);
                busy = busy || lane.busy();
            }
            require(!busy || test::turn(nfs(), 100) == 0);
        }
        set_timeout(stuck_after);
        require(nfs_close(nfs(), file) == 0);
    }

    void start(Slot& slot, const Call& call, nfsfh* file) {
        using namespace std::chrono;
        set_timeout(call.cut == Call::Cut::never ? 2 * stuck_after
                                                 : duration_cast<milliseconds>(call.after) + 1ms);
        slot.turn = 1 - slot.turn;
        test::Transfer& transfer = slot.transfers[slot.turn];
        require((call.writes ? transfer.write(nfs(), file, call.buffer, call.offset)
                             : transfer.read(nfs(), file, call.buffer, call.offset)) == 0);
    }

    static void collect(Slot& slot, Lane& lane) {
        test::Transfer& transfer = slot.transfers[slot.turn];
        if (lane.busy() && transfer.done) {
            const int result = std::exchange(transfer.result, seen);
            if (result >= 0 && static_cast<std::size_t>(result) != lane.call().buffer.size()) {
                fail(lane.name() + ": a call was short");
            }
            lane.end(result >= 0 ? Outcome::replied : Outcome::may_have_run, xprtrdma_last_error());
        }
        for (const test::Transfer& each : slot.transfers) {
            if (each.done && each.result != seen) {
                fail(lane.name() + ": a call ended twice");
            }
        }
    }

    std::array<Slot, File::lane_count> slots_;
    std::unique_ptr<nfs_context, decltype(&nfs_destroy_context)> nfs_{nfs_init_context(),
                                                                      nfs_destroy_context};
};

}  // namespace

std::unique_ptr<Session> open_libnfs(const std::string& server, const std::string& options,
                                     const Location& file) {
    return std::make_unique<LibnfsSession>(server, options, file);
}

}  // namespace soak
