#pragma once

// A provider and a clock that do only what a test tells them, and that hold their user to the
// contract of xprt/queue_pair.hpp.

#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "base/timer.hpp"
#include "mr/registry/server_memory.hpp"
#include "tests/xprt/nic.hpp"
#include "xprt/queue_pair.hpp"

namespace model {

using namespace xprtrdma;
using namespace std::chrono_literals;
using Data = std::vector<std::byte>;

class Clock final : public Timer {
public:
    [[nodiscard]] Time now() const noexcept override { return time; }

    Time time{1h};
    Time due = never;

private:
    void set(Time when) noexcept override { due = when; }
    bool take_expiry() noexcept override {
        return due <= time && std::exchange(due, never) != never;
    }
};

class Fabric;

/// What is at the far end of every link.
class Remote {
public:
    virtual void staged(Link& link, Bytes message) = 0;
    virtual void flushed(Link& link) = 0;
    virtual void delivered(Link& link, Bytes message) = 0;
    /// The requester has polled the completion of this message of ours.
    virtual void seen(Link& link, Bytes message) = 0;
    /// The requester is ending a link that, as far as it knows, works.
    virtual void dropped(Link& link) = 0;
    virtual void destroyed(Link& link) = 0;

protected:
    ~Remote() = default;
};

/// A queue pair. Nothing happens on it but by work(), acknowledge() and the peer's operations.
class Link final : public xprt::QueuePair {
public:
    Link(Fabric& fabric, const xprt::Route& route);
    ~Link() override;

    // The requester's side.
    [[nodiscard]] std::shared_ptr<mr::ProtectionDomain> share_protection_domain()
        const noexcept override;
    [[nodiscard]] Address local_address() const noexcept override { return {}; }
    [[nodiscard]] Address peer_address() const noexcept override { return {}; }
    [[nodiscard]] Bytes peer_private_data() const noexcept override;
    xprt::QueueSizes create(xprt::QueueSizes wanted) override;
    void connect(Bytes private_data) noexcept override;
    void receive(const xprt::Local& buffer) noexcept override;
    void send(const xprt::Send& send) noexcept override;
    void bind(const mr::Bind& bind) noexcept override;
    void invalidate(std::uint32_t key) noexcept override;
    void write(const xprt::Local&, const xprt::Remote&) noexcept override { MUST(false); }
    void read(const xprt::Local&, const xprt::Remote&) noexcept override { MUST(false); }
    void signal(std::uint64_t id) noexcept override;
    void flush() noexcept override;
    std::size_t poll(std::span<xprt::Completion> out, bool spinning) noexcept override;
    [[nodiscard]] bool pending() const noexcept override { return pending_; }
    void disconnect() noexcept override;
    void destroy() noexcept override;

    // The device's side. Each returns false if it had nothing to do.
    /// Takes one step of set-up, or runs one request.
    bool work();
    /// Reports the next signalled request that has run.
    bool acknowledge();
    void cut(int code = ECONNRESET);

    // The peer's side. What the device refuses cuts the link.
    bool deliver(Bytes message, std::optional<std::uint32_t> invalidate = {});
    /// Null if refused.
    std::byte* reach(std::uint32_t key, std::uint64_t address, std::size_t length,
                     mr::Access access);

    [[nodiscard]] bool alive() const { return far_state_ == State::established; }
    [[nodiscard]] bool readable() const { return fired_; }
    /// Whether the requester's private data has the R bit (RFC 8797 §4).
    [[nodiscard]] bool offers_invalidation() const {
        return (our_data.at(5) & std::byte{1}) != std::byte{};
    }
    /// Receives whose completion has not been polled.
    [[nodiscard]] std::size_t receives() const { return receives_.size() + received_.size(); }
    [[nodiscard]] bool uses(std::uint32_t region) const;

    /// Which of the transport's paths it is.
    const unsigned port;
    const unsigned serial;
    std::shared_ptr<Nic> nic;
    Data our_data;
    Data their_data;
    /// The peer has broken the protocol, so the requester may find a key or a credit gone.
    bool abused = false;

private:
    struct Request {
        char kind = 0;
        mr::Bind bind{};
        std::uint32_t key = 0;
        xprt::Send send{};
        Data contents{};
        std::optional<std::uint64_t> id{};
    };

    void stage(Request request);
    void become(State state);
    void run(const Request& request);
    xprt::Completion retire();

    Fabric& fabric_;
    /// What poll() will next report.
    State far_state_ = State::resolving;
    int cause_ = 0;
    bool fired_ = false;
    bool pending_ = false;
    bool destroyed_ = false;
    xprt::QueueSizes sizes_;

    /// In order: acknowledged, run, posted, staged. These count from its front.
    std::deque<Request> requests_;
    std::size_t acknowledged_ = 0;
    std::size_t run_ = 0;
    std::size_t posted_ = 0;
    std::vector<xprt::Local> staged_receives_;
    std::deque<xprt::Local> receives_;
    std::deque<std::pair<xprt::Completion, Bytes>> received_;
};

inline bool may_use_standing_keys(const mr::Settings& settings) {
    return settings.strategy != mr::StrategyWanted::frwr &&
           settings.strategy != mr::StrategyWanted::fmr;
}

class Fabric final : public xprt::Provider, public Host {
public:
    explicit Fabric(Remote& far) : remote(far) {}
    ~Fabric() override {
        MUST(links.empty() && pinned == 0 && exposed.empty() && standing.empty());
    }

    std::unique_ptr<xprt::Provider> clone(Poller&) const override { return nullptr; }
    std::unique_ptr<xprt::QueuePair> connect(const xprt::Route& route) override;
    std::unique_ptr<xprt::Listener> listen(const Address&) override { return nullptr; }
    std::unique_ptr<xprt::Listener> listen_in_child(const Address&, const Descriptor&) override {
        return nullptr;
    }

    /// Its operations fail from now on. Each of its links learns why at its next work().
    void remove_device(unsigned index);
    [[nodiscard]] bool has_request_in(std::uint32_t region) const override;

    Remote& remote;
    /// Which of a link's two queues the next completion is taken from.
    std::function<bool()> sends_first = [] { return false; };
    /// Whether there is locked memory for these queues.
    std::function<bool(const xprt::QueueSizes&)> queues_fit = [](const auto&) { return true; };
    xprt::QueueSizes limits{1024, 1024, 256};
    /// Connection requests get no answer.
    bool black_hole = false;
    /// Binds never complete, and nor does anything behind them.
    bool silent_binds = false;
    /// What the peer says when it accepts.
    Data private_data;
    /// Paths take turns among these.
    std::vector<std::weak_ptr<Nic>> devices{1};

    std::vector<Link*> links;
    unsigned attempts = 0;
    /// One word for each post to a send queue: b binds, i invalidates, s sends, n sends inline, and
    /// a capital is signalled.
    std::string posts;
    unsigned receive_posts = 0;
};

/// The process as a transport sees it: the fabric's limit on pinned memory, and the test's clock.
class Process final : public mr::LockedMemory {
public:
    Process(const Fabric& fabric, const Clock& clock) : fabric_(fabric), clock_(clock) {}

    [[nodiscard]] std::shared_ptr<mr::ServerMemory> server_memory(const mr::Settings& settings) {
        return std::make_shared<mr::ServerMemory>(settings, *this);
    }

    bool has_capability = false;
    /// What `ulimit -l` says, if that is less than what the fabric allows.
    std::size_t stated_limit = SIZE_MAX;

private:
    [[nodiscard]] std::size_t ask_limit() const noexcept override {
        return std::min(stated_limit, fabric_.pin_limit);
    }
    [[nodiscard]] bool privileged() const noexcept override { return has_capability; }
    [[nodiscard]] Time now() const noexcept override { return clock_.time; }

    const Fabric& fabric_;
    const Clock& clock_;
};

}  // namespace model
