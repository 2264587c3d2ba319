// The first byte says what the rest is: an MPA start-up frame, a raw stream, or a description of
// FPDUs, which lets the fuzzer name keys that are drawn at random and get past the CRC.
// Only memory that was lent for writing changes, only memory that was lent for reading leaves, and
// where the stream is cut makes no difference.

#include <algorithm>

#include "tests/fuzz/fuzz.hpp"
#include "tests/iwarp/wire.hpp"
#include "tests/support/pattern.hpp"
#include "xprt/iwarp/mpa.hpp"
#include "xprt/iwarp/receiver.hpp"
#include "xprt/iwarp/transmitter.hpp"

using namespace xprtrdma;
using namespace xprtrdma::xprt;
using namespace xprtrdma::xprt::iwarp;
using mr::Access;

namespace {

void fuzz_startup(Bytes input, Role sender) {
    const StartupCheck check = check_startup(input, sender);
    if (check.problem != StartupCheck::Problem::none || input.size() < check.size) {
        return;
    }
    HOLDS(check.size <= max_startup_size);
    const std::vector<std::byte> frame(input.data(), input.data() + check.size);
    const StartupCheck early = check_startup(Bytes(frame).first(frame.size() / 2), sender);
    HOLDS(early.problem == StartupCheck::Problem::none && early.size <= check.size);

    const Startup theirs = decode_startup(frame);
    std::array<std::byte, max_startup_size> again{};
    HOLDS(encode_startup(again, theirs, sender) == frame.size());
    const Startup decoded = decode_startup(Bytes(again).first(frame.size()));
    HOLDS(decoded.ird == theirs.ird && decoded.ord == theirs.ord && decoded.crc == theirs.crc);
    HOLDS(std::ranges::equal(decoded.private_data, theirs.private_data));

    const Terms terms = settle(reply_to(theirs, false), theirs);
    HOLDS(terms.reads <= read_depth && terms.reads <= theirs.ird && terms.crc == theirs.crc);
}

/// One end of a stream, with eight areas of memory. Each is followed by a gap that nobody was lent.
class End {
public:
    End(bool crc, bool ready_by_send) {
        HOLDS(device_.register_region(wire::bytes(memory_), Access::local_write | Access::bind,
                                      region_) == 0);
        const Terms terms{.crc = crc, .reads = 2, .ready_by_send = ready_by_send};
        receiver_.start(terms);
        transmitter_.start(terms);
        keys_.fill(region_.lkey);
        lend(writable, Access::remote_write, 1);
        lend(readable, Access::remote_read, 1);
        lend(foreign, Access::remote_read | Access::remote_write, 2);
        lend(revoked, Access::remote_read | Access::remote_write, 1);
        HOLDS(device_.invalidate_locally(keys_[revoked], 1));
        std::ranges::fill(area(readable), std::byte{'r'});

        WorkRequest& read = *transmitter_.stage(WorkRequest::Kind::read);
        read.local = {area(sink), region_.lkey};
        read.remote = {9, 9};
        transmitter_.post();
        drain();
        for (const Area buffer : {first_receive, second_receive}) {
            HOLDS(receiver_.stage({area(buffer), region_.lkey}));
        }
        receiver_.post();
    }

    /// Each FPDU is eight bytes: control (2), area, offset, length, queue, MSN, and damage.
    std::string describe(Bytes input) {
        std::string stream;
        for (; input.size() >= 8; input = input.subspan(8)) {
            const auto byte = [&](std::size_t i) { return std::to_integer<unsigned>(input[i]); };
            const unsigned control = byte(0) << 8 | byte(1);
            const std::size_t which = byte(2) % keys_.size();
            const std::uint64_t address =
                byte(3) == 0xff ? UINT64_MAX : address_of(area(which).data()) + byte(3) % 128 - 8;
            std::string payload = test::pattern<std::string>(byte(4));
            if ((control & 0x800f) == 1) {
                payload = wire::read_request(1, keys_[which], address, byte(4)).substr(20, 28);
                payload.resize(payload.size() + byte(7) / 64 - byte(7) / 32 % 2);
            }
            stream += (control & 0x8000) != 0
                          ? wire::tagged(control, keys_[which], address, payload)
                          : wire::untagged(control, keys_[which], byte(5), byte(6),
                                           (control & 0xf) == 1 ? byte(7) % 32 : byte(3), payload);
            stream.back() = static_cast<char>(stream.back() ^ (byte(7) == 0x1f ? 1 : 0));
        }
        return stream;
    }

    /// Returns all that came of it.
    std::string feed(std::string_view stream, std::size_t step) {
        while (!stream.empty() && !receiver_.ended()) {
            std::size_t count = 0;
            for (const iovec& part : receiver_.space()) {
                count += stream.copy(static_cast<char*>(part.iov_base),
                                     std::min(part.iov_len, step - count), count);
            }
            HOLDS(count > 0);
            stream.remove_prefix(count);
            receiver_.advance(count);
        }
        return outcome();
    }

private:
    enum Area { writable, readable, foreign, revoked, sink, first_receive, second_receive, unlent };
    static constexpr std::size_t area_size = 64;

    MutableBytes area(std::size_t which) {
        return wire::bytes(memory_).subspan((2 * which + 1) * area_size, area_size);
    }

    void lend(Area which, Access access, StreamId stream) {
        mr::Window window;
        HOLDS(device_.allocate_window(window) == 0);
        HOLDS(device_.bind({window, region_, area(which), access}, stream) == nullptr);
        keys_[which] = window.key;
    }

    void drain() {
        for (std::size_t count = 1; count > 0;) {
            count = 0;
            for (const iovec& part : transmitter_.batch()) {
                count += part.iov_len;
            }
            if (count > 0) {
                transmitter_.advance(count);
            }
        }
    }

    std::string outcome() {
        for (std::uint32_t i = reads_.owed.head(); i != reads_.owed.tail(); ++i) {
            const Bytes source = reads_.owed[i].source;
            HOLDS(std::ranges::all_of(source, [](std::byte b) { return b == std::byte{'r'}; }));
        }
        std::string result = memory_ + std::to_string(reads_.owed.size());
        drain();
        std::array<Completion, 4> completions;
        for (const Completion& done : std::span(completions).first(receiver_.reap(completions))) {
            HOLDS(done.length <= area_size);
            HOLDS(!done.invalidated || done.key == keys_[writable] || done.key == keys_[readable]);
            result += (done.invalidated ? "!" : " ") + std::to_string(done.length);
        }
        if (const auto& ended = receiver_.ended()) {
            Fault fault;
            explain(*ended, "the peer", fault);
            HOLDS(fault.code() != 0);
            result += fault.text();
            transmitter_.last_batch(*ended);
        }

        HOLDS(wire::text(area(readable)) == std::string(area_size, 'r'));
        for (const Area open : {writable, readable, sink, first_receive, second_receive}) {
            std::ranges::fill(area(open), std::byte{'.'});
        }
        HOLDS(memory_.find_first_not_of('.') == std::string::npos);
        return result;
    }

    std::string memory_ = std::string(17 * area_size, '.');
    ProtectionDomain device_;
    mr::Region region_;
    std::array<std::uint32_t, unlent + 1> keys_{};
    Reads reads_;
    Receiver receiver_{device_, 1, reads_, 4};
    Transmitter transmitter_{device_, 1, reads_, {4, 4, 64}};
};

}  // namespace

void fuzz(Bytes input) {
    if (input.empty()) {
        return;
    }
    const auto mode = std::to_integer<unsigned>(input[0]);
    input = input.subspan(1);
    if (mode % 4 < 2) {
        return fuzz_startup(input, mode % 4 == 0 ? Role::initiator : Role::responder);
    }
    const auto run = [&](std::size_t step) {
        End end((mode & 4) != 0, (mode & 8) != 0);
        return end.feed(mode % 4 == 2
                            ? wire::text(input)
                            : end.describe(input.first(std::min<std::size_t>(input.size(), 96))),
                        step);
    };
    HOLDS(run(SIZE_MAX) == run(1 + mode / 16 * 3));
}
