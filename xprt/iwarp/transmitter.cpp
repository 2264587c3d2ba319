#include "xprt/iwarp/transmitter.hpp"

#include <algorithm>
#include <cerrno>

#include "base/scatter.hpp"

namespace xprtrdma::xprt::iwarp {

using Kind = WorkRequest::Kind;

Transmitter::Transmitter(ProtectionDomain& domain, StreamId stream, Reads& reads,
                         const QueueSizes& sizes)
    : domain_(domain),
      stream_(stream),
      reads_(reads),
      requests_(sizes.send),
      completions_(sizes.send),
      inline_size_(sizes.inline_data),
      inline_data_(requests_.slots() * inline_size_) {}

XPRTRDMA_SIDE_PATH void Transmitter::copy_inline_data() noexcept {
    const std::uint32_t waiting = std::min(posted_ - framed_, posted_ - kept_);
    for (std::uint32_t number = posted_ - waiting; number != posted_; ++number) {
        WorkRequest& request = requests_[number];
        MutableBytes& memory = request.local.memory;
        if (request.inline_data && !memory.empty() && memory.size() <= inline_size_) {
            std::byte* copy = &inline_data_[requests_.slot_of(number) * inline_size_];
            std::memcpy(copy, memory.data(), memory.size());
            memory = {copy, memory.size()};
        }
    }
}

XPRTRDMA_SIDE_PATH void Transmitter::copy_originals() noexcept {
    const std::uint32_t unfinished = std::min(posted_ - requests_.head(), posted_ - kept_);
    for (std::uint32_t number = posted_ - unfinished; number != posted_; ++number) {
        WorkRequest& request = requests_[number];
        const bool sent = posted_ - number > posted_ - framed_ && request.end <= bytes_sent_;
        if (request.kind != Kind::write || request.original == nullptr || sent) {
            continue;
        }
        const MutableBytes copy = request.local.memory;
        const Bytes original(std::exchange(request.original, nullptr), copy.size());
        std::ranges::copy(original, copy.begin());
        // Part of it may have been framed.
        const auto moved = [&](Bytes piece) {
            return overlap(piece, original)
                       ? Bytes(copy.data() + (piece.data() - original.data()), piece.size())
                       : piece;
        };
        payload_ = moved(payload_);
        for (iovec& part : std::span(parts_).subspan(first_part_, part_count_ - first_part_)) {
            part = as_iovec(moved({static_cast<const std::byte*>(part.iov_base), part.iov_len}));
        }
    }
}

std::span<iovec> Transmitter::batch() noexcept {
    if (drained() && !ended_) {
        reset_batch();
        if (started_ && !in_message_ && reads_.owed.empty()) {
            frame_small_sends();
            if (framed_ == posted_ && scratch_used_ > 0) {
                // As seal_scratch, knowing that it is the only part.
                scratch_sealed_ = scratch_used_;
                tickets_[0] = {};
                parts_[0] = {scratch_.data(), scratch_used_};
                return {parts_.data(), part_count_ = 1};
            }
        }
        fill();
    } else {
        run_local_requests();
    }
    // Even a new batch may hold memory that one of its own requests invalidated.
    if (batch_revoked()) {
        fail_revoked();
    }
    if (ended_) {
        return {};
    }
    return {&parts_[first_part_], part_count_ - first_part_};
}

// A short cut for the commonest requests. It leaves all others, and every failure, to fill.
inline void Transmitter::frame_small_sends() noexcept {
    while (framed_ != posted_ && scratch_used_ + max_frame <= scratch_size) {
        WorkRequest& request = requests_[framed_];
        const Bytes payload = request.local.memory;
        Ticket ticket;
        if (request.kind != Kind::send || payload.size() > max_copied ||
            (request.inline_data ? payload.size() > inline_size_
                                 : !domain_.ticket(request.local, mr::Access::none, ticket))) {
            return;
        }
        frame_copy({.opcode = Opcode::send,
                    .last = true,
                    .msn = ++msns_[send_queue],
                    .length = static_cast<std::uint32_t>(payload.size())},
                   payload);
        request.end = bytes_framed_;
        ++framed_;
    }
}

void Transmitter::advance(std::size_t count) noexcept {
    bytes_sent_ += count;
    if (bytes_sent_ == bytes_framed_) {
        first_part_ = part_count_;
        return;
    }
    while (count >= parts_[first_part_].iov_len) {
        count -= parts_[first_part_++].iov_len;
    }
    iovec& part = parts_[first_part_];
    part = {static_cast<std::byte*>(part.iov_base) + count, part.iov_len - count};
}

void Transmitter::retire_framed() noexcept {
    while (requests_.head() != framed_ && !completions_.full()) {
        const WorkRequest& request = requests_.front();
        if (request.end > bytes_sent_) {
            return;
        }
        if (request.kind == Kind::read) {
            if (reads_retired_ == reads_.awaited.head()) {
                return;
            }
            ++reads_retired_;
        }
        if (request.signalled) {
            completions_.push() = request.id;
        }
        requests_.pop();
    }
}

void Transmitter::frame_empty_write() noexcept {
    reset_batch();
    request_ = nullptr;
    begin_tagged(Opcode::write, {.key = 1}, {});  // the key of siw's own empty Write
    frame(0);
    seal_scratch();
}

std::span<iovec> Transmitter::last_batch(const Termination& termination) noexcept {
    if (!started_ || batch_revoked()) {
        return {};
    }
    request_ = nullptr;
    more_payload_ = {};
    begin_untagged(Opcode::terminate, terminate_queue, encode_terminate(control_, termination));
    frame(payload_.size());
    seal_scratch();
    return {&parts_[first_part_], part_count_ - first_part_};
}

XPRTRDMA_SIDE_PATH void Transmitter::fill() noexcept {
    run_local_requests();
    if (in_message_ && ticket_.revoked()) {
        fail_revoked();
        return;
    }
    while (in_message_ ? has_room() : begin_next()) {
        std::size_t length = std::min(payload_.size(), max_payload(segment_.tagged));
        // siw computes a wrong CRC if TCP cuts a trailer in two. Cuts fall between words, so only
        // a trailer with a pad is at risk. A long message's odd bytes therefore go first, in a
        // short FPDU that starts a batch, and with it a TCP segment.
        if (terms_.crc && payload_.size() % 4 != 0 && payload_.size() > max_copied) {
            if (bytes_framed_ != bytes_sent_) {
                break;
            }
            length = payload_.size() % 4;
        }
        frame(length);
        run_local_requests();
    }
    seal_scratch();
}

inline bool Transmitter::has_room() const noexcept {
    return part_count_ + 3 <= max_parts && scratch_used_ + max_frame <= scratch_size &&
           bytes_framed_ - bytes_sent_ < batch_size;
}

// Messages are never interleaved, which siw could not take. Responses go first, since the peer's
// queue waits on them.
inline bool Transmitter::begin_next() noexcept {
    if (!started_ || ended_ || !has_room()) {
        return false;
    }
    if (!reads_.owed.empty()) {
        const OwedRead& read = reads_.owed.pop();
        if (read.ticket.revoked()) {
            fail_revoked();
            return false;
        }
        request_ = nullptr;
        ticket_ = read.ticket;
        begin_tagged(Opcode::read_response, read.sink, read.source);
        more_payload_ = read.more;
        return true;
    }
    return framed_ != posted_ && begin(requests_[framed_]);
}

// These need no room in the stream, so a peer that stalls a Read Response cannot delay them.
inline void Transmitter::run_local_requests() noexcept {
    while (framed_ != posted_ && !ended_) {
        WorkRequest& request = requests_[framed_];
        if (request.kind != Kind::bind && request.kind != Kind::invalidate) {
            return;
        }
        run_locally(request);
    }
}

void Transmitter::run_locally(WorkRequest& request) noexcept {
    const char* reason = nullptr;
    if (request.kind == Kind::bind) {
        reason = domain_.bind(request.bind, stream_);
    } else if (!domain_.invalidate_locally(request.remote.key, stream_)) {
        reason = "an invalidation named no window of this connection";
    }
    if (reason != nullptr) {
        ended_ = {.code = EOPNOTSUPP, .reason = reason, .window_refused = true};
        return;
    }
    request.end = 0;
    ++framed_;
}

inline bool Transmitter::begin(WorkRequest& request) noexcept {
    const Bytes memory = request.local.memory;
    if (memory.size() > (request.inline_data ? inline_size_ : UINT32_MAX)) {
        return fail(EMSGSIZE, "a work request is too long");
    }
    const auto access = request.kind == Kind::read ? mr::Access::local_write : mr::Access::none;
    if (request.inline_data) {
        ticket_ = {};
    } else if (!domain_.ticket(request.local, access, ticket_)) {
        return fail(EFAULT, "a local buffer is not in a region that allows its use");
    }
    request_ = &request;
    if (request.kind == Kind::read) {
        return begin_read(request);
    }
    if (request.kind == Kind::write) {
        begin_tagged(Opcode::write, request.remote,
                     request.original != nullptr ? Bytes(request.original, memory.size()) : memory);
    } else if (request.kind == Kind::send) {
        begin_untagged(Opcode::send, send_queue, memory);
    } else {
        begin_untagged(Opcode::send_invalidate, send_queue, memory);
        segment_.stag = request.remote.key;
    }
    return true;
}

bool Transmitter::begin_read(const WorkRequest& request) noexcept {
    if (terms_.reads == 0) {
        return fail(EPROTO, "the peer accepts no RDMA Reads; raise its responder resources");
    }
    if (reads_.awaited.size() == terms_.reads) {
        return false;
    }
    const Local& sink = reads_.awaited.push() = request.local;
    encode_read_request(control_.data(), {{sink.lkey, address_of(sink.memory.data())},
                                          static_cast<std::uint32_t>(sink.memory.size()),
                                          request.remote});
    begin_untagged(Opcode::read_request, read_queue, {control_.data(), read_request_size});
    return true;
}

inline void Transmitter::begin_tagged(Opcode opcode, const Remote& sink, Bytes payload) noexcept {
    segment_ = {.opcode = opcode, .tagged = true, .stag = sink.key, .offset = sink.offset};
    payload_ = payload;
    in_message_ = true;
}

inline void Transmitter::begin_untagged(Opcode opcode, std::uint32_t queue,
                                        Bytes payload) noexcept {
    segment_ = {.opcode = opcode, .queue = queue, .msn = ++msns_[queue]};
    payload_ = payload;
    in_message_ = true;
}

inline void Transmitter::frame_copy(const Segment& segment, Bytes payload) noexcept {
    std::byte* const header = &scratch_[scratch_used_];
    std::byte* const body = encode_segment(header, segment);
    const std::size_t crc_offset = header_size(segment.tagged) + padded(payload.size());
    scratch_used_ += crc_offset + crc_size;
    bytes_framed_ += crc_offset + crc_size;
    std::memset(body + payload.size(), 0, max_trailer_size);
    if (!payload.empty()) {
        std::memcpy(body, payload.data(), payload.size());
    }
    if (terms_.crc) {
        store32(header + crc_offset, Crc::of({header, crc_offset}));
    }
}

inline void Transmitter::frame_in_place(Bytes payload) noexcept {
    std::byte* const header = &scratch_[scratch_used_];
    std::byte* const trailer = encode_segment(header, segment_);
    const std::size_t pad = pad_size(payload.size());
    std::memset(trailer, 0, max_trailer_size);
    if (terms_.crc) {
        Crc crc;
        crc.add({header, trailer});
        crc.add(payload);
        crc.add({trailer, pad});
        store32(trailer + pad, crc.field());
    }
    scratch_used_ += header_size(segment_.tagged);
    seal_scratch();
    tickets_[part_count_] = ticket_;
    parts_[part_count_++] = as_iovec(payload);
    scratch_used_ += pad + crc_size;
    bytes_framed_ += header_size(segment_.tagged) + payload.size() + pad + crc_size;
}

void Transmitter::frame(std::size_t length) noexcept {
    const Bytes payload = payload_.first(length);
    payload_ = length < payload_.size() ? payload_.subspan(length) : more_payload_.next();
    segment_.length = static_cast<std::uint32_t>(length);
    segment_.last = payload_.empty();
    if (length > max_copied) {
        frame_in_place(payload);
    } else {
        frame_copy(segment_, payload);
    }
    segment_.offset += length;
    in_message_ = !segment_.last;
    if (segment_.last && request_ != nullptr) {
        request_->end = bytes_framed_;
        ++framed_;
    }
}

inline void Transmitter::reset_batch() noexcept {
    first_part_ = part_count_ = scratch_sealed_ = scratch_used_ = 0;
}

inline void Transmitter::seal_scratch() noexcept {
    if (scratch_used_ != scratch_sealed_) {
        tickets_[part_count_] = {};
        parts_[part_count_++] = {&scratch_[scratch_sealed_], scratch_used_ - scratch_sealed_};
        scratch_sealed_ = scratch_used_;
    }
}

inline bool Transmitter::batch_revoked() const noexcept {
    for (std::size_t part = first_part_; part != part_count_; ++part) {
        if (tickets_[part].revoked()) {
            return true;
        }
    }
    return false;
}

bool Transmitter::fail(int code, const char* reason) noexcept {
    if (!ended_) {
        ended_ = {.code = code, .reason = reason};
    }
    return false;
}

void Transmitter::fail_revoked() noexcept {
    fail(EFAULT, "memory was revoked before all of it was sent");
}

}  // namespace xprtrdma::xprt::iwarp
