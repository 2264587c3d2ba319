#pragma once

#include <boost/test/unit_test.hpp>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <optional>
#include <vector>

#include "tests/support/pattern.hpp"
#include "xprt/provider/providers.hpp"

namespace xprtrdma::provider_test {

using mr::Access;
using xprt::Completion;
using State = xprt::QueuePair::State;

inline std::string_view environment(const char* name) {
    const char* value = std::getenv(name);
    BOOST_REQUIRE_MESSAGE(value != nullptr, name << " is not set; run this program through ctest");
    return value;
}

inline bool says(const Fault& fault, std::string_view words) {
    return std::string_view(fault.text()).find(words) != std::string_view::npos;
}

/// A queue pair with memory and receives, torn down in the order that the interface asks for.
struct End : Immovable {
    static constexpr std::size_t receives = 48;
    static constexpr std::size_t receive_size = 512;

    explicit End(std::unique_ptr<xprt::QueuePair> made) : qp(std::move(made)) {}
    ~End() {
        qp->disconnect();
        for (const mr::Window& window : windows) {
            qp->protection_domain().free_window(window);
        }
        qp->destroy();
        for (const mr::Region& region : regions) {
            BOOST_CHECK_EQUAL(qp->protection_domain().deregister_region(region), 0);
        }
    }

    /// Registers `size` bytes that follow a pattern chosen by `seed`; 0 gives zeros.
    MutableBytes allocate(std::size_t size, Access access, unsigned seed = 0) {
        using Block = std::vector<std::byte>;
        Block& memory =
            blocks.emplace_back(seed != 0 ? ::test::pattern<Block>(size, seed) : Block(size));
        mr::Region region;
        BOOST_REQUIRE_EQUAL(qp->protection_domain().register_region(memory, access, region), 0);
        regions.push_back(region);
        return memory;
    }

    xprt::Local local(std::size_t size, unsigned seed = 0) {
        const MutableBytes memory = allocate(size, Access::local_write, seed);
        return {memory, regions.back().lkey};
    }

    void create() {
        sizes = qp->create({.send = 1024, .receive = 160, .inline_data = 128});
        inbox = local(receives * receive_size);
        for (std::size_t i = 0; i < receives; ++i) {
            qp->receive({message(i, receive_size), inbox.lkey});
        }
        qp->flush();
    }

    [[nodiscard]] MutableBytes message(std::size_t index, std::size_t length) const {
        return inbox.memory.subspan(index * receive_size, length);
    }

    void post(std::uint64_t id) const {
        qp->signal(id);
        qp->flush();
    }

    /// In small batches, so that a full one is common.
    void poll(bool spinning) {
        std::array<Completion, 5> batch;
        for (std::size_t count = batch.size(); count == batch.size();) {
            count = qp->poll(batch, spinning);
            for (const Completion& done : std::span(batch).first(count)) {
                if (done.queue == Completion::Queue::receive) {
                    received.push_back(done);
                } else {
                    finished.push_back(done.id);
                }
            }
        }
    }

    [[nodiscard]] bool is(State state) const { return qp->state() == state; }

    std::vector<std::vector<std::byte>> blocks;
    std::unique_ptr<xprt::QueuePair> qp;
    std::vector<mr::Region> regions;
    std::vector<mr::Window> windows;
    xprt::QueueSizes sizes;
    xprt::Local inbox;
    std::vector<Completion> received;
    std::vector<std::uint64_t> finished;
};

/// A listener, and the two ends of one connection to it, all in one Poller.
struct Pair {
    explicit Pair(std::string_view address = environment("XPRTRDMA_TEST_ADDRESS"),
                  const xprt::ProviderSettings& settings = {})
        : provider(xprt::open_provider(environment("XPRTRDMA_TEST_PROVIDER") == "iwarp"
                                           ? xprt::ProviderKind::iwarp
                                           : xprt::ProviderKind::verbs,
                                       settings, poller)),
          listener(provider->listen(resolve(address, 0).front())),
          route{listener->address(), {}} {}

    /// Sleeps whenever the interface allows it to, so a lost wake-up fails the test.
    void until(const std::function<bool()>& done) {
        while (!done()) {
            const bool pending = (client && client->qp->pending()) ||  //
                                 (server && server->qp->pending());
            Poller::Events events;
            poller.wait(events, pending ? 0 : 20'000);
            BOOST_REQUIRE_MESSAGE(pending || events.count != 0,
                                  "nothing woke the Poller; client: "
                                      << (client ? client->qp->fault().text() : "") << "; server: "
                                      << (server ? server->qp->fault().text() : ""));
            poller.mark(events);
            run();
        }
    }

    void run() {
        while (auto request = listener ? listener->next() : nullptr) {
            server.emplace(std::move(request));
        }
        for (std::optional<End>* end : {&client, &server}) {
            if (*end) {
                (*end)->poll(false);
            }
        }
    }

    /// Takes the client as far as sending its request, unless it breaks first.
    void dial(Bytes private_data = {}) {
        server.reset();
        client.emplace(provider->connect(route));
        until([&] { return !client->is(State::resolving); });
        if (client->is(State::resolved)) {
            client->create();
            client->qp->connect(private_data);
        }
    }

    void await_request() {
        until(
            [&] { return (server && !server->is(State::resolving)) || client->is(State::broken); });
        BOOST_REQUIRE_MESSAGE(server && server->is(State::resolved), client->qp->fault().text());
    }

    /// Ends with one message from the client, which on iWARP must speak first.
    void connect(Bytes request = {}, Bytes reply = {}) {
        dial(request);
        await_request();
        server->create();
        server->qp->connect(reply);
        until([&] { return !client->is(State::connecting); });
        BOOST_REQUIRE_MESSAGE(client->is(State::established), client->qp->fault().text());
        client->qp->send({.message = client->local(4)});
        client->post(0);
        until([&] {
            return !server->received.empty() && !client->finished.empty() &&
                   server->is(State::established);
        });
        client->finished.clear();
    }

    void until_both_break() {
        until([&] { return client->is(State::broken) && server->is(State::broken); });
    }

    Poller poller;
    std::unique_ptr<xprt::Provider> provider;
    std::unique_ptr<xprt::Listener> listener;
    xprt::Route route;
    std::optional<End> client;
    std::optional<End> server;
};

}  // namespace xprtrdma::provider_test
