// Makes the calls through clnt_call(), with one thread for each slot and one CLIENT for them all.
// RDMA and TCP differ only in how the CLIENT was made, and in that TCP has no use for a READ's
// destination.

#include <endian.h>

#include <cstring>
#include <thread>
#include <vector>

#include <nfs3.h>

#include "bench/load/driver.hpp"
#include "bench/nfs/client.hpp"

namespace rpcbench {
namespace {

/// clnt_call() must have a deadline. This one is so long that the options hard and soft decide when
/// a call fails.
constexpr timeval one_day{86400, 0};

/// Like xdr_READ3res, but refuses data longer than the data_len that the caller set. rpcgen's
/// routine would overrun the buffer.
bool_t decode_read_result(XDR* xdr, READ3res* result) {
    READ3resok& ok = result->READ3res_u.resok;
    return xdr_nfsstat3(xdr, &result->status) && xdr_post_op_attr(xdr, &ok.file_attributes) &&
           (result->status != NFS3_OK ||
            (xdr_count3(xdr, &ok.count) && xdr_bool(xdr, &ok.eof) &&
             xdr_bytes(xdr, &ok.data.data_val, &ok.data.data_len, ok.data.data_len) &&
             ok.data.data_len == ok.count));
}

class TirpcDriver final : public Driver {
public:
    TirpcDriver(const Target& target, const std::string& options, TestFile file)
        : file_(std::move(file)),
          client_(connect_client(target, options)),
          transport_(target.scheme == Scheme::tcp ? nullptr : clnt_rdma_transport(client_.get())) {}

    [[nodiscard]] xprtrdma_transport* transport() const override { return transport_; }

    void run(std::span<Slot> slots, Meter& meter, Slot::Phase phase) override {
        // Each thread first waits for this mutex, so that creating the threads is not measured.
        std::mutex start_barrier;
        bool all_made = false;
        std::vector<std::jthread> threads;
        std::unique_lock held(start_barrier);
        for (Slot& slot : slots.subspan(1)) {
            threads.emplace_back([&, own = &slot] {
                std::unique_lock{start_barrier}.unlock();
                if (all_made) {
                    work(*own, meter, phase);
                }
            });
        }
        all_made = true;
        meter.start();
        held.unlock();
        work(slots.front(), meter, phase);
    }

private:
    void work(Slot& slot, Meter& meter, Slot::Phase phase) const {
        std::string bytes = file_.handle;
        const nfs_fh3 handle{{static_cast<u_int>(bytes.size()), bytes.data()}};
        const stable_how stable = slot.stable(phase) ? FILE_SYNC : UNSTABLE;
        for (bool has_call = slot.begin(meter, phase); has_call;) {
            if (file_.synthetic) {
                const std::uint64_t stamp = htobe64(slot.request().stamp);
                std::memcpy(bytes.data(), &stamp, sizeof stamp);
            }
            const Op op = slot.request().op;
            has_call = op == Op::null    ? call_null(slot)
                       : op == Op::read  ? call_read(slot, handle)
                       : op == Op::write ? call_write(slot, handle, stable)
                                         : call_getattr(slot, handle);
        }
    }

    bool call_null(Slot& slot) const {
        const clnt_stat status = clnt_call(client_.get(), NFSPROC3_NULL, as_xdrproc(xdr_void),
                                           nullptr, as_xdrproc(xdr_void), nullptr, one_day);
        return status == RPC_SUCCESS ? slot.replied(NFS3_OK, 0) : failed(slot, status);
    }

    bool call_getattr(Slot& slot, const nfs_fh3& handle) const {
        GETATTR3args arguments{handle};
        GETATTR3res result;
        const clnt_stat status =
            clnt_call(client_.get(), NFSPROC3_GETATTR, as_xdrproc(xdr_GETATTR3args), &arguments,
                      as_xdrproc(xdr_GETATTR3res), &result, one_day);
        return status == RPC_SUCCESS ? slot.replied(result.status, 0) : failed(slot, status);
    }

    bool call_read(Slot& slot, const nfs_fh3& handle) const {
        const auto size = static_cast<count3>(slot.buffer().size());
        READ3args arguments{handle, slot.request().offset, size};
        READ3res result;
        READ3resok& ok = result.READ3res_u.resok;
        ok.count = 0;
        ok.data = {size, slot.buffer().data()};
        if (transport_ != nullptr &&
            clnt_rdma_set_destination(client_.get(), slot.buffer().data(), size) < 0) {
            return slot.failed(xprtrdma_last_error());
        }
        const clnt_stat status =
            clnt_call(client_.get(), NFSPROC3_READ, as_xdrproc(xdr_READ3args), &arguments,
                      as_xdrproc(decode_read_result), &result, one_day);
        return status == RPC_SUCCESS ? slot.replied(result.status, ok.count) : failed(slot, status);
    }

    bool call_write(Slot& slot, const nfs_fh3& handle, stable_how stable) const {
        const auto size = static_cast<count3>(slot.buffer().size());
        WRITE3args arguments{
            handle, slot.request().offset, size, stable, {size, slot.buffer().data()}};
        WRITE3res result;
        WRITE3resok& ok = result.WRITE3res_u.resok;
        ok.count = 0;
        const clnt_stat status =
            clnt_call(client_.get(), NFSPROC3_WRITE, as_xdrproc(xdr_WRITE3args), &arguments,
                      as_xdrproc(xdr_WRITE3res), &result, one_day);
        return status == RPC_SUCCESS ? slot.replied(result.status, ok.count) : failed(slot, status);
    }

    bool failed(Slot& slot, clnt_stat status) const {
        rpc_err error{};
        if (transport_ != nullptr && (status == RPC_CANTSEND || status == RPC_CANTRECV)) {
            clnt_geterr(client_.get(), &error);
        }
        return slot.failed(explain_call(client_.get(), status), error.re_errno);
    }

    TestFile file_;
    Owned<CLIENT> client_;
    xprtrdma_transport* transport_;
};

}  // namespace

std::unique_ptr<Driver> open_tirpc(const Target& target, const std::string& options,
                                   const TestFile& file) {
    return std::make_unique<TirpcDriver>(target, options, file);
}

}  // namespace rpcbench
