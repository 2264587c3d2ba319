#include "tests/xprt/server.hpp"

#include <algorithm>

namespace model {

using mr::Access;

namespace {

constexpr std::size_t send_size = 6;
constexpr std::size_t receive_size = 7;

/// RFC 8797 §4: one of the two sizes in a side's private data.
std::size_t size_in(const Data& data, std::size_t which) {
    return data.empty() ? 1024 : (std::to_integer<std::size_t>(data.at(which)) + 1) * 1024;
}

/// Unless it is a standing one, a key gives its segments and nothing else, in one direction.
void check_exposure(const Link& link, const Pieces& chunk, Access wanted, Access unwanted) {
    MUST(chunk.size() <= 16);
    std::map<std::uint32_t, std::size_t> named;
    for (const Piece& piece : chunk) {
        const Nic::Entry* entry = link.nic->find(piece.handle);
        MUST(entry != nullptr && entry->covers(piece.offset, piece.length));
        if (entry->standing()) {
            continue;
        }
        MUST(allows(entry->access, wanted) && !allows(entry->access, unwanted));
        MUST(address_of(entry->memory.data()) + named[piece.handle] == piece.offset);
        named[piece.handle] += piece.length;
    }
    for (const auto& [key, length] : named) {
        MUST(link.nic->find(key)->memory.size() == length);
    }
}

/// Returns the chunk as the reply echoes it.
Pieces fill(Link& link, Pieces chunk, Bytes data) {
    for (Piece& piece : chunk) {
        piece.length = std::min(piece.length, static_cast<std::uint32_t>(data.size()));
        if (piece.length > 0) {
            std::byte* sink =
                link.reach(piece.handle, piece.offset, piece.length, Access::remote_write);
            if (sink != nullptr) {
                std::memcpy(sink, data.data(), piece.length);
            }
        }
        data = data.subspan(piece.length);
    }
    MUST(data.empty());
    return chunk;
}

}  // namespace

Data Server::private_data(unsigned send, unsigned receive, bool invalidates) {
    return words(
        {0xf6ab0e18, 1U << 24 | (invalidates ? 1U << 16 : 0) | (send - 1) << 8 | (receive - 1)});
}

std::size_t Server::own_size(const Link& link, std::size_t which) const {
    return link.their_data.empty() ? habits.unannounced_size : size_in(link.their_data, which);
}

void Server::staged(Link& link, Bytes bytes) {
    MUST(bytes.size() <= own_size(link, receive_size) && bytes.size() % 4 == 0);
    const Message message = Message::decode(bytes);
    MUST(message.version == 1 && message.credit > 0);
    if (!message.is_call()) {
        MUST(message.pieces().empty() && message.credit == callback_credits);
        return;
    }
    Session& session = sessions_[&link];
    MUST(session.in_flight.insert(message.xid).second || link.abused);
    MUST(session.in_flight.size() <= std::min(session.credits, message.credit) || link.abused);
    on_call(link, message);
}

void Server::flushed(Link& link) {
    Session& session = sessions_[&link];
    if (link.alive() && !link.abused) {
        MUST(link.receives() >= session.in_flight.size() + callback_credits);
        session.callback_credits = callback_credits;
    }
}

void Server::delivered(Link& link, Bytes bytes) {
    Message message = Message::decode(bytes);
    if (!message.is_call()) {
        MUST(sessions_[&link].callbacks-- > 0 || link.abused);
        callback_replies.push_back(std::move(message));
        return;
    }
    if (!link.abused) {
        MUST(message.writes.size() <= 1);
        check_exposure(link, message.reads, Access::remote_read, Access::remote_write);
        for (const Pieces& chunk : {message.writes.empty() ? Pieces{} : message.writes[0],
                                    message.reply.value_or(Pieces{})}) {
            check_exposure(link, chunk, Access::remote_write, Access::remote_read);
        }
    }
    calls.push_back({std::move(message), &link});
}

void Server::seen(Link& link, Bytes bytes) {
    if (link.abused) {
        return;
    }
    if (const Message message = Message::decode(bytes); !message.is_call()) {
        sessions_[&link].in_flight.erase(message.xid);
        sessions_[&link].credits = std::max(message.credit, 1U);
    }
}

void Server::dropped(Link& link) {
    if (on_drop) {
        on_drop(link);
    }
}

void Server::destroyed(Link& link) {
    sessions_.erase(&link);
    std::ranges::copy_if(calls, std::back_inserter(orphans),
                         [&](const Call& call) { return call.link == &link; });
    std::erase_if(calls, [&](const Call& call) { return call.link == &link; });
    std::erase_if(answered, [&](const auto& entry) { return entry.second == &link; });
}

std::size_t Server::links_awaiting(std::uint32_t xid) const {
    return static_cast<std::size_t>(std::ranges::count_if(sessions_, [&](const auto& entry) {
        return !entry.first->abused && entry.second.in_flight.contains(xid);
    }));
}

Server::Call Server::take(std::size_t index) {
    Call call = std::move(calls.at(index));
    calls.erase(calls.begin() + static_cast<std::ptrdiff_t>(index));
    return call;
}

std::optional<Data> Server::assemble(const Call& call) const {
    // A false reply may have ended this call. Its memory is then reused under the same standing
    // keys, so running it would spoil the data of another call.
    const auto stands = [&](const Piece& piece) {
        const Nic::Entry* entry = call.link->alive() ? call.link->nic->find(piece.handle) : nullptr;
        return entry != nullptr && entry->standing();
    };
    if (call.link->abused && lied_about.contains(call.xid) &&
        std::ranges::any_of(call.pieces(), stands)) {
        return std::nullopt;
    }
    Data pulled;
    for (const Piece& piece : call.reads) {
        MUST(piece.position == call.reads[0].position);
        const std::byte* source =
            call.link->reach(piece.handle, piece.offset, piece.length, Access::remote_read);
        if (source == nullptr) {
            return std::nullopt;
        }
        pulled.insert(pulled.end(), source, source + piece.length);
        if (call.proc == rdma_nomsg && habits.long_calls == LongCalls::first_segment_only) {
            break;
        }
    }
    Data whole = call.body;
    if (!call.reads.empty()) {
        const std::uint32_t position = call.reads[0].position;
        MUST(call.proc == rdma_nomsg ? position == 0 && whole.empty() : position <= whole.size());
        if (call.proc == rdma_msg) {
            const std::size_t item = load32(&whole[has_length_words ? position - 4 : 12]);
            MUST(pulled.size() == (pads ? padded(item) : item));
            pulled.resize(padded(item));
        }
        whole.insert(whole.begin() + position, pulled.begin(), pulled.end());
    }
    return whole;
}

bool Server::refuses(const Call& call) const {
    const Pieces writes = call.writes.empty() ? Pieces{} : call.writes[0];
    const Pieces reply = call.reply.value_or(Pieces{});
    for (const Pieces& chunk : {writes, reply}) {
        for (const Piece& piece : chunk) {
            MUST(piece.length <= habits.longest_segment);
        }
    }
    return writes.size() > habits.most_write_segments ||
           std::max(reply.size(), call.reads.size()) > habits.most_other_segments ||
           (call.proc == rdma_nomsg && habits.long_calls == LongCalls::refused);
}

Message Server::run(const Call& call) {
    Link& link = *call.link;
    const bool reachable = link.alive() && !link.abused;
    Message err_chunk{.xid = call.xid, .credit = grant, .proc = rdma_error, .body = words({2})};
    if (refuses(call)) {
        return err_chunk;
    }
    Message answer{.xid = call.xid, .credit = grant};
    const std::optional<Data> whole = assemble(call);
    if (!whole) {
        MUST(!reachable);
        return answer;
    }
    const Results results = program(*whole);

    if (habits.always_inline > 0) {
        answer.body = results.with_item(habits.inline_pad);
        if (answer.encode().size() <= habits.always_inline) {
            return answer;
        }
    }
    if (!call.writes.empty() && !(call.reply && habits.ignores_write_chunk)) {
        Data item = results.item;
        const std::size_t with_pad =
            item.size() + pad_after(item.size(), pads ? Pad::right : habits.placed_pad);
        MUST(item.size() <= total(call.writes[0]));
        item.resize(pads || habits.needs_pad_room ? with_pad
                                                  : std::min(with_pad, total(call.writes[0])));
        answer.writes = {fill(link, call.writes[0], item)};
        answer.body = results.without_item();
    } else {
        answer.body = results.with_item(habits.inline_pad);
    }
    const std::size_t sendable =
        habits.always_inline > 0 ? habits.always_inline : own_size(link, send_size);
    const bool fits =
        answer.encode().size() <= std::min(sendable, size_in(link.our_data, receive_size));
    if (call.reply && answer.body.size() <= total(*call.reply) && (!fits || prefers_reply_chunk)) {
        answer.proc = rdma_nomsg;
        answer.reply = fill(link, *call.reply, std::exchange(answer.body, {}));
    } else if (!fits) {
        answer = err_chunk;
    }
    MUST(link.alive() || !reachable);
    return answer;
}

std::optional<std::uint32_t> Server::key_to_invalidate(const Call& call) const {
    const bool allowed = call.link->offers_invalidation();
    const Pieces pieces = call.pieces();
    return invalidates && allowed && !pieces.empty() ? std::optional(pieces[0].handle)
                                                     : std::nullopt;
}

void Server::answer(const Call& call) {
    if (call.proc == rdma_nomsg && habits.long_calls == LongCalls::dropped) {
        return;
    }
    if (total(call.reads) > habits.longest_read_list) {
        return call.link->cut();
    }
    const Message reply = run(call);
    if (reply.proc == rdma_error) {
        refused.insert(call.xid);
    }
    // ERR_CHUNK may not be the end of a call that could offer more segments, or fewer.
    const bool last_word = reply.proc != rdma_error || (call.pieces().size() <= 1 && !call.reply);
    if (call.link->deliver(reply.encode(), key_to_invalidate(call)) && last_word) {
        answered[call.xid] = call.link;
    }
}

void Server::lie(Link& link, const Data& message, std::optional<std::uint32_t> invalidate) {
    link.abused = true;
    if (message.size() >= 4) {
        lied_about.insert(load32(message.data()));
    }
    link.deliver(message, invalidate);
}

bool Server::call_back(Link& link, const Message& message) {
    Session& session = sessions_[&link];
    if (link.receives() >= session.in_flight.size() + callback_credits) {
        session.callback_credits = callback_credits;
    }
    if (session.callbacks >= session.callback_credits) {
        return false;
    }
    ++session.callbacks;
    return link.deliver(message.encode());
}

}  // namespace model
