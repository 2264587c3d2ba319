// A header that is accepted is written back as the same bytes, and no shorter part of it is
// accepted.

#include "xprt/wire/header.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "tests/fuzz/fuzz.hpp"
#include "xprt/wire/plan.hpp"

using namespace xprtrdma;
using namespace xprtrdma::xprt;

namespace {

void copy(HeaderWriter& out, const Chunk& chunk) {
    out.chunk(chunk.size());
    for (std::size_t i = 0; i < chunk.size(); ++i) {
        out.segment(chunk[i]);
    }
}

void check_echo(const std::optional<Chunk>& echo) {
    const std::array<Segment, 3> offered{{{1, 8, 0}, {2, 16, 0}, {3, 4, 0}}};
    const auto written = bytes_written(echo, offered, [](const Segment& ours) { return ours; });
    if (!echo || written.flaw != nullptr) {
        return;
    }
    HOLDS(written.bytes <= 28);
    std::size_t left = written.bytes;
    for (std::size_t i = 0; i < echo->size(); ++i) {
        const Segment theirs = (*echo)[i];
        const std::size_t room = i < offered.size() ? offered[i].length : 0;
        HOLDS(theirs.length == std::min(left, room));
        HOLDS(theirs.length == 0 || (theirs.handle == i + 1 && theirs.offset == 0));
        left -= theirs.length;
    }
    HOLDS(left == 0);
}

}  // namespace

void fuzz(Bytes input) {
    Header header;
    if (parse_header(input, header) != Parsed::ok) {
        return;
    }
    HOLDS(header.version == 1);
    if (header.proc == Proc::error) {
        HOLDS(header.error == RdmaError::chunk ||
              (header.error == RdmaError::version && input.size() >= 28));
        return;
    }
    HOLDS(header.proc == Proc::msg || header.proc == Proc::nomsg);
    HOLDS(header.size <= input.size());

    std::vector<std::byte> again(header.size);
    HeaderWriter out(again.data(), header.xid, header.credit, header.proc);
    for (std::size_t i = 0; i < header.reads.size(); ++i) {
        out.read_segment(header.reads.position(i), header.reads[i]);
    }
    out.none();
    if (header.first_write) {
        Chunk chunk = *header.first_write;
        copy(out, chunk);
        for (std::size_t i = 1; i < header.write_chunks; ++i) {
            copy(out, chunk = chunk.next());
        }
    }
    out.none();
    header.reply ? copy(out, *header.reply) : out.none();
    HOLDS(out.end() == again.data() + again.size());
    for (std::size_t at = 0; at < again.size(); at += 4) {
        // Any word but 0 is read as true, which is written as 1.
        const std::uint32_t given = load32(&input[at]);
        HOLDS(load32(&again[at]) == given || (load32(&again[at]) == 1 && given != 0));
    }

    check_echo(header.first_write);
    check_echo(header.reply);
    const std::vector<std::byte> cut(again.begin(), again.end() - 1);
    Header of_cut;
    HOLDS(parse_header(cut, of_cut) != Parsed::ok);
}
