#include "rpc/libnfs/pdu.hpp"

#include "base/rpc_message.hpp"
#include "rpc/libnfs/abi.hpp"

namespace xprtrdma::libnfs {

using rpc::nfs::Io;

namespace {

/// Only a call that is longer than the usual payload takes the client's lock, to ask for more.
rpc::nfs::Limits limits_for(const Io& io, rpc::Client& client) {
    const rpc::Options& options = client.options();
    if (io.count <= options.transport.memory.max_payload) {
        return options.nfs_limits();
    }
    const rpc::Client::Use use(client);
    return options.nfs_limits(client.max_payload());
}

}  // namespace

std::size_t Pdu::take_call(const Scatter& message, CallFilter& filter, bool can_sign,
                           rpc::Client& client) {
    if (header.flavor == rpc_message::auth_tls) {
        throw Error(EPROTONOSUPPORT,
                    "cannot use TLS over RDMA: it needs a TCP connection; remove xprtsec=");
    }
    admit(message, filter, can_sign);
    const bool lent = hint.state == Hint::State::lending;
    message_.clear();
    if (lent) {
        message.append_to(message_);
    } else {
        copy_call(message);
    }

    const Io& io = admitted.outline.io;
    const bool reads = io.kind == Io::Kind::read && header.plain();
    // A piece has an XID of its own, which Kerberos signs.
    divisible_ = admitted.outline.divisible && header.plain() && (!header.numbered() || can_sign);
    // Data that libnfs gets through a pointer does not pass through its socket.
    const bool limited = reads && hint.delivery == Hint::Delivery::stream;
    const std::size_t most = limited ? longest_read() : SIZE_MAX;
    const rpc::nfs::Limits limits = limits_for(io, client);
    pieces_.start(io, reads ? limits.read : limits.write, most);

    const std::size_t length = reads ? std::min<std::size_t>(io.count, most) : 0;
    destination_ = lent && length > 0 ? Scatter(hint.destination) : Scatter();
    const bool usable =
        destination_.length() >= length && destination_.parts().size() <= UIO_MAXIOV;
    // Some servers write the XDR pad too.
    buffer_length_ = usable ? 0 : padded(length);
    withheld_ = {};
    return lent ? 0 : message.length();
}

void Pdu::admit(const Scatter& message, CallFilter& filter, bool can_sign) {
    if (gss.plaintext.empty()) {
        filter.admit(header, message, rpc::arguments_of(header, message), can_sign, admitted);
    } else {
        const iovec part = as_iovec(gss.plaintext);
        const Scatter plaintext({&part, 1});
        rpc::Cursor arguments(plaintext);
        arguments.skip(4);  // The sequence number.
        filter.admit(header, plaintext, arguments, can_sign, admitted);
    }
    gss.outdated = admitted.changed && !header.plain();
}

void Pdu::copy_call(const Scatter& message) {
    copy_.clear();
    copy_.reserve(message.length());
    message.each([&](Bytes piece) {
        copy_.insert(copy_.end(), piece.begin(), piece.end());
        return true;
    });
    message_.push_back(as_iovec(copy_));
}

xprtrdma_call Pdu::call(GssSession& session, rpc::Client& client) {
    if (buffer_length_ > 0) {
        buffer_part_ = as_iovec(buffer.front().pages.memory().first(buffer_length_));
        destination_ = Scatter({&buffer_part_, 1});
    }
    std::span<const iovec> message = message_;
    std::span<const iovec> destination = destination_.parts();
    if (in_pieces()) {
        message = pieces_.message(header, Scatter(message_));
        const std::size_t done = std::min<std::size_t>(pieces_.done(), destination_.length());
        rest_of_destination_.clear();
        destination_.slice(done, destination_.length() - done).append_to(rest_of_destination_);
        destination = rest_of_destination_;
    }
    if (header.numbered()) {
        client.count_copied(session.renumber(header, Scatter(message), gss));
        message = gss.message.empty() ? message : gss.message;
    }
    xprtrdma_call call{};
    call.size = sizeof call;
    call.message = message.data();
    call.message_count = message.size();
    call.destination = destination.data();
    call.destination_count = destination.size();
    return call;
}

bool Pdu::take_reply(const xprtrdma_reply& reply, CallFilter& filter, rpc::Client& client) {
    const Io& io = admitted.outline.io;
    const Bytes message(static_cast<const std::byte*>(reply.message), reply.length);
    if (history.lost && reply.results > 0 &&
        admitted.renew(header, Scatter(message_), message.subspan(reply.results))) {
        return false;
    }
    const bool reads = io.kind == Io::Kind::read;
    const bool may_go_on = in_pieces() || (divisible_ && reads && reply.placed < io.count);
    const auto result = may_go_on || !admitted.file.empty()
                            ? rpc::nfs::find_io_result(header.version, io.kind, message)
                            : std::nullopt;
    if (result && !admitted.file.empty()) {
        filter.check_result(admitted, io.offset + pieces_.done(), *result);
    }
    const bool is_piece = may_go_on && result && (!reads || result->count == reply.placed);
    if (in_pieces() && !is_piece && (result || reply.position > 0)) {
        throw Error(EPROTO, "the server's reply to a part of a long READ gives two lengths");
    }
    if (is_piece && pieces_.advance(*result)) {
        admitted.take_next_id(header.xid, Scatter(message_));
        return false;
    }

    // A READ3resok ends with count, eof and the data's length. libnfs copies `count` bytes from the
    // pointer, so it gets ours only if that many were placed.
    const std::size_t placed = is_piece && reads ? pieces_.done() : reply.placed;
    const bool withhold =
        hint.delivery == Hint::Delivery::pointer && placed > 0 &&
        (header.version == 4 || load32(&message[reply.position - 12]) == reply.placed);
    withheld_ = withhold ? buffer.front().pages.memory().first(placed) : MutableBytes();
    record.assign(header, reply, destination_.slice(0, withhold ? 0 : placed));
    record.set_word(0, header.xid);
    // An NFSv4 READ has no count but its data's length, which the record has set.
    if (is_piece && (!reads || header.version == 3)) {
        record.set_word(result->count_at, pieces_.done());
    }
    client.count_copied(reply.length);
    return true;
}

void Pdu::take_failure(int code) noexcept {
    withheld_ = {};
    record.assign_failure(header, code);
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
