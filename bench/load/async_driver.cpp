// Makes the calls through the library's non-blocking interface. This loop is part of what is
// measured, so each message is encoded once and then patched, and the next call is submitted from
// the callback of the last.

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

/// Reads a reply's results in order. Past their end it returns zeros, and in_bounds() is false.
class ResultReader {
public:
    explicit ResultReader(const xprtrdma_reply& reply) noexcept
        : bytes_(static_cast<const char*>(reply.message)), at_(reply.results), end_(reply.length) {}

    const char* take(std::size_t length) noexcept {
        at_ += length;
        return in_bounds() ? bytes_ + at_ - length : nullptr;
    }
    std::uint32_t word() noexcept {
        std::uint32_t value = 0;
        if (const char* place = take(sizeof value)) {
            std::memcpy(&value, place, sizeof value);
        }
        return be32toh(value);
    }
    void skip_optional(std::size_t length) noexcept { take(word() != 0 ? length : 0); }
    [[nodiscard]] bool in_bounds() const noexcept { return at_ <= end_; }

private:
    const char* bytes_;
    std::size_t at_;
    std::size_t end_;
};

// Encoded sizes in bytes (RFC 1813 §2.6).
constexpr std::size_t fattr3_size = 84;
constexpr std::size_t wcc_attr_size = 24;

/// An encoded call, without a WRITE's data.
struct Message {
    static constexpr std::size_t longest = 128 + MAX_AUTH_BYTES + NFS3_FHSIZE;

    alignas(std::uint32_t) std::array<char, longest> head{};
    /// The position of the file offset in `head`. A synthetic file's handle is the eight bytes
    /// before it.
    std::size_t offset_at = 0;
    std::array<iovec, 3> parts{};
    xprtrdma_call call{};
};

class AsyncDriver final : public Driver {
public:
    /// `transport` is null if it could not be opened.
    AsyncDriver(Owned<xprtrdma_transport> transport, const Target& target, TestFile file)
        : file_(std::move(file)), auth_(credentials_for(target)), transport_(std::move(transport)) {
        if (!transport_) {
            throw Failure("{}", xprtrdma_last_error());
        }
    }

    [[nodiscard]] xprtrdma_transport* transport() const override { return transport_.get(); }

    void run(std::span<Slot> slots, Meter& meter, Slot::Phase phase) override {
        slot_messages_.resize(slots.size());
        for (std::size_t index = 0; index < slots.size(); ++index) {
            SlotMessages& entry = slot_messages_[index];
            entry.driver = this;
            entry.slot = &slots[index];
            entry.buffer = {entry.slot->buffer().data(), entry.slot->buffer().size()};
            for (const Op op : {Op::null, Op::read, Op::write, Op::getattr}) {
                encode(entry, op, entry.slot->stable(phase) ? FILE_SYNC : UNSTABLE);
            }
        }
        meter.start();
        busy_ = slot_messages_.size();
        for (SlotMessages& entry : slot_messages_) {
            submit_next(entry, entry.slot->begin(meter, phase));
        }
        while (busy_ != 0) {
            if (xprtrdma_process(transport(), -1) < 0) {
                throw Failure("{}", xprtrdma_last_error());
            }
        }
    }

private:
    /// A slot and its messages, one for each Op.
    struct SlotMessages {
        AsyncDriver* driver = nullptr;
        Slot* slot = nullptr;
        iovec buffer{};
        std::array<Message, names<Op>.size()> messages;
    };

    void encode(SlotMessages& entry, Op op, stable_how stable) {
        constexpr std::array<rpcproc_t, 4> procedures{NFSPROC3_NULL, NFSPROC3_READ, NFSPROC3_WRITE,
                                                      NFSPROC3_GETATTR};
        Message& message = entry.messages.at(static_cast<std::size_t>(op));
        XDR xdr{};
        xdrmem_create(&xdr, message.head.data(), Message::longest, XDR_ENCODE);
        rpc_msg header{};
        header.rm_call.cb_prog = NFS_PROGRAM;
        header.rm_call.cb_vers = NFS_V3;
        rpcproc_t procedure = procedures.at(static_cast<std::size_t>(op));
        bool good = xdr_callhdr(&xdr, &header) && xdr_uint32_t(&xdr, &procedure) &&
                    AUTH_MARSHALL(auth_.get(), &xdr);
        auto count = static_cast<count3>(entry.buffer.iov_len);
        if (op != Op::null) {
            nfs_fh3 handle{{static_cast<u_int>(file_.handle.size()), file_.handle.data()}};
            good = good && xdr_nfs_fh3(&xdr, &handle);
        }
        if (moves_data(op)) {
            offset3 offset = 0;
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
            {{message.head.data(), xdr_getpos(&xdr)}, entry.buffer, {zeros_.data(), pad}}};
        message.call = {.size = sizeof message.call,
                        .message = message.parts.data(),
                        .message_count = op != Op::write ? 1U
                                         : pad == 0      ? 2U
                                                         : 3U,
                        .destination = &entry.buffer,
                        .destination_count = op == Op::read ? 1U : 0U,
                        .timeout_ms = 0,
                        .flags = XPRTRDMA_MORE,
                        .done = done,
                        .context = &entry};
    }

    /// Submits the slot's next call, or counts the slot as finished if it has none.
    void submit_next(SlotMessages& entry, bool has_call) {
        while (has_call) {
            const Slot::Request& call = entry.slot->request();
            Message& message = entry.messages[static_cast<std::size_t>(call.op)];
            store(message.head.data(), htobe32(xprtrdma_next_xid(transport())));
            if (moves_data(call.op)) {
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
            has_call = entry.slot->failed(xprtrdma_last_error(), -result);
        }
        --busy_;
    }

    XPRTRDMA_FAST_PATH static void done(void* context, const xprtrdma_reply* reply) {
        // Only closing the transport cancels a call, and by then the slot's meter has been
        // destroyed.
        if (reply->error != ECANCELED) {
            SlotMessages& entry = *static_cast<SlotMessages*>(context);
            entry.driver->submit_next(entry, deliver(*entry.slot, *reply));
        }
    }

    static bool deliver(Slot& slot, const xprtrdma_reply& reply) {
        if (reply.error != 0) {
            return slot.failed(reply.error_text, reply.error);
        }
        if (reply.results == 0) {
            return slot.failed(reply.error_text);
        }
        if (slot.request().op == Op::null) {
            return slot.replied(NFS3_OK, 0);
        }
        ResultReader results(reply);
        if (const std::uint32_t status = results.word(); status != NFS3_OK) {
            return slot.replied(status, 0);
        }
        if (slot.request().op == Op::getattr) {
            return results.take(fattr3_size) != nullptr ? slot.replied(NFS3_OK, 0)
                                                        : slot.failed("the reply is malformed");
        }
        if (slot.request().op == Op::write) {
            results.skip_optional(wcc_attr_size);
        }
        results.skip_optional(fattr3_size);
        const std::uint32_t count = results.word();
        const bool good = slot.request().op == Op::write || take_data(slot, results, reply, count);
        return good && results.in_bounds() ? slot.replied(NFS3_OK, count)
                                           : slot.failed("the reply is malformed");
    }

    /// Reads the rest of READ3resok. Data that came inline is copied, as an application would copy
    /// it.
    static bool take_data(Slot& slot, ResultReader& results, const xprtrdma_reply& reply,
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

    TestFile file_;
    Owned<AUTH> auth_;
    std::array<char, BYTES_PER_XDR_UNIT> zeros_{};
    std::vector<SlotMessages> slot_messages_;
    std::size_t busy_ = 0;
    Owned<xprtrdma_transport> transport_;
};

}  // namespace

std::unique_ptr<Driver> open_async(const Target& target, const std::string& options,
                                   const TestFile& file) {
    Owned<xprtrdma_transport> transport(
        xprtrdma_open(target.server.text().c_str(), options.c_str()));
    return std::make_unique<AsyncDriver>(std::move(transport), target, file);
}

std::unique_ptr<Driver> clone_async(xprtrdma_transport* original, const Target& target,
                                    const TestFile& file) {
    return std::make_unique<AsyncDriver>(Owned<xprtrdma_transport>(xprtrdma_clone(original)),
                                         target, file);
}

}  // namespace rpcbench
