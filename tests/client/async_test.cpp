// The non-blocking interface, and what it shows of itself.

#include <poll.h>
#include <sys/mman.h>

#include <cstring>
#include <deque>
#include <iterator>
#include <sstream>

#include "base/pages.hpp"
#include "tests/client/async_fixture.hpp"

using namespace test;

BOOST_FIXTURE_TEST_SUITE(async, Async)

BOOST_AUTO_TEST_CASE(a_result_reaches_its_destination_inline_or_by_chunk) {
    for (const char* options :
         {"", "strategy=fmr", "strategy=prereg", "strategy=bounce", "pad", "busy_poll=50"}) {
        open(options);
        for (const std::size_t size : {1, 2, 3, 4, 3001, 9001, 300002}) {
            start(size);
        }
        BOOST_CHECK(all_good());
        BOOST_CHECK_EQUAL(counter(transport, "write_chunks"), 2U);
    }
}

BOOST_AUTO_TEST_CASE(a_batch_of_128_calls_is_one_post_and_all_in_flight) {
    finish(start(1));
    server.pause();
    const Change change(transport);
    for (int i = 0; i < 130; ++i) {
        start(5000, i < 129 ? XPRTRDMA_MORE : 0);
    }
    BOOST_CHECK_EQUAL(change["send_posts"], 1U);
    BOOST_CHECK_EQUAL(status_of(transport).in_flight, 128U);
    BOOST_CHECK_EQUAL(status_of(transport).queued, 2U);
    server.resume();
    BOOST_CHECK(all_good());
}

BOOST_AUTO_TEST_CASE(a_call_held_back_for_one_that_is_refused_is_posted_all_the_same) {
    open("maxqueue=2,maxpayload=8k");
    finish(start(1));
    const auto bare = [&](xprtrdma_call call) { return xprtrdma_submit(transport, &call); };
    const iovec three_bytes{calls.front().head.data(), 3};
    const std::vector<std::function<int()>> refusals{
        [&] { return xprtrdma_submit(transport, nullptr); },
        [&] { return bare({}); },
        [&] {
            return bare(
                {sizeof(xprtrdma_call), &three_bytes, 1, nullptr, 0, 0, 0, Echo::done, nullptr});
        },
        [&] { return Echo(1, 1).submit(transport, 1U << 9); },
        [&] { return Echo(1, 9000).submit(transport); },
        [&] { return Echo(calls.back().xid, 1).submit(transport); },
        [&] {
            start(1, XPRTRDMA_MORE);
            return Echo(1, 1).submit(transport, XPRTRDMA_MORE);
        }};
    for (const auto& refusal : refusals) {
        const Change change(transport);
        start(1, XPRTRDMA_MORE);
        BOOST_CHECK_LT(refusal(), 0);
        BOOST_REQUIRE_EQUAL(change["send_posts"], 1U);
        BOOST_CHECK(all_good());
    }
}

BOOST_AUTO_TEST_CASE(a_call_that_the_server_rejects_has_a_text_and_no_error) {
    std::string text;
    const auto send = [&](Procedure procedure) -> const xprtrdma_reply& {
        Echo& call = make_call(0, procedure);
        call.then = [&] { text = call.reply.error_text; };
        BOOST_REQUIRE_EQUAL(call.submit(transport), 0);
        return finish(call).reply;
    };
    const xprtrdma_reply& rejected = send(refuse);
    BOOST_CHECK(rejected.error == 0 && rejected.results == 0 && rejected.length == 20);
    BOOST_CHECK_MESSAGE(contains(text, "rejected procedure 7") && contains(text, "AUTH_TOOWEAK"),
                        text);
    BOOST_CHECK_EQUAL(send(echo).results, 24U);
    BOOST_CHECK_EQUAL(text, "");
}

BOOST_AUTO_TEST_CASE(memory_is_registered_only_if_the_processor_can_read_and_write_all_of_it) {
    const std::size_t page = xprtrdma::page_size();
    for (const char* options : {"", "strategy=fmr", "strategy=prereg", "strategy=bounce"}) {
        open(options);
        const xprtrdma::Pages pages(4 * page);
        std::byte* const start = pages.memory().data();
        const auto check_third_page_is_refused = [&] {
            for (const auto& [from, to] :
                 {std::pair{0UL, 4 * page}, {1, 2 * page + 1}, {3 * page - 1, 4 * page}}) {
                BOOST_CHECK_EQUAL(xprtrdma_register(transport, start + from, to - from), -EFAULT);
                BOOST_CHECK(contains(xprtrdma_last_error(), "xprtrdma_register_dmabuf"));
            }
        };
        for (const int protection : {PROT_NONE, PROT_READ}) {
            BOOST_REQUIRE_EQUAL(mprotect(start + 2 * page, page, protection), 0);
            check_third_page_is_refused();
        }
        // The first two pages become two mappings.
        BOOST_REQUIRE_EQUAL(madvise(start, page, MADV_DONTDUMP), 0);
        BOOST_CHECK_EQUAL(xprtrdma_register(transport, start, 2 * page), 0);
        BOOST_CHECK_EQUAL(xprtrdma_register(transport, start + 3 * page, page), 0);
        BOOST_CHECK_EQUAL(xprtrdma_deregister(transport, start), 0);
        BOOST_CHECK_EQUAL(xprtrdma_deregister(transport, start + 3 * page), 0);

        BOOST_REQUIRE_EQUAL(munmap(start + 2 * page, page), 0);
        check_third_page_is_refused();
    }
}

BOOST_AUTO_TEST_CASE(a_full_queue_pushes_back_and_an_xid_is_used_once) {
    open("maxqueue=2");
    Echo& first = start(1);
    BOOST_CHECK_EQUAL(first.submit(transport), -EEXIST);
    start(1);
    Echo& third = make_call(1);
    BOOST_CHECK_EQUAL(third.submit(transport), -EAGAIN);
    BOOST_CHECK(contains(xprtrdma_last_error(), "maxqueue"));
    first.then = [&] { BOOST_CHECK_EQUAL(third.submit(transport), 0); };
    BOOST_CHECK(all_good());
}

BOOST_AUTO_TEST_CASE(calls_queue_at_maxpinned_and_one_that_never_fits_fails) {
    open("maxpinned=1m");
    for (int i = 0; i < 8; ++i) {
        start(300 * kib);
    }
    BOOST_CHECK(all_good());
    BOOST_CHECK_GT(counter(transport, "memory_waits"), 0U);
    const Echo& large = finish(start(mib));
    BOOST_CHECK(large.reply.error == ENOMEM && large.reply.may_have_run == 0);
    BOOST_CHECK(contains(status_of(transport).last_error, "maxpinned is 1.0 MiB; raise"));
    BOOST_CHECK(finish(start(300 * kib)).good());
}

BOOST_AUTO_TEST_CASE(after_a_cancel_or_a_timeout_a_late_server_changes_nothing) {
    for (const std::size_t size : {5000UL, mib}) {
        for (const bool cancel : {true, false}) {
            finish(start(1));
            server.pause();
            Echo& call = start(size, 0, cancel ? 0 : 20);
            if (cancel) {
                BOOST_CHECK_EQUAL(xprtrdma_cancel(transport, call.xid), 0);
                BOOST_CHECK_EQUAL(call.ends, 1);
            }
            BOOST_CHECK_EQUAL(finish(call).reply.error, cancel ? ECANCELED : ETIMEDOUT);
            BOOST_CHECK_EQUAL(call.reply.may_have_run, 1);
            BOOST_CHECK_EQUAL(xprtrdma_cancel(transport, call.xid), -ENOENT);
            // Freed, so that a sanitizer sees any late read.
            Data().swap(call.out);
            server.resume();
            BOOST_CHECK(finish(start(size)).good());
            BOOST_CHECK(call.ends == 1 && call.in == Data(size));
        }
    }
    // Only a cancel of pool memory keeps its connection.
    BOOST_CHECK_EQUAL(counter(transport, "reconnects"), 3U);
}

BOOST_AUTO_TEST_CASE(closing_ends_every_call_once) {
    server.pause();
    const Echo& sent = start(mib);
    Echo& queued = start(1);
    Echo& late = make_call(1);
    queued.then = [&] {
        BOOST_CHECK_EQUAL(late.submit(transport), -ESHUTDOWN);
        BOOST_CHECK_EQUAL(xprtrdma_process(transport, 0), -EDEADLK);
    };
    owner.reset();
    BOOST_CHECK(sent.ends == 1 && sent.reply.error == ECANCELED && sent.reply.may_have_run == 1);
    BOOST_CHECK(queued.ends == 1 && queued.reply.error == ECANCELED &&
                queued.reply.may_have_run == 0);
    BOOST_CHECK_EQUAL(late.ends, 0);
}

BOOST_AUTO_TEST_CASE(registered_memory_is_busy_during_a_call_and_survives_a_restart) {
    Echo& call = make_call(9000);
    BOOST_REQUIRE_EQUAL(xprtrdma_register(transport, call.out.data(), 9000), 0);
    BOOST_REQUIRE_EQUAL(xprtrdma_register(transport, call.in.data(), 9000), 0);
    BOOST_CHECK_EQUAL(xprtrdma_register(transport, call.in.data() + 1, 1), -EEXIST);
    server.stop();
    BOOST_REQUIRE_EQUAL(call.submit(transport), 0);
    BOOST_CHECK_EQUAL(xprtrdma_deregister(transport, call.in.data()), -EBUSY);
    server.start("inline=1k");
    BOOST_CHECK(finish(call).good());
    BOOST_CHECK_EQUAL(counter(transport, "copied_bytes"), 0U);
    BOOST_CHECK_EQUAL(status_of(transport).call_threshold, kib);
    BOOST_CHECK_EQUAL(xprtrdma_deregister(transport, call.in.data()), 0);
    BOOST_CHECK_EQUAL(xprtrdma_deregister(transport, call.in.data()), -ENOENT);
}

BOOST_AUTO_TEST_CASE(bad_arguments_are_refused_in_words) {
    Echo& echo = make_call(8);
    const iovec parts[] = {{echo.head.data(), echo.head.size()}, {echo.out.data(), 8}};
    struct {
        xprtrdma_call call;
        std::uint64_t later_field;
    } given{};
    const auto tries = [&](const std::function<void(xprtrdma_call&)>& spoil, int code,
                           const char* words) {
        given = {{sizeof given.call, parts, 2, nullptr, 0, 0, 0, Echo::done, &echo}, 0};
        spoil(given.call);
        BOOST_CHECK_EQUAL(xprtrdma_submit(transport, &given.call), -code);
        BOOST_CHECK_MESSAGE(contains(xprtrdma_last_error(), words), xprtrdma_last_error());
    };
    tries([](xprtrdma_call& call) { call.size = 0; }, EINVAL, "sizeof");
    tries([&](xprtrdma_call& call) { call.size = sizeof given, given.later_field = 1; }, E2BIG,
          "upgrade");
    tries([](xprtrdma_call& call) { call.flags = 4; }, EINVAL, "flags");
    tries([](xprtrdma_call& call) { call.done = nullptr; }, EINVAL, "done");
    tries([](xprtrdma_call& call) { call.message = nullptr; }, EINVAL, "message is NULL");
    tries([](xprtrdma_call& call) { call.destination_count = 1; }, EINVAL, "destination is NULL");
    tries([](xprtrdma_call& call) { call.message_count = 1; }, EINVAL, "not a whole RPC call");
    BOOST_CHECK_EQUAL(xprtrdma_submit(nullptr, &given.call), -EINVAL);
    BOOST_CHECK_EQUAL(xprtrdma_register(transport, nullptr, 1), -EINVAL);
    std::uint64_t value = 0;
    BOOST_CHECK_EQUAL(xprtrdma_get_counter(transport, XPRTRDMA_ALL, "%n", &value), -ENOENT);
    BOOST_CHECK(contains(xprtrdma_last_error(), "'%n'"));
    BOOST_CHECK_EQUAL(xprtrdma_get_counter(transport, 1, "calls", &value), -ERANGE);
    BOOST_CHECK_EQUAL(counter(transport, "calls"), 0U);

    given = {{sizeof given, parts, 2, nullptr, 0, 0, 0, Echo::done, &echo}, 0};
    BOOST_REQUIRE_EQUAL(xprtrdma_submit(transport, &given.call), 0);
    BOOST_CHECK_EQUAL(finish(echo).reply.length, 40U);
}

BOOST_AUTO_TEST_CASE(mountstats_has_the_kernels_27_fields) {
    finish(start(9001));
    finish(start(9002));
    std::string line(400, '\0');
    const int length = xprtrdma_format_mountstats(transport, 0, line.data(), line.size());
    BOOST_CHECK_EQUAL(xprtrdma_format_mountstats(transport, 0, nullptr, 0), length);
    line.resize(length);
    BOOST_REQUIRE(line.starts_with("\txprt:\trdma 0 ") && line.ends_with("\n"));
    std::istringstream words(line.substr(12));
    const std::vector<std::uint64_t> fields(std::istream_iterator<std::uint64_t>(words), {});
    BOOST_REQUIRE_EQUAL(fields.size(), 27U);
    // Connects; sends, receives, bad XIDs; the three kinds of chunk; bytes read and written.
    const std::vector<std::uint64_t> seen{fields[2],  fields[5],  fields[6],  fields[7], fields[10],
                                          fields[11], fields[12], fields[13], fields[14]};
    BOOST_TEST(seen == (std::vector<std::uint64_t>{1, 2, 2, 0, 2, 2, 0, 18003, 18003}),
               boost::test_tools::per_element());
}

BOOST_AUTO_TEST_CASE(idle_time_just_after_a_send_is_not_negative) {
    std::string line(400, '\0');
    for (int i = 0; i < 50; ++i) {
        const Echo& call = start(8);
        BOOST_REQUIRE_GT(xprtrdma_format_mountstats(transport, 0, line.data(), line.size()), 0);
        BOOST_REQUIRE(line.find(std::to_string(UINT64_MAX)) == line.npos);
        finish(call);
    }
}

BOOST_AUTO_TEST_CASE(the_log_gets_messages_up_to_its_level) {
    std::string said;
    const auto log = [](void* context, int level, const char* text) {
        *static_cast<std::string*>(context) += std::to_string(level) + " " + text + "\n";
    };
    for (const int level : {XPRTRDMA_LOG_WARNING, XPRTRDMA_LOG_INFO}) {
        finish(start(1));
        said.clear();
        xprtrdma_set_log(level, log, &said);
        server.stop();
        server.start();
        finish(start(1));
        xprtrdma_set_log(0, nullptr, nullptr);
        BOOST_CHECK_MESSAGE(said.starts_with("2 lost the connection to " + server.address()), said);
        BOOST_CHECK_MESSAGE(contains(said, "\n2 reconnected to " + server.address()), said);
        xprtrdma_set_log(level, log, &said);
        open("");
        xprtrdma_set_log(0, nullptr, nullptr);
        BOOST_CHECK_EQUAL(contains(said, "\n3 connected to "), level == XPRTRDMA_LOG_INFO);
    }
}

BOOST_AUTO_TEST_CASE(a_callback_cannot_close_its_transport) {
    int refusals = 0;
    const auto try_closing = [&] {
        errno = 0;
        xprtrdma_close(transport);
        refusals += errno == EDEADLK && contains(xprtrdma_last_error(), "callback") ? 1 : 0;
    };
    start(8).then = try_closing;
    BOOST_CHECK(all_good());
    BOOST_CHECK(finish(start(9000)).good());
    // Nor can one that runs because it is being closed.
    server.pause();
    start(8).then = try_closing;
    owner.reset();
    BOOST_CHECK_EQUAL(refusals, 2);
}

BOOST_AUTO_TEST_CASE(a_clients_transport_ends_only_by_clnt_destroy_outside_its_callbacks) {
    const Clnt client(
        clnt_rdma_create(server.address().c_str(), declared_program, 1, "provider=iwarp"));
    BOOST_REQUIRE(client);
    transport = clnt_rdma_transport(client.get());
    xprtrdma_close(transport);
    BOOST_CHECK(errno == EINVAL && contains(xprtrdma_last_error(), "belongs to a CLIENT"));

    int refusals = 0;
    const auto try_destroying = [&](XDR* = nullptr) {
        errno = 0;
        clnt_destroy(client.get());
        refusals += errno == EDEADLK ? 1 : 0;
        return true;
    };
    start(8).then = try_destroying;
    BOOST_CHECK(all_good());
    BOOST_CHECK_EQUAL(test::call(
                          client.get(), echo,
                          [&](XDR* xdr) {
                              return try_destroying() && put(xdr, {0, 0});
                          },
                          try_destroying),
                      RPC_SUCCESS);
    BOOST_CHECK_EQUAL(refusals, 3);
    BOOST_CHECK(echoes(client, 9000, 1));
}

BOOST_AUTO_TEST_CASE(the_log_function_is_refused_a_transport_and_may_unset_itself) {
    std::vector<int> results;
    std::function<void()> in_log = [&] {
        results = {xprtrdma_process(transport, 0), xprtrdma_cancel(transport, calls.back().xid)};
        errno = 0;
        xprtrdma_close(transport);
        results.push_back(-errno);
        xprtrdma_set_log(0, nullptr, nullptr);
    };
    const auto log = [](void* context, int, const char*) {
        (*static_cast<std::function<void()>*>(context))();
    };
    server.stop();
    server.start();
    const Echo& call = make_call(8);
    xprtrdma_set_log(XPRTRDMA_LOG_INFO, log, &in_log);
    BOOST_REQUIRE_EQUAL(calls.back().submit(transport), 0);
    BOOST_CHECK(finish(call).good());
    BOOST_CHECK(results == std::vector<int>(3, -EDEADLK));
}

BOOST_AUTO_TEST_CASE(control_characters_in_an_error_are_escaped) {
    std::uint64_t value = 0;
    xprtrdma_get_counter(transport, XPRTRDMA_ALL, "\x1b[2J\n\x7f\xc2\x9b\xc2\xa9", &value);
    BOOST_CHECK_MESSAGE(
        contains(xprtrdma_last_error(), "'\\u001b[2J\\u000a\\u007f\\u009b\xc2\xa9'; "),
        xprtrdma_last_error());
    // Escapes that do not fit are cut off.
    for (std::size_t plain = 0; plain < 6; ++plain) {
        const std::string name = std::string(plain, 'x') + std::string(600, '\n');
        xprtrdma_get_counter(transport, XPRTRDMA_ALL, name.c_str(), &value);
        const std::string text = xprtrdma_last_error();
        BOOST_CHECK(text.ends_with("\\u000a") && text.size() < 512 && !contains(text, "\n"));
    }
}

BOOST_AUTO_TEST_CASE(a_wait_without_limit_still_ends_at_the_calls_deadline) {
    BOOST_REQUIRE(finish(start(8)).good());
    server.pause();
    const Echo& call = start(8, 0, 150);
    for (int turn = 0; call.ends == 0; ++turn) {
        // It sleeps, rather than going round.
        BOOST_REQUIRE_LT(turn, 5);
        BOOST_REQUIRE_GE(xprtrdma_process(transport, -1), 0);
    }
    server.resume();
    BOOST_CHECK_EQUAL(call.reply.error, ETIMEDOUT);
}

BOOST_AUTO_TEST_CASE(a_payload_of_many_scattered_pages_is_one_key_each_way_and_is_not_copied) {
    const std::size_t page = xprtrdma::page_size();
    // A payload is at most 4 MiB.
    const std::size_t count = std::min<std::size_t>(256, 4 * mib / page);
    const auto length = static_cast<std::uint32_t>(count * page);
    for (const std::string strategy :
         {"strategy=frwr", "strategy=fmr", "strategy=prereg", "strategy=bounce"}) {
        open(strategy + ",maxpayload=" + std::to_string(length));
        // In each group of three pages, one is sent, one is filled, and one must stay zero.
        const xprtrdma::Pages memory(3 * std::size_t{length});
        char* const start = reinterpret_cast<char*>(memory.memory().data());
        BOOST_REQUIRE_EQUAL(xprtrdma_register(transport, start, memory.memory().size()), 0);
        Echo& call = make_call(length);
        std::vector<iovec> message{{call.head.data(), call.head.size()}};
        std::vector<iovec> destination;
        for (std::size_t i = 0; i < count; ++i) {
            char* const group = start + 3 * page * (i * 77 % count);
            std::memcpy(group, &call.out[i * page], page);
            message.push_back({group, page});
            destination.push_back({group + page, page});
        }
        const xprtrdma_call given{sizeof given,
                                  message.data(),
                                  message.size(),
                                  destination.data(),
                                  destination.size(),
                                  0,
                                  0,
                                  Echo::done,
                                  &call};
        const Change change(transport);
        BOOST_REQUIRE_EQUAL(xprtrdma_submit(transport, &given), 0);
        finish(call);
        for (std::size_t i = 0; i < count; ++i) {
            const char* const filled = static_cast<char*>(destination[i].iov_base);
            std::memcpy(&call.in[i * page], filled, page);
            BOOST_REQUIRE_EQUAL(std::count(filled + page, filled + 2 * page, 0), page);
        }
        BOOST_CHECK(call.good());
        BOOST_CHECK_EQUAL(change["registrations"], 2U);
        BOOST_CHECK_EQUAL(change["copied_bytes"], 0U);
        BOOST_CHECK_EQUAL(xprtrdma_deregister(transport, start), 0);
    }
}

BOOST_AUTO_TEST_SUITE_END()
