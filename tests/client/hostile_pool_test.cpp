// strategy=bounce against a server that rewrites all that its standing keys reach. A thread here
// does that in place of the device, so it can strike at any moment and needs no key to be told.

#include <dlfcn.h>

#include <atomic>
#include <map>
#include <mutex>
#include <span>
#include <thread>

#include "tests/client/connected.hpp"

using namespace test;

namespace {

/// IBV_ACCESS_REMOTE_WRITE and IBV_ACCESS_REMOTE_READ. A key for one call has only one of them.
constexpr unsigned both_directions = 2 | 4;

std::mutex regions_mutex;
std::map<void*, std::span<char>> standing_regions;

/// Returns how many bytes it has changed.
std::size_t rewrite_standing_regions() {
    static char filler = 0;
    const std::lock_guard lock(regions_mutex);
    std::size_t total = 0;
    ++filler;
    for (const auto& [region, memory] : standing_regions) {
        std::memset(memory.data(), filler, memory.size());
        total += memory.size();
    }
    return total;
}

template <typename Function>
Function* real(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

/// The result arrives in a Write chunk for a destination, in one for none, or in the Reply chunk.
enum class Way { destination, no_destination, reply_chunk };
constexpr std::array ways{Way::destination, Way::no_destination, Way::reply_chunk};
constexpr std::uint32_t size = 20'001;

/// Only an NFS READ gets a Write chunk when it has no destination.
constexpr std::uint32_t nfs_program = 100003;
constexpr std::uint32_t nfs_read = 6;

struct Request {
    std::uint32_t program;
    std::uint32_t version;
    std::uint32_t procedure;
    Routine encode;
    /// Where the data begins among the results.
    u_int data_offset;
};

Request request_for(Way way) {
    if (way == Way::no_destination) {
        return {nfs_program, 3, nfs_read,
                [](XDR* xdr) {
                    return put(xdr, {4, 1, 0, 0, size});
                },
                20};
    }
    return {way == Way::reply_chunk ? undeclared_program : declared_program, 1, make,
            [](XDR* xdr) {
                return put(xdr, {size, 0});
            },
            8};
}

bool_t put_read_results(XDR* xdr, Data* data) {
    return put(xdr, {0, 0, size, 1}) && put_opaque(xdr, *data);
}

void serve_nfs_reads() {
    static SVCXPRT unused;
    const auto dispatch = [](svc_req* /*request*/, SVCXPRT* server) {
        Data data = pattern(size, size);
        svc_sendreply(server, as_xdrproc(put_read_results), &data);
    };
    svc_register(&unused, nfs_program, 3, dispatch, 0);
}

/// What the application saw of one result, before and after the pool was rewritten.
struct Seen {
    bool arrived = false;
    Data before;
    Data after;
};

struct Hostile {
    static constexpr const char* options = "strategy=bounce,maxpayload=32k,maxreply=32k";

    Seen fetch_without_blocking(xprtrdma_transport* transport, Way way) {
        const std::uint32_t xid = xprtrdma_next_xid(transport);
        const Request wanted = request_for(way);
        Data head = encoded([&](XDR* xdr) {
            return put(xdr, {xid, CALL, 2, wanted.program, wanted.version, wanted.procedure, 0, 0,
                             0, 0}) &&
                   wanted.encode(xdr);
        });
        Seen seen;
        bool ended = false;
        std::function<void(const xprtrdma_reply&)> done = [&](const xprtrdma_reply& reply) {
            ended = true;
            const std::size_t start = reply.results + wanted.data_offset;
            seen.arrived =
                reply.error == 0 &&
                (way == Way::destination ? reply.placed == size : reply.length > size + start);
            if (seen.arrived) {
                const char* result = way == Way::destination
                                         ? destination.data()
                                         : static_cast<const char*>(reply.message) + start;
                seen.before.assign(result, result + size);
                BOOST_CHECK_GT(rewrite_standing_regions(), size);
                seen.after.assign(result, result + size);
            }
        };
        const iovec message{head.data(), head.size()};
        const iovec into{destination.data(), destination.size()};
        const auto run_done = [](void* function, const xprtrdma_reply* reply) {
            (*static_cast<decltype(done)*>(function))(*reply);
        };
        const xprtrdma_call request{
            sizeof request, &message, 1,        &into, way == Way::destination ? 1U : 0U,
            60'000,         0,        run_done, &done};
        BOOST_REQUIRE_EQUAL(xprtrdma_submit(transport, &request), 0);
        while (!ended) {
            BOOST_REQUIRE_GE(xprtrdma_process(transport, -1), 0);
        }
        return seen;
    }

    /// The result is decoded twice, from the same place in the stream.
    Seen fetch_blocking(const Clnt& client, Way way) {
        if (way == Way::destination) {
            clnt_rdma_set_destination(client.get(), destination.data(), destination.size());
        }
        Seen seen{false, Data(size), Data(size)};
        const Request wanted = request_for(way);
        const Routine decode = [&](XDR* xdr) {
            const u_int start = XDR_GETPOS(xdr) + wanted.data_offset;
            const auto read = [&](Data& into) {
                return XDR_SETPOS(xdr, start) && XDR_GETBYTES(xdr, into.data(), size);
            };
            return read(seen.before) && rewrite_standing_regions() > size && read(seen.after);
        };
        seen.arrived = call(client.get(), wanted.procedure, wanted.encode, decode) == RPC_SUCCESS;
        return seen;
    }

    /// Makes `rounds` calls in each way through each interface, with registered memory.
    void fetch_in_every_way(int rounds, const std::function<void(const Seen&)>& check) {
        for (const Way way : ways) {
            BOOST_TEST_INFO_SCOPE("way " << static_cast<int>(way));
            Request wanted = request_for(way);
            const Clnt client = connect_to(server, options, wanted.program);
            BOOST_REQUIRE(clnt_control(client.get(), CLSET_VERS, &wanted.version));
            xprtrdma_transport* const transport = clnt_rdma_transport(client.get());
            BOOST_REQUIRE_EQUAL(xprtrdma_register(transport, destination.data(), size), 0);
            for (int round = 0; round < 2 * rounds; ++round) {
                check(round % 2 == 0 ? fetch_blocking(client, way)
                                     : fetch_without_blocking(transport, way));
                const Data at_the_end = destination;
                rewrite_standing_regions();
                BOOST_REQUIRE(destination == at_the_end);
            }
            BOOST_CHECK_EQUAL(
                counter(transport, way == Way::reply_chunk ? "long_replies" : "write_chunks"),
                2U * rounds);
            BOOST_CHECK_EQUAL(counter(transport, "registrations"), 0U);
        }
    }

    EchoServer server{site(serve_nfs_reads)};
    Data destination = Data(size);
};

}  // namespace

// The library finds these two before libibverbs's.
extern "C" XPRTRDMA_API void* ibv_reg_mr_iova2(void* domain, void* start, std::size_t length,
                                               std::uint64_t iova, unsigned access) {
    void* const region =
        real<decltype(ibv_reg_mr_iova2)>("ibv_reg_mr_iova2")(domain, start, length, iova, access);
    if (region != nullptr && (access & both_directions) == both_directions) {
        const std::lock_guard lock(regions_mutex);
        standing_regions[region] = {static_cast<char*>(start), length};
    }
    return region;
}

extern "C" XPRTRDMA_API int ibv_dereg_mr(void* region) {
    const std::lock_guard lock(regions_mutex);
    standing_regions.erase(region);
    return real<decltype(ibv_dereg_mr)>("ibv_dereg_mr")(region);
}

BOOST_FIXTURE_TEST_SUITE(hostile_pool, Hostile)

BOOST_AUTO_TEST_CASE(a_result_is_out_of_reach_once_the_application_has_it) {
    fetch_in_every_way(2, [](const Seen& seen) {
        BOOST_REQUIRE(seen.arrived);
        BOOST_CHECK(seen.before == pattern(size, size) && seen.after == seen.before);
    });
}

BOOST_AUTO_TEST_CASE(ceaseless_rewriting_spoils_data_but_changes_none_after_its_call) {
    const std::jthread attacker([](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            rewrite_standing_regions();
            std::this_thread::yield();
        }
    });
    int arrived = 0;
    fetch_in_every_way(10, [&](const Seen& seen) {
        arrived += seen.arrived ? 1 : 0;
        BOOST_CHECK(!seen.arrived || seen.after == seen.before);
    });
    BOOST_CHECK_GT(arrived, 0);
}

BOOST_AUTO_TEST_CASE(the_source_of_a_write_is_out_of_reach_at_any_size) {
    const Clnt client = connect_to(server, "strategy=bounce");
    for (const std::size_t length : {256 * kib, 256 * kib + 1}) {
        Data data = pattern(length, 1);
        xprtrdma_transport* const transport = clnt_rdma_transport(client.get());
        BOOST_REQUIRE_EQUAL(xprtrdma_register(transport, data.data(), length), 0);
        BOOST_CHECK(ask(client, echo, 1, data, length).data == data);
        BOOST_CHECK_GT(rewrite_standing_regions(), 256 * kib);
        BOOST_CHECK(data == pattern(length, 1));
        BOOST_REQUIRE_EQUAL(xprtrdma_deregister(transport, data.data()), 0);
    }
}

BOOST_AUTO_TEST_SUITE_END()
