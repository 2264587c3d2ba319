#include "xprt/iwarp/receiver.hpp"

#include <algorithm>
#include <cerrno>

namespace xprtrdma::xprt::iwarp {
namespace {

// DDP refuses a Write and RDMAP a Read, each with its own codes; rights are RDMAP's alone.
Cause cause_of(Refusal refusal, bool write) {
    switch (refusal) {
    case Refusal::stream:
        return write ? Cause::sink_stream : Cause::source_stream;
    case Refusal::access:
        return Cause::access_rights;
    case Refusal::wrap:
        return write ? Cause::sink_wrap : Cause::source_wrap;
    case Refusal::bounds:
        return write ? Cause::sink_bounds : Cause::source_bounds;
    default:
        return write ? Cause::sink_stag : Cause::source_stag;
    }
}

bool is_send(Opcode opcode) {
    return opcode >= Opcode::send && opcode <= Opcode::send_solicited_invalidate;
}

bool invalidates(Opcode opcode) {
    return opcode == Opcode::send_invalidate || opcode == Opcode::send_solicited_invalidate;
}

}  // namespace

Receiver::Receiver(ProtectionDomain& domain, StreamId stream, Reads& reads, std::uint32_t capacity)
    : domain_(domain), stream_(stream), reads_(reads), buffers_(capacity) {}

std::span<iovec> Receiver::space() noexcept {
    if (ended_) {
        return {};
    }
    if (!target_.empty() && ticket_.revoked()) {
        if (segment_.opcode == Opcode::write) {
            refuse(Cause::sink_stag);
        } else {
            refuse_buffer();
        }
        return {};
    }
    const std::size_t ahead =
        more_bulk_ ? pad_size(segment_.length) + crc_size + tagged_header_size : lookahead_;
    std::size_t count = 0;
    if (!target_.empty()) {
        space_[count++] = {target_.data(), target_.size()};
        for (PageRuns runs = more_targets_; !runs.empty();) {
            const MutableBytes run = runs.next();
            space_[count++] = {run.data(), run.size()};
        }
    }
    space_[count++] = {staging_.data() + kept_, ahead};
    return {space_.data(), count};
}

void Receiver::advance(std::size_t count) noexcept {
    while (const std::size_t direct = std::min(count, target_.size())) {
        placed(direct);
        count -= direct;
    }
    if (count == lookahead_) {
        lookahead_ = std::min(2 * lookahead_, max_lookahead);
    }
    Bytes input(staging_.data(), std::exchange(kept_, 0) + count);
    while (!input.empty()) {
        if (const std::size_t size = take_whole_send(input)) {
            input = input.subspan(size);
        } else if (Bytes rest = input; take_fpdu(rest)) {
            input = rest;
        } else {
            kept_ = ended_ ? 0 : rest.size();
            std::memmove(staging_.data(), rest.data(), kept_);
            return;
        }
    }
}

// A short cut for the commonest FPDU: a plain Send in one segment, all here and all in order.
// Returns its size, or 0 to leave it, and every refusal, to take_fpdu.
inline std::size_t Receiver::take_whole_send(Bytes input) noexcept {
    if (part_ != Part::header || input.size() < untagged_header_size ||
        load16(&input[length_size]) != whole_send_control || !holds_its_header(input.data())) {
        return 0;
    }
    const Segment segment = decode_segment(input.data());
    const std::size_t crc_offset = untagged_header_size + padded(segment.length);
    Position& expected = positions_[send_queue];
    if (input.size() < crc_offset + crc_size || segment.queue != send_queue ||
        segment.msn != expected.msn || segment.offset != 0 || expected.offset != 0 ||
        filled_ == posted_ || terms_.ready_by_send) {
        return 0;
    }
    Buffer& buffer = buffers_[filled_];
    Ticket ticket;
    if (segment.length == 0 || segment.length > buffer.local.memory.size() ||
        !domain_.ticket(buffer.local, mr::Access::local_write, ticket) ||
        (terms_.crc && Crc::of(input.first(crc_offset)) != load32(&input[crc_offset]))) {
        return 0;
    }
    ++expected.msn;
    ++filled_;
    heard_ = true;
    buffer.completion = {.queue = Completion::Queue::receive, .length = segment.length};
    std::memcpy(buffer.local.memory.data(), &input[untagged_header_size], segment.length);
    return crc_offset + crc_size;
}

XPRTRDMA_SIDE_PATH bool Receiver::take_fpdu(Bytes& input) noexcept {
    return (part_ != Part::header || take_header(input)) &&
           (part_ != Part::payload || take_payload(input)) && take_trailer(input);
}

inline bool Receiver::take_header(Bytes& input) noexcept {
    if (input.size() < prefix_size) {
        return false;
    }
    if (!holds_its_header(input.data())) {
        ended_ = {.cause = Cause::malformed};
        return false;
    }
    const std::size_t size = header_size(is_tagged(input.data()));
    if (input.size() < size) {
        return false;
    }
    segment_ = decode_segment(input.data());
    if (terms_.crc) {
        crc_ = {};
        crc_.add(input.first(size));
    }
    input = input.subspan(size);
    part_ = Part::payload;

    if (segment_.ddp_version != protocol_version) {
        return refuse(segment_.tagged ? Cause::tagged_version : Cause::untagged_version);
    }
    if (segment_.rdmap_version != protocol_version) {
        return refuse(Cause::rdmap_version);
    }
    if (segment_.length > (segment_.tagged ? bulk_size : max_lookahead)) {
        lookahead_ = min_lookahead;
    }
    if (!segment_.tagged) {
        return begin_untagged();
    }
    return segment_.opcode == Opcode::write ? begin_write() : begin_read_response();
}

inline bool Receiver::take_payload(Bytes& input) noexcept {
    while (const std::size_t count = std::min(input.size(), target_.size())) {
        std::memcpy(target_.data(), input.data(), count);
        input = input.subspan(count);
        placed(count);
    }
    if (!target_.empty()) {
        return false;
    }
    part_ = Part::trailer;
    return true;
}

inline void Receiver::placed(std::size_t count) noexcept {
    if (terms_.crc) {
        crc_.add(target_.first(count));
    }
    target_ = count < target_.size() ? target_.subspan(count) : more_targets_.next();
}

inline bool Receiver::take_trailer(Bytes& input) noexcept {
    const std::size_t pad = pad_size(segment_.length);
    if (input.size() < pad + crc_size) {
        return false;
    }
    if (terms_.crc) {
        crc_.add(input.first(pad));
        if (crc_.field() != load32(&input[pad])) {
            ended_ = {.cause = Cause::crc};
            return false;
        }
    }
    input = input.subspan(pad + crc_size);
    part_ = Part::header;
    more_bulk_ = false;
    heard_ = true;

    if (!segment_.tagged) {
        return finish_untagged();
    }
    if (segment_.opcode == Opcode::read_response && segment_.last) {
        reads_.awaited.pop();
    }
    return true;
}

bool Receiver::begin_write() noexcept {
    // An empty segment's key and offset mean nothing (RFC 5041 §5.2).
    if (segment_.length == 0) {
        return true;
    }
    const Permit permit = domain_.permit({segment_.stag, segment_.offset}, segment_.length,
                                         mr::Access::remote_write, stream_);
    if (permit.refusal != Refusal::none) {
        return refuse(cause_of(permit.refusal, true));
    }
    target_ = permit.memory;
    more_targets_ = permit.more;
    ticket_ = permit.ticket;
    more_bulk_ = !segment_.last && segment_.length > bulk_size && permit.beyond > min_lookahead;
    return true;
}

// A response can only continue our oldest Read, so a sink needs no remote rights.
bool Receiver::begin_read_response() noexcept {
    if (segment_.opcode != Opcode::read_response || reads_.awaited.empty()) {
        return refuse(Cause::opcode);
    }
    Local& sink = reads_.awaited.front();
    if (segment_.length != 0) {
        if (segment_.stag != sink.lkey) {
            return refuse(Cause::sink_stag);
        }
        if (segment_.offset != address_of(sink.memory.data()) ||
            segment_.length > sink.memory.size()) {
            return refuse(Cause::sink_bounds);
        }
    }
    if (segment_.last && segment_.length != sink.memory.size()) {
        return refuse(Cause::malformed);
    }
    if (!domain_.ticket(sink, mr::Access::local_write, ticket_)) {
        return refuse_buffer();
    }
    target_ = sink.memory.first(segment_.length);
    sink.memory = sink.memory.subspan(segment_.length);
    more_bulk_ = segment_.length > bulk_size && sink.memory.size() > min_lookahead;
    return true;
}

inline bool Receiver::begin_untagged() noexcept {
    if (segment_.queue >= queue_count) {
        return refuse(Cause::queue);
    }
    const Position& expected = positions_[segment_.queue];
    if (segment_.msn != expected.msn) {
        return refuse(Cause::msn);
    }
    if (segment_.offset != expected.offset) {
        return refuse(Cause::message_offset);
    }
    if (segment_.queue == send_queue && is_send(segment_.opcode)) {
        return begin_send();
    }
    ticket_ = {};
    if (segment_.queue == read_queue && segment_.opcode == Opcode::read_request) {
        return reads_.owed.full() ? refuse(Cause::no_buffer) : aim(read_request_);
    }
    if (segment_.queue == terminate_queue && segment_.opcode == Opcode::terminate) {
        return aim(terminate_);
    }
    return refuse(Cause::opcode);
}

inline bool Receiver::begin_send() noexcept {
    if (terms_.ready_by_send) {
        return aim({});
    }
    if (filled_ == posted_) {
        return refuse(Cause::no_buffer);
    }
    const Local& buffer = buffers_[filled_].local;
    return domain_.ticket(buffer, mr::Access::local_write, ticket_) ? aim(buffer.memory)
                                                                    : refuse_buffer();
}

inline bool Receiver::aim(MutableBytes message) noexcept {
    if (segment_.offset + segment_.length > std::min<std::size_t>(message.size(), UINT32_MAX)) {
        return refuse(Cause::too_long);
    }
    target_ = message.subspan(segment_.offset, segment_.length);
    return true;
}

inline bool Receiver::finish_untagged() noexcept {
    Position& position = positions_[segment_.queue];
    position.offset += segment_.length;
    if (!segment_.last) {
        return true;
    }
    ++position.msn;
    const std::uint32_t length = std::exchange(position.offset, 0);
    if (segment_.queue == send_queue) {
        return std::exchange(terms_.ready_by_send, false) || deliver_send(length);
    }
    if (segment_.queue == read_queue) {
        return accept_read_request(length);
    }
    ended_ = {.cause = static_cast<Cause>(load16(terminate_.data())), .by_peer = true};
    return false;
}

inline bool Receiver::deliver_send(std::uint32_t length) noexcept {
    const bool invalidate = invalidates(segment_.opcode);
    if (invalidate && !domain_.invalidate_remotely(segment_.stag, stream_)) {
        return refuse(Cause::cannot_invalidate);
    }
    buffers_[filled_++].completion = {.queue = Completion::Queue::receive,
                                      .invalidated = invalidate,
                                      .key = invalidate ? segment_.stag : 0,
                                      .length = length};
    return true;
}

bool Receiver::accept_read_request(std::uint32_t length) noexcept {
    if (length != read_request_size) {
        return refuse(Cause::malformed);
    }
    const ReadRequest request = decode_read_request(read_request_.data());
    // The source of an empty Read is not checked (RFC 5040 §5.2).
    const Permit permit = request.length == 0 ? Permit{}
                                              : domain_.permit(request.source, request.length,
                                                               mr::Access::remote_read, stream_);
    if (permit.refusal != Refusal::none) {
        refuse(cause_of(permit.refusal, false));
        ended_->request = request;
        return false;
    }
    reads_.owed.push() = {permit.memory, permit.more, permit.ticket, request.sink};
    return true;
}

bool Receiver::refuse(Cause cause) noexcept {
    Termination& termination = ended_.emplace(Termination{.cause = cause});
    encode_segment(termination.header.emplace().data(), segment_);
    return false;
}

bool Receiver::refuse_buffer() noexcept {
    ended_ = {.code = EFAULT, .reason = "a local buffer is not in a writable region"};
    return false;
}

}  // namespace xprtrdma::xprt::iwarp
