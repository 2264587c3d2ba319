#include "tests/xprt/server.hpp"

namespace model {
namespace {

void put(Data& out, std::initializer_list<std::uint32_t> list) {
    out = std::move(out) + words(list);
}

void put_piece(Data& out, const Piece& piece) {
    put(out, {piece.handle, piece.length, static_cast<std::uint32_t>(piece.offset >> 32),
              static_cast<std::uint32_t>(piece.offset)});
}

void put_chunk(Data& out, const Pieces& chunk) {
    put(out, {1, static_cast<std::uint32_t>(chunk.size())});
    for (const Piece& piece : chunk) {
        put_piece(out, piece);
    }
}

std::uint32_t get(Bytes& in) {
    MUST(in.size() >= 4);
    return load32(std::exchange(in, in.subspan(4)).data());
}

Piece get_piece(Bytes& in) {
    Piece piece{get(in), get(in), get(in)};
    piece.offset = piece.offset << 32 | get(in);
    return piece;
}

bool get_flag(Bytes& in) {
    const std::uint32_t flag = get(in);
    MUST(flag <= 1);
    return flag == 1;
}

Pieces get_chunk(Bytes& in) {
    Pieces chunk(get(in));
    for (Piece& piece : chunk) {
        piece = get_piece(in);
    }
    return chunk;
}

/// Appends a pattern, and then a pad.
void put_pattern(Data& out, std::uint64_t seed, std::size_t length) {
    out = std::move(out) + pattern<Data>(length, seed);
    out.resize(padded(out.size()));
}

}  // namespace

std::size_t total(const Pieces& chunk) {
    std::size_t sum = 0;
    for (const Piece& piece : chunk) {
        sum += piece.length;
    }
    return sum;
}

Message& Message::read(std::uint32_t position, const Pieces& chunk) {
    for (const Piece& piece : chunk) {
        reads.emplace_back(piece).position = position;
    }
    return *this;
}

Data Message::encode() const {
    Data out;
    out.reserve(128 + body.size());
    put(out, {xid, version, credit, proc});
    if (proc != rdma_error) {
        for (const Piece& piece : reads) {
            put(out, {1, piece.position});
            put_piece(out, piece);
        }
        put(out, {0});
        for (const Pieces& chunk : writes) {
            put_chunk(out, chunk);
        }
        put(out, {0});
        reply ? put_chunk(out, *reply) : put(out, {0});
    }
    out.insert(out.end(), body.begin(), body.end());
    return out;
}

Message Message::decode(Bytes in) {
    Message message{get(in), get(in), get(in), get(in)};
    if (message.proc != rdma_error) {
        while (get_flag(in)) {
            const std::uint32_t position = get(in);
            message.reads.emplace_back(get_piece(in)).position = position;
        }
        while (get_flag(in)) {
            message.writes.push_back(get_chunk(in));
        }
        if (get_flag(in)) {
            message.reply = get_chunk(in);
        }
    }
    message.body.assign(in.begin(), in.end());
    return message;
}

Pieces Message::pieces() const {
    Pieces all = reply.value_or(Pieces{});
    for (const Pieces& chunk : writes) {
        all.insert(all.begin(), chunk.begin(), chunk.end());
    }
    all.insert(all.end(), reads.begin(), reads.end());
    return all;
}

bool Message::is_call() const {
    return proc == rdma_nomsg ? !reads.empty()
                              : proc == rdma_msg && body.size() >= 8 && load32(&body[4]) == 0;
}

Data Shape::call_bytes(std::uint32_t xid) const {
    Data out = words({xid, 0, head, item, tail, result, reply});
    put_pattern(out, xid + 1ULL, head - out.size());
    put_pattern(out, xid * 3ULL, item);
    put_pattern(out, xid * 5ULL, tail);
    return out;
}

Results Shape::results(std::uint32_t xid) const {
    Results out{words({xid, 1}), pattern<Data>(result, xid * 7ULL), {}};
    put_pattern(out.tail, xid * 11ULL, reply - 8);
    return out;
}

Results Shape::serve(const Data& call) {
    const auto word = [&](std::size_t i) { return load32(&call.at(4 * i)); };
    const Shape shape{word(2), word(3), word(4), word(5), word(6)};
    MUST(call == shape.call_bytes(word(0)));
    return shape.results(word(0));
}

Data Results::with_item(Pad pad) const {
    Data out = head;
    out.insert(out.end(), item.begin(), item.end());
    out.resize(out.size() + pad_after(item.size(), pad));
    out.insert(out.end(), tail.begin(), tail.end());
    return out;
}

Data Results::without_item() const {
    return Results{head, {}, tail}.with_item(Pad::none);
}

}  // namespace model
