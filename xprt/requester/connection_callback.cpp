// Calls from the server, on the client's connection (RFC 8167). They are inline only, and their
// credits are separate: the credit field of such a call never changes the forward grant.

#include "base/rpc_message.hpp"
#include "xprt/requester/connection.hpp"

namespace xprtrdma::xprt {

bool Connection::is_callback(const Header& header, Bytes message) const noexcept {
    if (header.proc == Proc::nomsg) {
        // Only a call has a Read list.
        return header.reads.size() > 0 && common_.callback_credits > 0;
    }
    return header.proc == Proc::msg && message.size() >= header.size + 8 &&
           load32(&message[header.size + 4]) == rpc_message::call;
}

bool Connection::keep_callback(mr::Block& block) noexcept {
    if (callbacks_.size() >= common_.callback_credits) {
        return false;
    }
    callbacks_.push_back(block);
    return true;
}

void Connection::answer_callbacks(Upper& upper) noexcept {
    while (state_ == State::ready && !callbacks_.empty() && sends_->has_room()) {
        if (sends_->provide(thresholds_.call)) {
            return;
        }
        std::byte* const answer = sends_->space(thresholds_.call).data();
        mr::Block& block = callbacks_.pop_front();
        const Bytes message = block.message();
        Header header;
        parse_header(message, header);
        const bool usable = header.reads.size() == 0 && header.write_chunks == 0 && !header.reply &&
                            load32(&message[header.size]) == header.xid;
        HeaderWriter out(answer, header.xid, common_.callback_credits,
                         usable ? Proc::msg : Proc::error);
        std::size_t body = 0;
        if (usable) {
            out.no_chunks();
            body = upper.answer(message.subspan(header.size),
                                {out.end(), thresholds_.call - min_header_size});
        } else {
            out.error(RdmaError::chunk);
        }
        receives_->give_back(block);

        // The handler may have cancelled a call, and so closed this connection.
        if (state_ != State::ready || (usable && body == 0)) {
            ++counters_.dropped_messages;
        } else {
            ++(usable ? counters_.callbacks : counters_.dropped_messages);
            sends_->send(static_cast<std::size_t>(out.end() - answer) + body);
        }
    }
}

}  // namespace xprtrdma::xprt
