// An NFSv4.1 client that is called back.

#include <fcntl.h>

#include "tests/nfsd/session.hpp"

using namespace test;

namespace {

struct Delegations : Session {
    /// Each CB_RECALL's stateid and slot sequence.
    std::vector<std::pair<Id, std::uint32_t>> recalls;

    Id open_with_delegation(const std::string& name) {
        constexpr std::uint32_t read_and_want_delegation = 0x101;
        constexpr std::uint32_t claim_current_file = 4;
        constexpr std::uint32_t read_delegation = 1;
        const auto path = names(name);
        Id delegation{};
        in_session(
            path.size() + 2,
            [&](XDR* xdr) {
                return put_walk(xdr, path) &&
                       put(xdr, {op_open, 0, read_and_want_delegation, 0, 0, 0}) &&
                       put_opaque(xdr, name) && put(xdr, {0, claim_current_file});
            },
            [&](XDR* xdr) {
                return get_walk(xdr, path) && expect(xdr, {op_open, 0}) && skip(xdr, 16 + 20 + 4) &&
                       skip(xdr, 4UL * get(xdr)) && expect(xdr, {read_delegation}) &&
                       transfer(xdr, delegation);
            });
        return delegation;
    }

    static std::size_t serve(void* context, const void* message, std::size_t length, void* reply,
                             std::size_t room) {
        XDR in;
        XDR out;
        xdrmem_create(&in, const_cast<char*>(static_cast<const char*>(message)), length,
                      XDR_DECODE);
        xdrmem_create(&out, static_cast<char*>(reply), room, XDR_ENCODE);
        const std::uint32_t xid = get(&in);
        bool ok = expect(&in, {CALL, 2, callback_program, 1}) &&
                  put(&out, {xid, REPLY, 0, 0, 0, SUCCESS});
        if (get(&in) == 1) {
            Id id{};
            Id stateid{};
            ok = ok && expect(&in, {AUTH_NONE, 0, AUTH_NONE, 0, 0, 1}) && skip(&in, 4) &&
                 expect(&in, {2, op_cb_sequence}) && transfer(&in, id);
            const std::uint32_t number = get(&in);
            ok = ok && skip(&in, 12) && expect(&in, {0, op_cb_recall}) && transfer(&in, stateid) &&
                 put(&out, {0, 0, 2, op_cb_sequence, 0}) && transfer(&out, id) &&
                 put(&out, {number, 0, 0, 0, op_cb_recall, 0});
            static_cast<Delegations*>(context)->recalls.emplace_back(stateid, number);
        }
        return ok ? xdr_getpos(&out) : 0;
    }
};

}  // namespace

BOOST_FIXTURE_TEST_CASE(delegations_are_recalled_over_the_backchannel, Delegations) {
    BOOST_REQUIRE_EQUAL(xprtrdma_serve_callbacks(transport, callback_program, 1, serve, this), 0);
    create_session();
    const std::uint32_t credits = status_of(transport).credits;

    // The session has one slot, so the second recall shows that the server took the first answer.
    for (const std::uint32_t round : {1, 2}) {
        const std::string name = "held-" + std::to_string(round);
        scratch.populate({name});
        Id delegation = open_with_delegation(name);
        BOOST_REQUIRE_EQUAL(open(scratch.path(name).c_str(), O_WRONLY | O_NONBLOCK), -1);
        BOOST_REQUIRE_EQUAL(errno, EWOULDBLOCK);
        for (int waits = 0; recalls.size() < round && waits < 600; ++waits) {
            xprtrdma_process(transport, 100);
        }
        BOOST_REQUIRE_EQUAL(recalls.size(), round);
        BOOST_CHECK(recalls.back().first == delegation);
        BOOST_CHECK_EQUAL(recalls.back().second, round);
        BOOST_CHECK_EQUAL(status_of(transport).credits, credits);

        const auto path = names(name);
        in_session(
            path.size() + 2,
            [&](XDR* xdr) {
                return put_walk(xdr, path) && put(xdr, {op_delegreturn}) &&
                       transfer(xdr, delegation);
            },
            [&](XDR* xdr) {
                return get_walk(xdr, path) && expect(xdr, {op_delegreturn, 0});
            });
        BOOST_CHECK_EQUAL(status_flags, 0U);
        const int writer = open(scratch.path(name).c_str(), O_WRONLY);
        BOOST_CHECK_GE(writer, 0);
        close(writer);
    }
    BOOST_CHECK_GE(counter(transport, "callbacks"), 2U);
    BOOST_CHECK_EQUAL(counter(transport, "reconnects"), 0U);
    destroy_session();
}
