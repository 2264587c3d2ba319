// A server on Soft-RoCE that tries to reach beyond the windows that a client of the public
// interface has lent it.

#include "base/pages.hpp"
#include "base/poller.hpp"
#include "tests/provider/pair.hpp"
#include "tests/support/observe.hpp"

namespace xprtrdma::provider_test {
namespace {

constexpr std::uint32_t program = 0x20049020;
constexpr std::byte secret{0x5e};
/// The default of frwr_copy lies between these. Neither ends at the end of a page.
constexpr std::size_t small = 9000;
constexpr std::size_t large = 300'000;

struct Stretch {
    std::size_t offset = 0;
    std::size_t length = 0;
};

/// Where a payload lies in the application's memory, and what of that is registered.
struct Layout {
    const char* name;
    std::vector<Stretch> pieces;
    Stretch registered;
};

enum class Aim : std::uint8_t { last_byte, byte_before, byte_after };

/// One call, of which the server has the first segment.
class Lent : Pair {
public:
    Lent(const std::string& options, const Layout& layout, bool writing) : writing_(writing) {
        const xprtrdma_procedure procedure{
            sizeof procedure, 1, XPRTRDMA_ARGUMENT_ITEM | XPRTRDMA_RESULT_ITEM, 4, mib, 0, 0};
        static const int declared = xprtrdma_declare(program, 1, &procedure, 1);
        BOOST_REQUIRE_EQUAL(declared, 0);
        std::ranges::fill(memory_.memory(), secret);
        transport_.reset(xprtrdma_open(route.server.text().c_str(), ("bg," + options).c_str()));
        BOOST_REQUIRE_MESSAGE(transport_, xprtrdma_last_error());
        watch_.emplace(poller, xprtrdma_fd(transport_.get()));
        if (layout.registered.length > 0) {
            BOOST_REQUIRE_EQUAL(xprtrdma_register(transport_.get(), at(layout.registered.offset),
                                                  layout.registered.length),
                                0);
        }
        submit(layout);
        process_until([&] { return server && server->is(State::resolved); });
        server->create();
        server->qp->connect({});
        process_until([&] { return !server->received.empty(); });
        BOOST_TEST(test::status_of(transport_.get()).strategy == "frwr");
    }

    /// Whether the server can read or change that byte of the application's memory.
    bool reaches(Aim aim) {
        // The Read list's first entry, or the Write list's, after its position or its count.
        const std::byte* const segment = server->message(0, 64).data() + (writing_ ? 28 : 24);
        const std::uint64_t start = std::uint64_t{load32(segment + 8)} << 32 | load32(segment + 12);
        const std::uint64_t end = start + load32(segment + 4);
        const xprt::Remote target{load32(segment), aim == Aim::byte_before  ? start - 1
                                                   : aim == Aim::byte_after ? end
                                                                            : end - 1};
        const xprt::Local byte = server->local(1);
        server->finished.clear();
        writing_ ? server->qp->write(byte, target) : server->qp->read(byte, target);
        server->post(1);
        until([&] { return !server->finished.empty() || server->is(State::broken); });
        const bool applications = overlap({pointer_to(target.offset), 1}, memory_.memory());
        return applications && *pointer_to(target.offset) == byte.memory[0];
    }

private:
    [[nodiscard]] std::byte* at(std::size_t offset) const { return &memory_.memory()[offset]; }

    /// The payload is the destination of a result if the server is to write, and else an argument.
    void submit(const Layout& layout) {
        std::uint32_t length = 0;
        parts_.resize(1);
        for (const Stretch& piece : layout.pieces) {
            parts_.push_back({at(piece.offset), piece.length});
            length += writing_ ? 0 : piece.length;
        }
        head_ = test::encoded([&](XDR* xdr) {
            return test::put(xdr, {1, CALL, 2, program, 1, 1, 0, 0, 0, 0, length});
        });
        parts_[0] = {head_.data(), head_.size()};
        xprtrdma_call call{.size = sizeof call,
                           .message = parts_.data(),
                           .message_count = writing_ ? 1 : parts_.size(),
                           .destination = &parts_[1],
                           .destination_count = writing_ ? parts_.size() - 1 : 0,
                           .done = [](void*, const xprtrdma_reply*) {}};
        BOOST_REQUIRE_MESSAGE(xprtrdma_submit(transport_.get(), &call) == 0, xprtrdma_last_error());
    }

    void process_until(const std::function<bool()>& done) {
        until([&] { return xprtrdma_process(transport_.get(), 0) < 0 || done(); });
    }

    bool writing_;
    Pages memory_{mib};
    test::Data head_;
    std::vector<iovec> parts_;
    test::Transport transport_;
    std::optional<Watch> watch_;
};

}  // namespace

BOOST_AUTO_TEST_SUITE(reach_on_rxe, *boost::unit_test::disabled())

BOOST_AUTO_TEST_CASE(by_default_a_server_on_rxe_reaches_no_byte_beside_the_payload) {
    const std::vector<Layout> layouts{
        {"part of a range", {{100, large}}, {0, mib}},
        {"a whole range", {{100, small}}, {100, small}},
        {"unregistered", {{100, large}}, {}},
        {"scattered in a range", {{100, large}, {large + 104, small}}, {0, mib}},
    };
    for (const Layout& layout : layouts) {
        for (const bool writing : {false, true}) {
            BOOST_TEST_CONTEXT(layout.name << (writing ? ", writing" : ", reading")) {
                Lent lent("", layout, writing);
                BOOST_TEST(lent.reaches(Aim::last_byte));
                BOOST_TEST(!lent.reaches(Aim::byte_after));
                BOOST_TEST(!Lent("", layout, writing).reaches(Aim::byte_before));
            }
        }
    }
    BOOST_TEST(!Lent("", {"", {{100, small}}, {0, mib}}, true).reaches(Aim::byte_after));
}

// If this fails, the kernel has begun to check the bounds of windows.
BOOST_AUTO_TEST_CASE(with_frwr_by_name_a_server_on_rxe_reaches_the_rest_of_a_range) {
    for (const bool writing : {false, true}) {
        Lent lent("strategy=frwr", {"", {{100, small}}, {0, mib}}, writing);
        BOOST_TEST(lent.reaches(Aim::byte_after));
    }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace xprtrdma::provider_test
