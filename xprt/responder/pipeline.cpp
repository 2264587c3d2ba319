#include "xprt/responder/pipeline.hpp"

namespace xprtrdma::xprt::responder {

Pipeline::Pipeline(QueuePair& queue_pair, const QueueSizes& sizes, const PrivateData& peer,
                   std::size_t receive_size, Common& common)
    : queue_pair_(queue_pair),
      common_(common),
      reply_threshold_(std::min(common.settings.inline_size, peer.receive_size)),
      remote_invalidation_(common.settings.memory.remote_invalidation && peer.remote_invalidation),
      domain_(queue_pair.protection_domain(), mr::Access::local_write, common.buffers.quota()),
      writable_domain_(queue_pair.protection_domain(),
                       mr::Access::local_write | mr::Access::remote_write, common.buffers.quota()),
      share_(common.buffers,
             queue_pair.protection_domain().reads_need_remote_write() ? writable_domain_ : domain_,
             domain_, common.counters),
      inbox_(queue_pair, sizes, domain_, receive_size, common.settings.slots, common.counters),
      send_pool_(domain_, reply_threshold_),
      sends_(queue_pair, sizes, 1, send_pool_, common.counters),
      planner_(receive_size),
      slots_(std::min(common.settings.slots, sizes.send)) {
    for (Slot& slot : slots_) {
        idle_.push_back(slot);
    }
    const auto with_room = [&](auto prepare) {
        if (prepare()) {
            common.buffers.trim();
            domain_.require(prepare());
        }
    };
    with_room([&] { return sends_.provide(reply_threshold_); });
    // Last, so that no receive is staged in memory that a failure frees.
    with_room([&] { return inbox_.prepare(); });
}

void Pipeline::complete(const Completion& completion) noexcept {
    if (completion.queue == Completion::Queue::receive) {
        inbox_.arrived(completion);
        return;
    }
    sends_.retire(completion.id);
    while (!draining_.empty() && sends_.retired(draining_.front().last_request)) {
        Slot& slot = draining_.pop_front();
        share_.give_back(slot.buffers.reply);
        idle_.push_front(slot);
    }
}

bool Pipeline::take_staged() noexcept {
    const bool receives = inbox_.take_staged();
    return sends_.take_staged() || receives;
}

bool Pipeline::drain() noexcept {
    if (!last_to_drain_ && !holds_unstaged_reply() && sends_.has_room()) {
        // Most Sends give no completion. An empty RDMA Write does, and the peer checks no key for
        // it.
        if (!sends_.retired(sends_.staged())) {
            sends_.write({}, {.key = 1});
            sends_.signal();
        }
        last_to_drain_ = sends_.staged();
    }
    return last_to_drain_ && sends_.retired(*last_to_drain_);
}

bool Pipeline::waits_for_peer() const noexcept {
    return !draining_.empty() || !sends_.has_room() || out_of_blocks_ ||
           (!admitted_.empty() && !sends_.retired(admitted_.front().last_request));
}

void Pipeline::work() noexcept {
    // While a call is ready the send queue's room is kept for its reply.
    while (!ready_ && stage_backlog()) {
        if (first_can_be_answered()) {
            Slot& first = admitted_.front();
            if (first.refusal || !planner_.agrees(first.header, first.call.message)) {
                refuse(first.refusal.value_or(RdmaError::chunk));
                continue;
            }
            if (!first.buffers.reply) {
                first.call.room = send_space_.subspan(reply_header_size(first.header));
            }
            first.call.room = first.call.room.first(
                std::min(first.call.room.size(), common_.settings.max_message));
            ++common_.counters.calls;
            ready_ = true;
        } else if (!admit()) {
            return;
        }
    }
}

bool Pipeline::first_can_be_answered() noexcept {
    if (admitted_.empty() || !sends_.retired(admitted_.front().last_request) ||
        !sends_.has_room()) {
        return false;
    }
    out_of_blocks_ = static_cast<bool>(sends_.provide(reply_threshold_));
    if (!out_of_blocks_) {
        send_space_ = sends_.space(reply_threshold_);
    }
    return !out_of_blocks_;
}

/// Takes one message from the inbox, if it can.
bool Pipeline::admit() noexcept {
    if (inbox_.empty() || idle_.empty() || !sends_.has_room()) {
        return false;
    }
    Slot& slot = idle_.front();
    Header& header = slot.header = {};
    const Bytes message = inbox_.peek();
    const Parsed parsed = parse_header(message, header);
    slot.refusal.reset();
    slot.last_request = 0;

    // RFC 8166 §4.5. An error is never answered, whatever its version: two peers could loop.
    if (parsed == Parsed::runt || header.proc == Proc::error ||
        (header.proc == Proc::done && parsed != Parsed::wrong_version)) {
        ++common_.counters.dropped_messages;
        inbox_.give_back(inbox_.take());
        return true;
    }
    if (parsed != Parsed::ok) {
        slot.refusal = parsed == Parsed::wrong_version ? RdmaError::version : RdmaError::chunk;
    } else if (!reserve(slot, message.subspan(header.size))) {
        return false;
    }
    slot.received = &inbox_.take();
    admitted_.push_back(idle_.pop_front());
    return true;
}

/// Gives a call its buffers and plans its Reads, or else a refusal. False if it must wait.
bool Pipeline::reserve(Slot& slot, Bytes body) noexcept {
    const Header& header = slot.header;
    const std::size_t limit = common_.settings.max_message;
    const std::optional<std::uint64_t> length = planner_.measure_call(header, body);
    if (!length || *length > limit || reply_header_size(header) > reply_threshold_) {
        if (length > limit) {
            common_.log.say(Level::warning, "refused a call of %s: maxmsg is %s; raise that option",
                            SizeText(length.value_or(0)).c_str(), SizeText(limit).c_str());
        }
        slot.refusal = RdmaError::chunk;
        return true;
    }

    const std::size_t inline_room = reply_threshold_ - reply_header_size(header);
    const std::uint64_t room = offered_room(header, inline_room);
    const BufferShare::Result result =
        share_.take(header.reads.size() > 0 ? *length : 0,
                    room > inline_room ? std::min<std::uint64_t>(room, limit) : 0, slot.buffers);
    if (result.kind == BufferShare::Result::later) {
        return false;
    }
    if (result.kind == BufferShare::Result::impossible) {
        Fault fault;
        domain_.explain(result.failure, fault);
        common_.log.say(Level::error, "refused a call: %s", fault.text());
        slot.refusal = RdmaError::chunk;
        return true;
    }
    slot.call = {body, {}, header.first_write && header.first_write->size() > 0};
    if (slot.buffers.reply) {
        slot.call.room = slot.buffers.reply->memory();
    }
    if (slot.buffers.call) {
        const MutableBytes call = slot.buffers.call->memory().first(*length);
        planner_.plan_call(header, body, call);
        slot.call.message = call;
        ++(header.proc == Proc::nomsg ? common_.counters.long_calls : common_.counters.read_chunks);
        if (!planner_.transfers().empty()) {
            backlog_ = {&slot, 0, 0, std::nullopt};
        }
    }
    return true;
}

/// True once the planner is free for another message.
bool Pipeline::stage_backlog() noexcept {
    if (backlog_.slot == nullptr) {
        return true;
    }
    Slot& slot = *backlog_.slot;
    const bool reading = backlog_.send_length == 0;
    const mr::Buffer& buffer = reading ? *slot.buffers.call : *slot.buffers.reply;
    for (const auto& [at, segment] : planner_.transfers().subspan(backlog_.staged)) {
        if (!sends_.has_room()) {
            return false;
        }
        const Local local{buffer.memory().subspan(at, segment.length), buffer.region().lkey};
        if (reading) {
            sends_.read(local, {segment.handle, segment.offset});
            common_.counters.read_chunk_bytes += segment.length;
        } else {
            sends_.write(local, {segment.handle, segment.offset});
            common_.counters.placed_bytes += segment.length;
        }
        ++backlog_.staged;
        if (!sends_.has_room()) {
            sends_.signal();
        }
    }
    if (!reading) {
        if (!sends_.has_room()) {
            return false;
        }
        sends_.send(backlog_.send_length, backlog_.invalidate);
        draining_.push_back(slot);
    }
    slot.last_request = sends_.signal();
    backlog_ = {};
    return true;
}

bool Pipeline::reply(std::size_t length, std::optional<Extent> item,
                     const std::byte* original) noexcept {
    Slot& slot = admitted_.front();
    const std::optional<std::size_t> send_length = planner_.plan_reply(
        slot.header, grant(slot), {slot.call.room.first(length), item}, send_space_);
    if (!send_length) {
        refuse(RdmaError::chunk);
        return false;
    }
    const auto invalidate = remote_invalidation_ && queue_pair_.can_send_with_invalidate()
                                ? sole_handle(slot.header)
                                : std::nullopt;
    ++common_.counters.replies;
    common_.counters.remote_invalidations += invalidate ? 1U : 0U;
    end_call();
    if (planner_.transfers().empty()) {
        sends_.send(*send_length, invalidate);
        recycle_unused(slot);
    } else {
        backlog_ = {&slot, 0, *send_length, invalidate};
        if (original != nullptr && item) {
            stage_from(original, *item);
        }
    }
    return true;
}

/// Stages a reply whose item is not in its buffer. What the send queue has no room for is put
/// there.
void Pipeline::stage_from(const std::byte* original, Extent item) noexcept {
    const mr::Buffer& buffer = *backlog_.slot->buffers.reply;
    // The item's transfers come first, and in order.
    std::size_t done = 0;
    while (done < item.length && sends_.has_room()) {
        const auto& [at, segment] = planner_.transfers()[backlog_.staged++];
        sends_.write_from(original + done,
                          {buffer.memory().subspan(at, segment.length), buffer.region().lkey},
                          {segment.handle, segment.offset});
        done += segment.length;
    }
    common_.counters.placed_bytes += done;
    std::memcpy(&buffer.memory()[item.offset] + done, original + done, item.length - done);
    if (!sends_.has_room()) {
        sends_.signal();
    }
    stage_backlog();
}

void Pipeline::refuse(RdmaError error) noexcept {
    const Slot& slot = admitted_.front();
    std::byte* start = send_space_.data();
    HeaderWriter out(start, slot.header.xid, grant(slot), Proc::error, slot.header.version);
    out.error(error);
    sends_.send(static_cast<std::size_t>(out.end() - start));
    ++common_.counters.rdma_errors;
    recycle_unused(end_call());
}

void Pipeline::drop() noexcept {
    recycle_unused(end_call());
}

std::uint32_t Pipeline::grant(const Slot& slot) noexcept {
    return inbox_.grant(slot.header.credit, common_.buffers.quota());
}

/// Lets go of the first call's message, and so of its header's views.
Pipeline::Slot& Pipeline::end_call() noexcept {
    Slot& slot = admitted_.pop_front();
    inbox_.give_back(*slot.received);
    share_.give_back(slot.buffers.call);
    ready_ = false;
    return slot;
}

/// For a slot from whose reply buffer nothing is written.
void Pipeline::recycle_unused(Slot& slot) noexcept {
    share_.keep_spare(slot.buffers.reply);
    idle_.push_front(slot);
}

}  // namespace xprtrdma::xprt::responder
