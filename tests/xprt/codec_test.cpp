// The transport header, private data and the planner, as pure functions.

#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <random>

#include "tests/xprt/server.hpp"
#include "xprt/wire/plan.hpp"
#include "xprt/wire/private_data.hpp"

using namespace model;
using namespace xprtrdma::xprt;

namespace {

Segment as_segment(const Piece& piece) {
    return {piece.handle, piece.length, piece.offset};
}

Pieces as_pieces(const Chunk& chunk) {
    Pieces pieces;
    for (std::size_t i = 0; i < chunk.size(); ++i) {
        pieces.push_back({chunk[i].handle, chunk[i].length, chunk[i].offset});
    }
    return pieces;
}

Message as_message(const Header& header) {
    Message message{header.xid, header.version, header.credit,
                    static_cast<std::uint32_t>(header.proc)};
    for (std::size_t i = 0; i < header.reads.size(); ++i) {
        const Segment read = header.reads[i];
        message.reads.push_back({read.handle, read.length, read.offset, header.reads.position(i)});
    }
    for (auto chunk = header.first_write; chunk;) {
        message.writes.push_back(as_pieces(*chunk));
        chunk = message.writes.size() < header.write_chunks ? std::optional(chunk->next())
                                                            : std::nullopt;
    }
    if (header.reply) {
        message.reply = as_pieces(*header.reply);
    }
    return message;
}

Data written(const Message& message) {
    Data bytes(4096);
    HeaderWriter out(bytes.data(), message.xid, message.credit, static_cast<Proc>(message.proc));
    const auto put = [&](const Pieces& chunk) {
        out.chunk(chunk.size());
        for (const Piece& piece : chunk) {
            out.segment(as_segment(piece));
        }
    };
    for (const Piece& piece : message.reads) {
        out.read_segment(piece.position, as_segment(piece));
    }
    out.none();
    std::ranges::for_each(message.writes, put);
    out.none();
    message.reply ? put(*message.reply) : out.none();
    bytes.resize(static_cast<std::size_t>(out.end() - bytes.data()));
    return bytes;
}

std::size_t true_size(std::size_t reads, std::size_t writes, std::size_t replies) {
    return Message{.reads = Pieces(reads),
                   .writes = std::vector(writes > 0 ? 1 : 0, Pieces(writes)),
                   .reply = replies > 0 ? std::optional(Pieces(replies)) : std::nullopt}
        .encode()
        .size();
}

bool reads_as(Bytes data, const PrivateData& wanted) {
    const std::optional<PrivateData> said = PrivateData::find(data);
    return said && said->remote_invalidation == wanted.remote_invalidation &&
           said->send_size == wanted.send_size && said->receive_size == wanted.receive_size;
}

Parsed verdict(const Data& bytes) {
    Header header;
    return parse_header(bytes, header);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(codec)

BOOST_AUTO_TEST_CASE(header_is_laid_out_as_the_xdr_of_rfc_8166) {
    const Data bytes = words({7, 1,  32,   0,               // the fixed fields
                              1, 96, 0xa1, 5, 0x1, 0x2, 0,  // the Read list
                              1, 1,  0xb1, 6, 0x3, 0x4, 0,  // the Write list
                              1, 1,  0xc1, 8, 0x5, 0x6});   // the Reply chunk
    const Message message{7,
                          1,
                          32,
                          rdma_msg,
                          {{0xa1, 5, 0x100000002, 96}},
                          {{{0xb1, 6, 0x300000004}}},
                          Pieces{{0xc1, 8, 0x500000006}}};
    BOOST_CHECK(written(message) == bytes);
    BOOST_CHECK(message.encode() == bytes);
}

BOOST_AUTO_TEST_CASE(any_header_survives_the_round_trip_and_no_part_of_it_passes) {
    std::mt19937 random(1);
    const auto word = [&] { return static_cast<std::uint32_t>(random()); };
    const auto chunk = [&] {
        Pieces pieces(word() % 5);
        std::ranges::generate(pieces, [&] {
            return Piece{word(), word(), random() << 32 | word(), word()};
        });
        return pieces;
    };
    for (int round = 0; round < 200; ++round) {
        Message message{word(), 1, word(), word() % 2, chunk()};
        std::generate_n(std::back_inserter(message.writes), word() % 3, chunk);
        message.reply = word() % 2 == 0 ? std::optional(chunk()) : std::nullopt;
        Data bytes = message.encode();
        BOOST_REQUIRE(written(message) == bytes);
        Header header;
        BOOST_REQUIRE(parse_header(bytes, header) == Parsed::ok);
        BOOST_REQUIRE_EQUAL(header.size, bytes.size());
        BOOST_REQUIRE(as_message(header).encode() == bytes);
        while (!bytes.empty()) {
            bytes = Data(bytes.begin(), bytes.end() - 4);
            BOOST_REQUIRE(verdict(bytes) == (bytes.size() < 28 ? Parsed::runt : Parsed::malformed));
        }
    }
}

BOOST_AUTO_TEST_CASE(body_starts_at_byte_48_after_a_one_segment_reply_chunk) {
    const Data bytes = words({7, 1, 1, 0, 0, 0, 1, 1, 9, 0, 0, 0, 7, 1});
    Header header;
    BOOST_CHECK(parse_header(bytes, header) == Parsed::ok);
    BOOST_CHECK_EQUAL(header.size, 48);
    BOOST_CHECK_EQUAL(header_size(0, 0, 1), 48);
}

BOOST_AUTO_TEST_CASE(any_word_but_zero_says_that_a_chunk_is_present) {
    const Data bytes = words({7, 1, 1, 0, 0, 0, 1U << 24, 1, 9, 0, 0, 0});
    Header header;
    BOOST_CHECK(parse_header(bytes, header) == Parsed::ok && header.reply.has_value());
}

BOOST_AUTO_TEST_CASE(absurd_headers_are_told_apart) {
    BOOST_CHECK(verdict(words({7, 2, 1, 0, 0, 0, 0})) == Parsed::wrong_version);
    BOOST_CHECK(verdict(words({7, 1, 1, 4, 2})) == Parsed::ok);
    for (const Data& bad :
         {words({7, 1, 1, 2, 0, 0, 0}), words({7, 1, 1, 3, 0, 0, 0}), words({7, 1, 1, 5, 0, 0, 0}),
          words({7, 1, 1, 0, 2, 0, 0}), words({7, 1, 1, 0, 0, 0, 1, 1U << 28}),
          words({7, 1, 1, 0, 0, 1, UINT32_MAX, 0, 0}), words({7, 1, 1, 4, 1, 1}),
          words({7, 1, 1, 4, 3})}) {
        BOOST_CHECK(verdict(bad) == Parsed::malformed);
    }
}

BOOST_AUTO_TEST_CASE(planner_counts_the_real_header_at_each_threshold) {
    const Thresholds limit{1024, 1024};
    for (const std::size_t writes : {0, 1, 16}) {
        const std::size_t room = 1024 - true_size(0, writes, 0);
        BOOST_CHECK(!needs_reply_chunk(limit, room, writes));
        BOOST_CHECK(needs_reply_chunk(limit, room + 4, writes));
        for (const std::size_t replies : {0, 1, 16}) {
            for (const std::size_t reads : {1, 16}) {
                const SegmentCounts counts{reads, writes, replies};
                const std::size_t whole = 1024 - true_size(0, writes, replies);
                const std::size_t rest = 1024 - true_size(reads, writes, replies);
                BOOST_CHECK(choose_form(limit, whole, {}, counts) == Form::whole);
                BOOST_CHECK(choose_form(limit, whole + 4, {}, counts) == Form::position_zero);
                BOOST_CHECK(choose_form(limit, rest + 2000, {8, 1997}, counts) == Form::reduced);
                BOOST_CHECK(choose_form(limit, rest + 2004, {8, 1997}, counts) ==
                            Form::position_zero);
            }
        }
    }
    BOOST_CHECK(!needs_write_chunk(limit, 96, 900));
    BOOST_CHECK(needs_write_chunk(limit, 96, 901));
}

BOOST_AUTO_TEST_CASE(private_data_is_laid_out_as_in_rfc_8797) {
    BOOST_CHECK(std::ranges::equal(PrivateData{true, 4096, 262144}.encode(),
                                   words({0xf6ab0e18, 0x010103ff})));
    // Behind another layer's bytes, with reserved bits set, and filled out with zeros.
    BOOST_CHECK(reads_as(words({0xf6, 0xab0e1801, 0xfe000700, 0}), {false, 1024, 8192}));
    for (const Data& silent : {Data{}, words({0xf6ab0e18}), words({0xf6ab0e18, 0x02010303})}) {
        BOOST_CHECK(!PrivateData::find(silent));
    }
    for (std::size_t size = 1; size <= 256; ++size) {
        const PrivateData said{size % 2 == 0, size * kib, (257 - size) * kib};
        BOOST_REQUIRE(reads_as(said.encode(), said));
    }
}

BOOST_AUTO_TEST_SUITE_END()
