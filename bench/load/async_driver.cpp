// The non-blocking interface. This loop is part of what is measured, so each message is encoded
// once and then patched, and the next call is submitted from the callback of the last.

#include <endian.h>

#include <cerrno>
#include <cstring>
#include <vector>

#include <nfs3.h>

#include "bench/load/driver.hpp"
#include "bench/nfs/client.hpp"
#include "bench/support/text.hpp"

namespace rpcbench {
namespace {

template <typename Word>
void store(char* place, Word big_endian) noexcept {
    std::memcpy(place, &big_endian, sizeof big_endian);
}

/// Walks a reply's results. Past their end it gives zeros, and is no longer whole().
class Results {
public:
    explicit Results(const xprtrdma_reply& reply) noexcept
        : bytes_(static_cast<const char*>(reply.message)), at_(reply.results), end_(reply.length) {}

    const char* take(std::size_t length) noexcept {
        at_ += length;
        return whole() ? bytes_ + at_ - length : nullptr;
    }
    std::uint32_t word() noexcept {
        std::uint32_t value = 0;
        if (const char* place = take(sizeof value)) {
            std::memcpy(&value, place, sizeof value);
        }
        return be32toh(value);
    }
    void skip_optional(std::size_t length) noexcept { take(word() != 0 ? length : 0); }
    [[nodiscard]] bool whole() const noexcept { return at_ <= end_; }

private:
    const char* bytes_;
    std::size_t at_;
    std::size_t end_;
};

// In XDR (RFC 1813 §2.6).
constexpr std::size_t fattr3_size = 84;
constexpr std::size_t wcc_attr_size = 24;

/// A call, up to a WRITE's data.
struct Message {
    static constexpr std::size_t longest = 128 + MAX_AUTH_BYTES + NFS3_FHSIZE;

    alignas(std::uint32_t) std::array<char, longest> head{};
    /// Where the offset is. A synthetic file's handle is the eight bytes before.
    std::size_t offset_at = 0;
    std::array<iovec, 3> parts{};
    xprtrdma_call call{};
};

class AsyncDriver final : public Driver {
public:
    AsyncDriver(const Target& target, const std::string& options, File file)
        : file_(std::move(file)),
          auth_(credentials_for(target.scheme)),
          transport_(xprtrdma_open(target.server.text().c_str(), options.c_str())) {
        if (!transport_) {
            throw Failure("{}", xprtrdma_last_error());
        }
    }

    [[nodiscard]] xprtrdma_transport* transport() const override { return transport_.get(); }

    void run(std::span<Slot> slots, Meter& meter, Slot::Phase phase) override {
        lanes_.resize(slots.size());
        for (std::size_t index = 0; index < slots.size(); ++index) {
            Lane& lane = lanes_[index];
            lane.driver = this;
            lane.slot = &slots[index];
            lane.buffer = {lane.slot->buffer().data(), lane.slot->buffer().size()};
            for (const Op op : {Op::null, Op::read, Op::write}) {
                encode(lane, op, phase == Slot::Phase::fill ? FILE_SYNC : UNSTABLE);
            }
        }
        meter.start();
        busy_ = lanes_.size();
        for (Lane& lane : lanes_) {
            proceed(lane, lane.slot->begin(meter, phase));
        }
        while (busy_ != 0) {
            if (xprtrdma_process(transport(), -1) < 0) {
                throw Failure("{}", xprtrdma_last_error());
            }
        }
    }

private:
    /// A slot and its messages, one for each Op.
    struct Lane {
        AsyncDriver* driver = nullptr;
        Slot* slot = nullptr;
        iovec buffer{};
        std::array<Message, names<Op>.size()> messages;
    };

    void encode(Lane& lane, Op op, stable_how stable) {
        constexpr std::array<rpcproc_t, 3> procedures{NFSPROC3_NULL, NFSPROC3_READ, NFSPROC3_WRITE};
        Message& message = lane.messages.at(static_cast<std::size_t>(op));
        XDR xdr{};
        xdrmem_create(&xdr, message.head.data(), Message::longest, XDR_ENCODE);
        rpc_msg header{};
        header.rm_call.cb_prog = NFS_PROGRAM;
        header.rm_call.cb_vers = NFS_V3;
        rpcproc_t procedure = procedures.at(static_cast<std::size_t>(op));
        bool good = xdr_callhdr(&xdr, &header) && xdr_uint32_t(&xdr, &procedure) &&
                    AUTH_MARSHALL(auth_.get(), &xdr);
        auto count = static_cast<count3>(lane.buffer.iov_len);
        if (op != Op::null) {
            nfs_fh3 handle{{static_cast<u_int>(file_.handle.size()), file_.handle.data()}};
            offset3 offset = 0;
            good = good && xdr_nfs_fh3(&xdr, &handle);
            message.offset_at = xdr_getpos(&xdr);
            good = good && xdr_offset3(&xdr, &offset) && xdr_count3(&xdr, &count);
        }
        if (op == Op::write) {
            good = good && xdr_stable_how(&xdr, &stable) && xdr_count3(&xdr, &count);
        }
        if (!good) {
            throw Failure("cannot encode a {} call", name_of(op));
        }
        const std::size_t pad = -count % BYTES_PER_XDR_UNIT;
        message.parts = {
            {{message.head.data(), xdr_getpos(&xdr)}, lane.buffer, {zeros_.data(), pad}}};
        message.call = {.size = sizeof message.call,
                        .message = message.parts.data(),
                        .message_count = op != Op::write ? 1U
                                         : pad == 0      ? 2U
                                                         : 3U,
                        .destination = &lane.buffer,
                        .destination_count = op == Op::read ? 1U : 0U,
                        .timeout_ms = 0,
                        .flags = XPRTRDMA_MORE,
                        .done = done,
                        .context = &lane};
    }

    /// Makes the slot's call if it has one.
    void proceed(Lane& lane, bool has_call) {
        while (has_call) {
            const Slot::Call& call = lane.slot->call();
            Message& message = lane.messages[static_cast<std::size_t>(call.op)];
            store(message.head.data(), htobe32(xprtrdma_next_xid(transport())));
            if (call.op != Op::null) {
                char* offset = message.head.data() + message.offset_at;
                store(offset, htobe64(call.offset));
                if (file_.synthetic) {
                    store(offset - sizeof call.stamp, htobe64(call.stamp));
                }
            }
            const int result = xprtrdma_submit(transport(), &message.call);
            if (result >= 0) {
                return;
            }
            has_call = lane.slot->failed(xprtrdma_last_error(), -result);
        }
        --busy_;
    }

    static void done(void* context, const xprtrdma_reply* reply) {
        // Only closing the transport cancels a call, and by then the meter is gone.
        if (reply->error != ECANCELED) {
            Lane& lane = *static_cast<Lane*>(context);
            lane.driver->proceed(lane, deliver(*lane.slot, *reply));
        }
    }

    static bool deliver(Slot& slot, const xprtrdma_reply& reply) {
        if (reply.error != 0) {
            return slot.failed(reply.error_text, reply.error);
        }
        if (reply.results == 0) {
            return slot.failed("the server refused the call; check that it serves NFSv3 to you");
        }
        if (slot.call().op == Op::null) {
            return slot.replied(NFS3_OK, 0);
        }
        Results results(reply);
        if (const std::uint32_t status = results.word(); status != NFS3_OK) {
            return slot.replied(status, 0);
        }
        if (slot.call().op == Op::write) {
            results.skip_optional(wcc_attr_size);
        }
        results.skip_optional(fattr3_size);
        const std::uint32_t count = results.word();
        const bool good = slot.call().op == Op::write || take_data(slot, results, reply, count);
        return good && results.whole() ? slot.replied(NFS3_OK, count)
                                       : slot.failed("the reply is malformed");
    }

    /// The rest of READ3resok. Data that came inline is copied, as an application would copy it.
    static bool take_data(Slot& slot, Results& results, const xprtrdma_reply& reply,
                          std::uint32_t count) noexcept {
        results.word();  // eof
        if (results.word() != count || count > slot.buffer().size()) {
            return false;
        }
        if (reply.placed != 0) {
            return reply.placed == count;
        }
        const char* data = results.take(count);
        if (data != nullptr) {
            std::memcpy(slot.buffer().data(), data, count);
        }
        return data != nullptr;
    }

    File file_;
    Owned<AUTH> auth_;
    std::array<char, BYTES_PER_XDR_UNIT> zeros_{};
    std::vector<Lane> lanes_;
    std::size_t busy_ = 0;
    Owned<xprtrdma_transport> transport_;
};

}  // namespace

std::unique_ptr<Driver> open_async(const Target& target, const std::string& options,
                                   const File& file) {
    return std::make_unique<AsyncDriver>(target, options, file);
}

}  // namespace rpcbench
