// One CLIENT, shared by a thread for each lane. A call is cancelled with pthread_cancel.

#include <optional>
#include <thread>

#include "tests/nfsd/server.hpp"
#include "tests/soak/session.hpp"
#include "tests/support/thread.hpp"

namespace soak {
namespace {

class TirpcSession final : public Session {
public:
    explicit TirpcSession(CLIENT* client) : client_(client) {
        client->cl_auth = authunix_create_default();
    }

    xprtrdma_transport* transport() override { return clnt_rdma_transport(client_.get()); }

private:
    void drive(const Work& work) override {
        const test::Handle file{work.file.location.handle};
        std::vector<std::jthread> threads;
        for (Lane& lane : work.file.lanes) {
            threads.emplace_back([&, mine = &lane] {
                while (work.wants_call(*mine)) {
                    mine->begin(work.may_cut);
                    finish(*mine, file);
                }
            });
        }
    }

    void finish(Lane& lane, const test::Handle& file) {
        const Call& call = lane.call();
        const bool placed = !lane.dice().one_in(4);
        std::optional<clnt_stat> status;
        const auto make_call = [&] {
            status = call.writes ? write(lane, file) : read(lane, file, placed);
        };
        if (call.cut == Call::Cut::cancel) {
            test::CancellableThread caller(make_call);
            std::this_thread::sleep_for(call.after);
            caller.cancel();
        } else {
            make_call();
        }

        if (!status) {
            lane.end(Outcome::may_have_run);
        } else if (*status == RPC_SUCCESS) {
            lane.end(Outcome::replied);
        } else if (call.cut == Call::Cut::deadline &&
                   (*status == RPC_CANTSEND || *status == RPC_TIMEDOUT)) {
            lane.end(*status == RPC_CANTSEND ? Outcome::never_sent : Outcome::may_have_run);
        } else {
            fail(lane.name() + ": " + clnt_sperrno(*status) + ": " + this->status().last_error);
        }
    }

    clnt_stat write(const Lane& lane, const test::Handle& file) {
        const Call& call = lane.call();
        const auto size = static_cast<u_int>(call.buffer.size());
        WRITE3args arguments{file.get(), call.offset, size, FILE_SYNC, {size, call.buffer.data()}};
        WRITE3res result{};
        const clnt_stat status = test::call(
            client_.get(), NFSPROC3_WRITE,
            [&](XDR* xdr) { return xdr_WRITE3args(xdr, &arguments); },
            [&](XDR* xdr) { return xdr_WRITE3res(xdr, &result); }, timeout_of(call));
        if (status == RPC_SUCCESS &&
            (result.status != NFS3_OK || result.WRITE3res_u.resok.count != size)) {
            fail(lane.name() + ": a WRITE was refused or short: " + std::to_string(result.status));
        }
        return status;
    }

    clnt_stat read(const Lane& lane, const test::Handle& file, bool placed) {
        const Call& call = lane.call();
        const auto size = static_cast<u_int>(call.buffer.size());
        READ3args arguments{file.get(), call.offset, size};
        READ3res result{};
        auto& data = result.READ3res_u.resok.data;
        data.data_val = call.buffer.data();
        if (placed) {
            check(clnt_rdma_set_destination(client_.get(), call.buffer.data(), size));
        }
        const clnt_stat status = test::call(
            client_.get(), NFSPROC3_READ, [&](XDR* xdr) { return xdr_READ3args(xdr, &arguments); },
            [&](XDR* xdr) { return xdr_READ3res(xdr, &result); }, timeout_of(call));
        if (status == RPC_SUCCESS && (result.status != NFS3_OK || data.data_len != size)) {
            fail(lane.name() + ": a READ was refused or short: " + std::to_string(result.status));
        }
        return status;
    }

    static timeval timeout_of(const Call& call) {
        // A timeout of zero would mean that no reply is wanted.
        return call.cut == Call::Cut::deadline ? timeval{0, call.after.count() + 1000}
                                               : timeval{stuck_after.count(), 0};
    }

    test::Clnt client_;
};

}  // namespace

std::unique_ptr<Session> open_tirpc(const std::string& server, const std::string& options,
                                    const Location& /*file*/) {
    CLIENT* client = clnt_rdma_create(server.c_str(), NFS_PROGRAM, 3, options.c_str());
    if (client == nullptr) {
        throw std::runtime_error(xprtrdma_last_error());
    }
    return std::make_unique<TirpcSession>(client);
}

}  // namespace soak
