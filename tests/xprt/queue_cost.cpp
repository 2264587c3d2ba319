// Puts many calls through a transport on the model's device, for callgrind to count what that
// costs. All that the transport does happens inside counted().
//
// Usage: queue_cost drain|cancel|deadlines|deregister CALLS [ROUNDS]

#include <netinet/in.h>

#include <iostream>

#include "tests/xprt/fabric.hpp"
#include "xprt/requester/transport.hpp"

extern "C" [[gnu::noinline]] void counted(const std::function<void()>& work) {
    work();
}

namespace model {
namespace {

/// Answers each call as it arrives, with as little work as can be.
class Echo final : public Remote {
public:
    bool mute = false;

private:
    void delivered(Link& link, Bytes message) override {
        // RDMA_MSG with a grant of 128 and no chunks, and the first two words of an RPC reply.
        const std::uint32_t xid = load32(message.data());
        std::array<std::byte, 36> bytes{};
        std::byte* at = bytes.data();
        for (const std::uint32_t word : {xid, 1U, 128U, 0U, 0U, 0U, 0U, xid, 1U}) {
            store32(std::exchange(at, at + 4), word);
        }
        MUST(mute || link.deliver(bytes));
    }
    void staged(Link&, Bytes) override {}
    void flushed(Link&) override {}
    void seen(Link&, Bytes) override {}
    void dropped(Link&) override {}
    void destroyed(Link&) override {}
};

class Load final : xprt::Upper {
public:
    explicit Load(std::size_t calls) : records_(calls) {
        settings_.max_queue = static_cast<std::uint32_t>(calls + 1);
        const sockaddr_in address{AF_INET, htons(1), {htonl(INADDR_LOOPBACK)}, {}};
        const xprt::RoutePlan routes{{{Address(reinterpret_cast<const sockaddr*>(&address)), {}}}};
        transport_.emplace(settings_, routes, process_.server_memory(settings_.memory),
                           xprt::Transport::Environment{fabric_, clock_, wakeup_, *this});
        while (transport_->state() == xprt::Transport::State::opening) {
            turn();
        }
    }
    ~Load() override {
        expected_ = ECANCELED;
        deregisters_ = false;
        transport_->close();
    }

    void drain() {
        submit_all([&](std::size_t) { return clock_.time + 1h; });
        while (completed_ < records_.size()) {
            turn();
        }
    }

    void cancel() {
        block();
        submit_all([](std::size_t) { return never; });
        cancel_some(records_.size());
    }

    /// The timer expires once for each call.
    void deadlines() {
        block();
        submit_all([&](std::size_t i) { return clock_.time + (scattered(i) + 1) * 1us; });
        time_out_the_rest();
    }

    /// Each completion registers and deregisters its call's memory. Half are cancels, while the
    /// other calls wait. The rest come while the other calls are done.
    void deregister() {
        block();
        deregisters_ = true;
        submit_all([&](std::size_t) { return clock_.time + 1s; });
        cancel_some(records_.size() / 2);
        time_out_the_rest();
    }

private:
    struct Record : xprt::Call {
        std::array<std::byte, 40> message{};
        iovec part{message.data(), message.size()};
    };

    /// A permutation of the calls. The factor is a prime that is larger than their number.
    [[nodiscard]] std::size_t scattered(std::size_t i) const {
        return i * 2'654'435'761 % records_.size();
    }

    void submit(Record& record, Time deadline) {
        record.request.xid = next_xid_++;
        record.request.message = Scatter({&record.part, 1});
        record.history.deadline = deadline;
        store32(record.message.data(), record.request.xid);
        MUST(transport_->submit(record, true) == 0);
    }

    template <typename Deadline>
    void submit_all(Deadline deadline_of) {
        completed_ = 0;
        counted([&] {
            for (std::size_t i = 0; i < records_.size(); ++i) {
                submit(records_[i], deadline_of(i));
            }
        });
    }

    /// Spends the connection's one credit on a call that is never answered.
    void block() {
        if (!std::exchange(echo_.mute, true)) {
            submit(blocker_, never);
            turn();
        }
    }

    void cancel_some(std::size_t count) {
        expected_ = ECANCELED;
        counted([&] {
            for (std::size_t i = 0; i < count; ++i) {
                MUST(transport_->cancel(records_[scattered(i)].request.xid));
            }
        });
        MUST(completed_ == count);
    }

    void time_out_the_rest() {
        expected_ = ETIMEDOUT;
        while (completed_ < records_.size()) {
            clock_.time = clock_.due;
            turn();
        }
    }

    void turn() {
        for (Link* link : fabric_.links) {
            while (link->work() || link->acknowledge()) {
            }
        }
        fabric_.posts.clear();
        counted([&] { transport_->process(false); });
    }

    void complete(xprt::Call& call) noexcept override {
        MUST(call.outcome.fault.code() == expected_);
        ++completed_;
        call.holds.release();
        if (deregisters_) {
            auto& message = static_cast<Record&>(call).message;
            transport_->register_memory({message});
            transport_->deregister_memory(message.data());
        }
    }
    void recycle(xprt::Call&) noexcept override {}
    std::size_t answer(Bytes, MutableBytes) noexcept override { return 0; }

    std::vector<Record> records_;
    Record blocker_;
    xprt::Settings settings_;
    Clock clock_;
    Echo echo_;
    Fabric fabric_{echo_};
    Process process_{fabric_, clock_};
    Wakeup wakeup_;
    std::optional<xprt::Transport> transport_;
    std::uint32_t next_xid_ = 1;
    std::size_t completed_ = 0;
    /// The errno with which calls are to end.
    int expected_ = 0;
    bool deregisters_ = false;
};

}  // namespace
}  // namespace model

int main(int argc, char** argv) try {
    using model::Load;
    const std::map<std::string, void (Load::*)()> scenarios{{"drain", &Load::drain},
                                                            {"cancel", &Load::cancel},
                                                            {"deadlines", &Load::deadlines},
                                                            {"deregister", &Load::deregister}};
    const std::vector<std::string> words(argv + 1, argv + argc);
    const auto scenario = scenarios.at(words.at(0));
    Load load(std::stoul(words.at(1)));
    for (auto rounds = words.size() > 2 ? std::stoul(words[2]) : 1; rounds > 0; --rounds) {
        (load.*scenario)();
    }
} catch (const std::exception&) {
    std::cerr << "usage: queue_cost drain|cancel|deadlines|deregister CALLS [ROUNDS]\n";
    return 2;
}
