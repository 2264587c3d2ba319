// A transport from xprtrdma_open, in an event loop that polls its descriptor.

#include <poll.h>

#include "tests/nfsd/server.hpp"
#include "tests/soak/session.hpp"

namespace soak {
namespace {

class NonblockingSession final : public Session {
public:
    explicit NonblockingSession(xprtrdma_transport* transport) : transport_(transport) {}

    xprtrdma_transport* transport() override { return transport_.get(); }

private:
    struct Slot {
        Lane* lane = nullptr;
        std::uint32_t xid = 0;
        std::array<char, 256> head{};
    };

    void drive(const Work& work) override {
        for (bool busy = true; busy;) {
            busy = false;
            int wait_ms = 1000;
            for (std::size_t i = 0; i < slots_.size(); ++i) {
                Lane& lane = work.file.lanes[i];
                cancel_if_due(slots_[i], lane);
                if (!lane.busy() && work.wants_call(lane)) {
                    lane.begin(work.may_cut);
                    submit(slots_[i], lane, work.file.location);
                }
                check_not_stuck(lane);
                busy = busy || lane.busy();
                wait_ms = lane.busy() && lane.call().cut == Call::Cut::cancel ? 1 : wait_ms;
            }
            // Nothing is processed unless the descriptor says so, or a lost wake-up would not show.
            pollfd wait{xprtrdma_fd(transport()), POLLIN, 0};
            if (busy && poll(&wait, 1, wait_ms) > 0) {
                check(xprtrdma_process(transport(), 0));
            }
        }
    }

    void cancel_if_due(const Slot& slot, const Lane& lane) {
        const Call& call = lane.call();
        if (lane.busy() && call.cut == Call::Cut::cancel &&
            Clock::now() >= call.started + call.after) {
            check(xprtrdma_cancel(transport(), slot.xid));
            if (lane.busy()) {
                fail(lane.name() + ": xprtrdma_cancel returned before the call had ended");
            }
        }
    }

    void submit(Slot& slot, Lane& lane, const Location& file) {
        const Call& call = lane.call();
        const auto size = static_cast<std::uint32_t>(call.buffer.size());
        const std::uint32_t procedure = call.writes ? NFSPROC3_WRITE : NFSPROC3_READ;
        slot.lane = &lane;
        slot.xid = xprtrdma_next_xid(transport());
        XDR xdr;
        xdrmem_create(&xdr, slot.head.data(), slot.head.size(), XDR_ENCODE);
        if (!(test::put(&xdr, {slot.xid, CALL, 2, NFS_PROGRAM, 3, procedure}) &&
              test::put(&xdr, {AUTH_SYS, 20, 0, 0, getuid(), getgid(), 0, AUTH_NONE, 0}) &&
              test::put_opaque(&xdr, file.handle) &&
              test::put(&xdr, {0, static_cast<std::uint32_t>(call.offset), size}) &&
              (!call.writes || test::put(&xdr, {FILE_SYNC, size})))) {
            fail("a call's header does not fit");
        }

        // The payload is in two pieces, of which either may be empty.
        static char pad[3];
        const std::size_t split = lane.dice().one_in(4) ? lane.dice().between(0, size) : size;
        const iovec message[] = {{slot.head.data(), xdr_getpos(&xdr)},
                                 {call.buffer.data(), split},
                                 {call.buffer.data() + split, size - split},
                                 {pad, (4 - size % 4) % 4}};
        xprtrdma_call request{};
        request.size = sizeof request;
        request.message = message;
        request.message_count = call.writes ? 4 : 1;
        request.destination = &message[1];
        request.destination_count = call.writes ? 0 : 2;
        request.timeout_ms = call.cut == Call::Cut::deadline ? call.after.count() / 1000 + 1 : 0;
        request.done = done;
        request.context = &slot;
        check(xprtrdma_submit(transport(), &request));
    }

    static void done(void* context, const xprtrdma_reply* reply) {
        const Slot& slot = *static_cast<Slot*>(context);
        Lane& lane = *slot.lane;
        if (reply->xid != slot.xid || !lane.busy()) {
            fail(lane.name() + ": a call ended twice");
        }
        if (reply->error == 0) {
            check_results(lane, *reply);
            lane.end(Outcome::replied);
        } else if (reply->error == (lane.call().cut == Call::Cut::cancel ? ECANCELED : ETIMEDOUT)) {
            lane.end(reply->may_have_run != 0 ? Outcome::may_have_run : Outcome::never_sent,
                     reply->error_text);
        } else {
            fail(lane.name() + ": " + reply->error_text);
        }
    }

    static void check_results(const Lane& lane, const xprtrdma_reply& reply) {
        const std::size_t size = lane.call().buffer.size();
        XDR xdr;
        xdrmem_create(&xdr, static_cast<char*>(const_cast<void*>(reply.message)) + reply.results,
                      reply.length - reply.results, XDR_DECODE);
        WRITE3res written{};
        const bool whole = lane.call().writes
                               ? xdr_WRITE3res(&xdr, &written) != 0 && written.status == NFS3_OK &&
                                     written.WRITE3res_u.resok.count == size
                               : test::get(&xdr) == NFS3_OK && reply.placed == size;
        if (reply.results == 0 || !whole) {
            fail(lane.name() + ": a call was refused or short");
        }
    }

    /// These outlive the transport, so that a callback from closing it would be caught.
    std::array<Slot, File::lane_count> slots_;
    test::Transport transport_;
};

}  // namespace

std::unique_ptr<Session> open_nonblocking(const std::string& server, const std::string& options,
                                          const Location& /*file*/) {
    xprtrdma_transport* transport = xprtrdma_open(server.c_str(), options.c_str());
    if (transport == nullptr) {
        throw std::runtime_error(xprtrdma_last_error());
    }
    return std::make_unique<NonblockingSession>(transport);
}

}  // namespace soak
