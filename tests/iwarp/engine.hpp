#pragma once

#include <boost/test/unit_test.hpp>

#include "tests/iwarp/wire.hpp"
#include "xprt/iwarp/receiver.hpp"
#include "xprt/iwarp/transmitter.hpp"

namespace xprtrdma::xprt::iwarp {

/// Both directions of a stream with no socket, and registered memory full of dots.
struct Engine {
    static constexpr mr::Access remote = mr::Access::remote_read | mr::Access::remote_write;

    explicit Engine(std::size_t size = 1024, Terms terms = {.crc = true, .reads = 2})
        : memory(size, '.') {
        BOOST_REQUIRE(device.register_region(wire::bytes(memory),
                                             mr::Access::local_write | mr::Access::bind,
                                             region) == 0);
        receiver.start(terms);
        transmitter.start(terms);
    }

    std::uint64_t at(std::size_t offset) { return address_of(memory.data()) + offset; }
    Local local(std::size_t offset, std::size_t size) {
        return {wire::bytes(memory).subspan(offset, size), region.lkey};
    }
    [[nodiscard]] bool untouched() const { return memory.find_first_not_of('.') == memory.npos; }

    mr::Window lend(std::size_t offset, std::size_t size, mr::Access access = remote,
                    StreamId binder = 1) {
        mr::Window window;
        BOOST_REQUIRE(device.allocate_window(window) == 0);
        BOOST_REQUIRE(!device.bind({window, region, local(offset, size).memory, access}, binder));
        return window;
    }

    void expect(std::size_t offset, std::size_t size) {
        BOOST_REQUIRE(receiver.stage(local(offset, size)));
        receiver.post();
    }

    /// Its id is its place in the send queue, from 1.
    WorkRequest& post(WorkRequest::Kind kind, const Local& buffer = {}, const Remote& target = {}) {
        WorkRequest& request = *transmitter.stage(kind);
        request.local = buffer;
        request.remote = target;
        transmitter.signal(++posted);
        transmitter.post();
        return request;
    }

    /// Returns how many reads that took.
    int feed(std::string_view input) {
        int turns = 0;
        for (; !input.empty(); ++turns) {
            const std::span<iovec> space = receiver.space();
            if (space.empty()) {
                break;
            }
            std::size_t count = 0;
            std::size_t last = 0;
            for (const iovec& part : space) {
                last = input.copy(static_cast<char*>(part.iov_base), part.iov_len, count);
                count += last;
            }
            staged += last;
            input.remove_prefix(count);
            receiver.advance(count);
        }
        return turns;
    }

    static std::string joined(std::span<iovec> parts, std::size_t limit = SIZE_MAX) {
        std::string output;
        for (const iovec& part : parts) {
            output.append(static_cast<char*>(part.iov_base),
                          std::min(part.iov_len, limit - output.size()));
        }
        return output;
    }

    /// One write.
    std::string take(std::size_t limit = SIZE_MAX) {
        std::string output = joined(transmitter.batch(), limit);
        if (!output.empty()) {
            transmitter.advance(output.size());
        }
        return output;
    }

    /// The completions so far, such as "#1 #2 5 7!": ids, then lengths, marked if they invalidated.
    std::string completions() {
        std::array<Completion, 64> list;
        transmitter.retire();
        std::size_t count = transmitter.reap(list);
        count += receiver.reap(std::span(list).subspan(count));
        std::string words;
        for (const Completion& done : std::span(list).first(count)) {
            words += words.empty() ? "" : " ";
            words += done.queue == Completion::Queue::send ? "#" + std::to_string(done.id)
                                                           : std::to_string(done.length);
            words += done.invalidated ? "!" : "";
        }
        return words;
    }

    /// The Terminate code that the input drew, or -1.
    [[nodiscard]] int refusal() const {
        return receiver.ended() ? static_cast<int>(receiver.ended()->cause) : -1;
    }

    std::string memory;
    ProtectionDomain device;
    mr::Region region;
    Reads reads;
    Receiver receiver{device, 1, reads, 64};
    Transmitter transmitter{device, 1, reads, {64, 64, 64}};
    std::uint64_t posted = 0;
    /// Bytes that went through the staging buffer.
    std::size_t staged = 0;
};

}  // namespace xprtrdma::xprt::iwarp
