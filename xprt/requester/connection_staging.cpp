// What a connection sets aside for a call's own thread, and takes over from it: see mr::Staging.

#include "xprt/requester/connection.hpp"

namespace xprtrdma::xprt {

// This follows lend(), for memory in one piece. A wrong guess costs only time.
void Connection::plan_staging(const Request& request) noexcept {
    using mr::Access;
    mr::Staging& staging = *request.staging;
    const std::size_t room = padded(request.max_result);
    const bool placed = request.destination.length() > 0;
    const bool write_chunk = needs_write_chunk(thresholds_, request.max_reply, room) &&
                             (placed || !needs_reply_chunk(thresholds_, request.max_reply, 1));
    const bool reply_chunk =
        needs_reply_chunk(thresholds_, request.max_reply + (write_chunk ? 0 : room), write_chunk);
    const Form form = choose_form(thresholds_, request.message.length(), request.item,
                                  {1, write_chunk, reply_chunk});

    bool planned = false;
    if (write_chunk) {
        planned = placed ? lender_->plan(staging.write, request.destination, Access::remote_write,
                                         {.pad_room = true})
                         : lender_->plan_buffer(staging.write, room, Access::remote_write,
                                                request.max_reply);
    }
    if (reply_chunk) {
        planned |= lender_->plan_buffer(
            staging.reply, reply_chunk_length(request, mr::max_segments), Access::remote_write);
    }
    if (form != Form::whole) {
        planned |= lender_->plan(staging.read,
                                 form == Form::reduced ? item_to_lend(request) : request.message,
                                 Access::remote_read);
    }
    if (planned) {
        memory_.bind(staging, *device_);
    }
}

XPRTRDMA_SIDE_PATH void Connection::offer_staging(Call& call) noexcept {
    mr::Staging& staging = *call.request.staging;
    if (!is_device_of(staging)) {
        return memory_.clear(staging);
    }
    call.read_chunk.offer(&staging.read);
    call.write_chunk.offer(&staging.write);
    call.reply_chunk.offer(&staging.reply);
}

XPRTRDMA_SIDE_PATH void Connection::end_offer(Call& call) noexcept {
    for (mr::Loan* loan : {&call.read_chunk, &call.write_chunk, &call.reply_chunk}) {
        loan->offer(nullptr);
    }
    memory_.clear(*call.request.staging);
}

/// The call has a good reply. Its regions are no longer the connection's to deregister.
XPRTRDMA_SIDE_PATH void Connection::hand_back_regions(Call& call) noexcept {
    mr::Staging& staging = *call.request.staging;
    memory_.bind(staging, *device_);
    staging.replied = true;
    lender_->hand_back(call.read_chunk, staging.read);
    lender_->hand_back(call.write_chunk, staging.write);
    // A long reply is read before its thread sees it, and so must pass the fence here.
    if (call.long_reply == 0) {
        lender_->hand_back(call.reply_chunk, staging.reply);
    }
}

XPRTRDMA_SIDE_PATH void Connection::hand_back_buffers(Call& call) noexcept {
    mr::Staging& staging = *call.request.staging;
    staging.read.buffer = call.read_chunk.take_buffer();
    staging.write.buffer = call.write_chunk.take_buffer();
    staging.reply.buffer = call.reply_chunk.take_buffer();
}

}  // namespace xprtrdma::xprt
