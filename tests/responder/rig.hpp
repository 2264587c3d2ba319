#pragma once

// A responder, and requesters that send whatever words a test gives them, over iWARP on one thread.

#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <deque>
#include <filesystem>
#include <functional>

#include "rpc/options/options.hpp"
#include "tests/xprt/message.hpp"
#include "xprt/responder/responder.hpp"

namespace xprtrdma::xprt::test {

using namespace xdr_data;
using model::Message;
using model::Piece;
using model::Pieces;

/// Cuts a segment into pieces of `size` bytes, and a shorter last one.
inline Pieces cut(Piece whole, std::uint32_t size) {
    Pieces pieces;
    for (std::uint32_t at = 0; at < whole.length; at += size) {
        pieces.push_back({whole.handle, std::min(size, whole.length - at), whole.offset + at});
    }
    return pieces;
}

/// The chunk as a reply echoes it, once `length` bytes have been written to it.
inline Pieces filled(Pieces chunk, std::size_t length) {
    for (Piece& segment : chunk) {
        segment.length = static_cast<std::uint32_t>(std::min<std::size_t>(segment.length, length));
        length -= segment.length;
    }
    return chunk;
}

inline Data contents(const Piece& segment) {
    return {pointer_to(segment.offset), pointer_to(segment.offset) + segment.length};
}

class Requester {
public:
    struct Received {
        Data message;
        std::optional<std::uint32_t> invalidated;
    };

    Requester(const Address& server, const PrivateData& ours)
        : provider_(open_provider(ProviderKind::iwarp, {}, poller_)),
          queue_pair_(provider_->connect({server, {}})),
          receive_size_(ours.receive_size) {
        queue_pair_->create({1024, receives, 0});
        receive_memory_ = keep(Data(receives * receive_size_), mr::Access::local_write);
        for (std::size_t i = 0; i < receives; ++i) {
            queue_pair_->receive(receive_buffer(i));
        }
        queue_pair_->flush();
        queue_pair_->connect(ours.encode());
    }
    ~Requester() { queue_pair_->destroy(); }

    [[nodiscard]] bool connected() const {
        return queue_pair_->state() == QueuePair::State::established;
    }
    [[nodiscard]] bool broken() const { return queue_pair_->state() == QueuePair::State::broken; }

    /// Memory that the responder may read and write, under a key that it cannot invalidate.
    Piece lend(Data data) {
        const Kept kept = keep(std::move(data), mr::Access::local_write | remote);
        return {kept.region.rkey, kept.length(), address_of(kept.memory.data())};
    }
    Piece lend_window(Data data) {
        const Kept kept = keep(std::move(data), mr::Access::local_write | mr::Access::bind);
        mr::Window window;
        BOOST_REQUIRE_EQUAL(queue_pair_->protection_domain().allocate_window(window), 0);
        queue_pair_->bind({window, kept.region, kept.memory, remote});
        return {window.key, kept.length(), address_of(kept.memory.data())};
    }

    void stage(Data message) {
        const Kept kept = keep(std::move(message), mr::Access::local_write);
        queue_pair_->send({{kept.memory, kept.region.lkey}, std::nullopt, false});
    }
    void send(Data message) {
        stage(std::move(message));
        queue_pair_->signal(++signals_);
        queue_pair_->flush();
    }

    /// Answers RDMA Reads and takes replies.
    void run() {
        poller_.poll(0);
        std::array<Completion, 64> completions;
        for (const Completion& done :
             std::span(completions).first(queue_pair_->poll(completions, false))) {
            if (done.queue == Completion::Queue::receive) {
                const Local buffer = receive_buffer(next_receive_++ % receives);
                received.push_back({Data(buffer.memory.data(), buffer.memory.data() + done.length),
                                    done.invalidated ? std::optional(done.key) : std::nullopt});
                queue_pair_->receive(buffer);
            }
        }
        queue_pair_->flush();
    }

    std::deque<Received> received;
    /// The rig does not run it.
    bool stalled = false;

private:
    static constexpr std::uint32_t receives = 256;
    static constexpr mr::Access remote = mr::Access::remote_read | mr::Access::remote_write;

    struct Kept {
        MutableBytes memory;
        mr::Region region;
        [[nodiscard]] std::uint32_t length() const {
            return static_cast<std::uint32_t>(memory.size());
        }
    };

    Kept keep(Data data, mr::Access access) {
        const std::size_t size = data.size();
        Data& memory = memory_.emplace_back(std::move(data));
        // A region cannot be empty.
        memory.resize(std::max<std::size_t>(size, 1));
        Kept kept{MutableBytes(memory).first(size), {}};
        if (queue_pair_->protection_domain().register_region(memory, access, kept.region) != 0) {
            BOOST_FAIL("cannot register");
        }
        return kept;
    }
    Local receive_buffer(std::size_t index) {
        return {receive_memory_.memory.subspan(index * receive_size_, receive_size_),
                receive_memory_.region.lkey};
    }

    std::deque<Data> memory_;
    Poller poller_;
    std::unique_ptr<Provider> provider_;
    std::unique_ptr<QueuePair> queue_pair_;
    std::size_t receive_size_;
    Kept receive_memory_;
    std::size_t next_receive_ = 0;
    std::uint64_t signals_ = 0;
};

/// Its time passes only when a test says so.
class ManualTimer final : public Timer {
public:
    [[nodiscard]] Time now() const noexcept override { return time; }
    [[nodiscard]] bool due() const { return when_ <= time; }

    Time time{std::chrono::hours(1)};

private:
    void set(Time when) noexcept override { when_ = when; }
    bool take_expiry() noexcept override { return due() && std::exchange(when_, never) != never; }

    Time when_ = never;
};

class Rig {
public:
    explicit Rig(const char* options = "")
        : provider_(open_provider(ProviderKind::iwarp, {}, poller_)),
          responder(provider_->listen(resolve("127.0.0.1", 0).front()), timer, wakeup_,
                    rpc::parse_options(options).transport) {}

    /// Returns once the responder has accepted or refused it.
    Requester& connect(const PrivateData& ours = {false, 4 * kib, 4 * kib}) {
        Requester& requester = requesters.emplace_back(responder.address(), ours);
        until([&] { return requester.connected() || requester.broken(); });
        return requester;
    }

    /// A round, but only if something would have woken the responder's owner.
    void serve() {
        Poller::Events events;
        poller_.wait(events, 0);
        if (events.count == 0 && !timer.due() && !wakeup_.requested()) {
            return;
        }
        poller_.mark(events);
        responder.begin_round();
        while (responder.has_next()) {
            answer(responder.next().call);
        }
        responder.end_round();
    }

    void until(const std::function<bool()>& done) {
        const Time limit = std::chrono::steady_clock::now() + std::chrono::seconds(30);
        while (!done()) {
            serve();
            for (Requester& requester : requesters) {
                if (!requester.stalled) {
                    requester.run();
                }
            }
            if (std::chrono::steady_clock::now() > limit) {
                BOOST_FAIL("nothing more happens");
            }
        }
    }

    /// How many sockets the responder has accepted and not closed.
    [[nodiscard]] std::size_t connections() const {
        const auto is_accepted = [&](const std::filesystem::directory_entry& entry) {
            const int fd = std::stoi(entry.path().filename());
            int listens = 0;
            socklen_t int_size = sizeof listens;
            sockaddr_storage local{};
            socklen_t size = sizeof local;
            auto* const name = reinterpret_cast<sockaddr*>(&local);
            return getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &int_size) == 0 &&
                   listens == 0 && getsockname(fd, name, &size) == 0 &&
                   local.ss_family == AF_INET && Address(name).port() == responder.address().port();
        };
        return std::ranges::count_if(std::filesystem::directory_iterator("/proc/self/fd"),
                                     is_accepted);
    }

    /// The next message that a requester gets.
    Data await(Requester& requester) {
        until([&] { return !requester.received.empty() || requester.broken(); });
        BOOST_REQUIRE(!requester.received.empty());
        Requester::Received first = std::move(requester.received.front());
        requester.received.pop_front();
        invalidated = first.invalidated;
        return std::move(first.message);
    }
    Data ask(Requester& requester, Data message) {
        requester.send(std::move(message));
        return await(requester);
    }

    /// What the service answers: the call's XID and then these bytes. None: nothing.
    std::optional<Data> results = Data{};
    std::optional<Extent> item;
    bool in_place = false;
    /// How long each call takes.
    Duration work{};
    /// The latest call, and the XIDs of all.
    Data served;
    std::vector<std::uint32_t> xids;
    /// By the latest message that await() returned.
    std::optional<std::uint32_t> invalidated;

private:
    void answer(const responder::Call& call) {
        served.assign(call.message.begin(), call.message.end());
        xids.push_back(load32(served.data()));
        timer.time += work;
        if (!results) {
            responder.drop();
        } else if (4 + results->size() > call.room.size()) {
            responder.refuse();
        } else {
            store32(call.room.data(), xids.back());
            std::copy(results->begin(), results->end(), call.room.data() + 4);
            // Where the item is left in place, the room has no copy, and the original does not
            // last.
            Data original;
            if (in_place && item && call.offers_write_chunk) {
                const MutableBytes gap = call.room.subspan(item->offset, item->length);
                original.assign(gap.begin(), gap.end());
                std::ranges::fill(gap, std::byte{'?'});
            }
            responder.reply(4 + results->size(), item, original.data());
            std::ranges::fill(original, std::byte{'!'});
        }
    }

    Poller poller_;
    std::unique_ptr<Provider> provider_;
    Wakeup wakeup_;

public:
    ManualTimer timer;
    Responder responder;
    std::deque<Requester> requesters;
};

}  // namespace xprtrdma::xprt::test
