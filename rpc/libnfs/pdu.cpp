#include "rpc/libnfs/pdu.hpp"

#include "base/rpc_message.hpp"

namespace xprtrdma::libnfs {

void Pdu::take_call(const Scatter& message, rpc::Client& client) {
    if (header.flavor == rpc_message::auth_tls) {
        throw Error(EPROTONOSUPPORT,
                    "cannot use TLS over RDMA: it needs a TCP connection; remove xprtsec=");
    }
    const std::size_t max_payload = client.max_payload();
    rpc::CallShape shape;
    client.bindings().describe(message, shape);
    const std::size_t wanted = shape.result_requested ? shape.max_result : 0;
    const bool oversized = header.version == 4 && wanted > max_payload;
    const bool lent = hint.state == Hint::State::lending;

    message_.clear();
    if (lent && !oversized) {
        message.each([&](Bytes piece) {
            message_.push_back(as_iovec(piece));
            return true;
        });
    } else {
        copy_call(message, client);
    }
    // libnfs asks an NFSv4 server for any length, and leaves it to the server to give less. Its
    // READ is the last operation of the COMPOUND, so the count is the last word of the message.
    if (oversized && load32(&copy_[copy_.size() - 4]) == wanted) {
        store32(&copy_[copy_.size() - 4], static_cast<std::uint32_t>(max_payload));
    }

    const std::size_t length = std::min(wanted, max_payload);
    destination_ = lent && length > 0 ? Scatter(hint.destination) : Scatter();
    const bool usable =
        destination_.length() >= length && destination_.parts().size() <= UIO_MAXIOV;
    // Some servers write the XDR pad too.
    buffer_length_ = usable ? 0 : padded(length);
    withheld_ = {};
}

void Pdu::copy_call(const Scatter& message, rpc::Client& client) {
    copy_.clear();
    copy_.reserve(message.length());
    message.each([&](Bytes piece) {
        copy_.insert(copy_.end(), piece.begin(), piece.end());
        return true;
    });
    message_.push_back(as_iovec(copy_));
    client.count_copied(copy_.size());
}

void Pdu::renumber(GssSession& session, rpc::Client& client) {
    client.count_copied(session.renumber(header, Scatter(message_), gss));
}

xprtrdma_call Pdu::call() noexcept {
    if (buffer_length_ > 0) {
        buffer_part_ = as_iovec(buffer.front().pages.memory().first(buffer_length_));
        destination_ = Scatter({&buffer_part_, 1});
    }
    const std::vector<iovec>& message = gss.message.empty() ? message_ : gss.message;
    xprtrdma_call call{};
    call.size = sizeof call;
    call.message = message.data();
    call.message_count = message.size();
    call.destination = destination_.parts().data();
    call.destination_count = destination_.parts().size();
    return call;
}

void Pdu::take_reply(const xprtrdma_reply& reply, rpc::Client& client) {
    // A READ3resok ends with count, eof and the data's length. libnfs copies `count` bytes from the
    // pointer, so it gets ours only if that many were placed.
    const auto* const message = static_cast<const std::byte*>(reply.message);
    const bool withhold =
        hint.delivery == Hint::Delivery::pointer && reply.placed > 0 &&
        (header.version == 4 || load32(message + reply.position - 12) == reply.placed);
    withheld_ = withhold ? buffer.front().pages.memory().first(reply.placed) : MutableBytes();
    record.assign(header, reply, destination_.slice(0, withhold ? 0 : reply.placed),
                  client.max_payload());
    client.count_copied(reply.length);
}

void Pdu::take_failure() noexcept {
    withheld_ = {};
    record.assign_failure(header);
}

void Pdu::end_loan() noexcept {
    if (hint.state == Hint::State::lending) {
        hint.state = Hint::State::watching;
    }
    record.drop_data();
}

void Pdu::clear() noexcept {
    hint.delivery = Hint::Delivery::stream;
    if (header.protection != Protection::none) {
        gss = {};
    }
    withheld_ = {};
    record.clear();
    free_if_large(copy_);
}

}  // namespace xprtrdma::libnfs
