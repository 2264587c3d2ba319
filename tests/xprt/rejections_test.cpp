// The text of a call that the server rejects at the RPC level.

#include "tests/xprt/mount.hpp"

namespace model::nfs_calls {

BOOST_AUTO_TEST_SUITE(rejections)

BOOST_AUTO_TEST_CASE(a_rejected_call_has_no_error_and_a_text_that_says_why) {
    // What follows the XID, from RFC 5531 §9.
    const std::vector<std::pair<Data, const char*>> replies{
        {words({1, 0, 0, 0, 1}), "PROG_UNAVAIL"},
        {words({1, 0, 6, 5, 7, 7, 2, 4, 9}), "versions 4 to 9 of that program (PROG_MISMATCH)"},
        {words({1, 0, 0, 0, 3}), "PROC_UNAVAIL"},
        {words({1, 0, 0, 0, 4}), "GARBAGE_ARGS"},
        {words({1, 0, 0, 0, 5}), "SYSTEM_ERR"},
        {words({1, 1, 0, 3, 4}), "versions 3 to 4 of RPC (RPC_MISMATCH)"},
        {words({1, 1, 1, 1}), "AUTH_BADCRED"},
        {words({1, 1, 1, 2}), "AUTH_REJECTEDCRED"},
        {words({1, 1, 1, 3}), "AUTH_BADVERF"},
        {words({1, 1, 1, 4}), "AUTH_REJECTEDVERF"},
        {words({1, 1, 1, 5}), "AUTH_TOOWEAK"},
        {words({1, 1, 1, 7}), "authentication failed"},
        {words({1, 1, 1, 13}), "RPCSEC_GSS_CREDPROBLEM"},
        {words({1, 1, 1, 14}), "RPCSEC_GSS_CTXPROBLEM"},
        {words({1, 0, 0, 0, 6}), "no valid RPC header"},
        {words({1, 0, 0, 0, 2, 4}), "no valid RPC header"},
        {words({1, 0, 0, 0xffffffff, 1}), "no valid RPC header"},
        {words({1, 1, 2, 1}), "no valid RPC header"},
        {words({1, 2, 1, 1}), "no valid RPC header"}};
    Mount mount(linux_nfsd);
    for (const auto& [header, reason] : replies) {
        mount.reply_header = header;
        BOOST_CHECK_EQUAL(mount.call({nfs, 3, 6, read3(100, 0).arguments}, {100}), 0);
        BOOST_CHECK_MESSAGE(
            mount.says("rejected procedure 6 of program 100003 version 3: ") && mount.says(reason),
            reason << " is not in: " << mount.text);
    }
    mount.reply_header = accepted_header();
    BOOST_CHECK_EQUAL(mount.call(read3(100, 100)), 0);
    BOOST_CHECK_EQUAL(mount.text, "");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace model::nfs_calls
