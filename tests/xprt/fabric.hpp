#pragma once

// A provider, a device and a clock that do only what a test tells them, and that hold their user to
// the contracts of xprt/queue_pair.hpp and mr/protection_domain.hpp.

#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "base/timer.hpp"
#include "mr/registry/server_memory.hpp"
#include "xprt/queue_pair.hpp"

/// Aborts, since most promises are checked inside noexcept functions.
#define MUST(promise) ((promise) ? void() : ::model::breach(__FILE__, __LINE__, #promise))

namespace model {

using namespace xprtrdma;
using namespace std::chrono_literals;
using Data = std::vector<std::byte>;

[[noreturn]] void breach(const char* file, int line, const char* promise);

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
class Link;

/// A protection domain's key table.
class Nic final : public mr::ProtectionDomain {
public:
    struct Entry {
        std::uint32_t key = 0;
        bool window = false;
        MutableBytes memory{};
        mr::Access access = mr::Access::none;
        /// A bound window's region and queue pair.
        std::uint32_t region = 0;
        const Link* link = nullptr;
        /// It counts against no limit.
        bool dmabuf = false;

        [[nodiscard]] bool remote() const {
            return allows(access, mr::Access::remote_read | mr::Access::remote_write);
        }
        /// Only a standing key lends in both directions.
        [[nodiscard]] bool standing() const {
            return allows(access, mr::Access::remote_read) &&
                   allows(access, mr::Access::remote_write);
        }
        [[nodiscard]] bool covers(std::uint64_t address, std::size_t length) const {
            const std::uint64_t offset = address - address_of(memory.data());
            return offset <= memory.size() && length <= memory.size() - offset;
        }
    };

    explicit Nic(Fabric& fabric) : fabric_(fabric) {}
    ~Nic() override { MUST(entries_.empty()); }

    [[nodiscard]] const char* name() const noexcept override { return "model0"; }
    [[nodiscard]] bool lost() const noexcept override { return removed; }
    [[nodiscard]] bool enforces_window_bounds() const noexcept override;
    int register_region(MutableBytes memory, mr::Access access,
                        mr::Region& region) noexcept override;
    int register_dmabuf(const mr::DmabufRange& range, mr::Access access,
                        mr::Region& region) noexcept override;
    int deregister_region(const mr::Region& region) noexcept override;
    int allocate_window(mr::Window& window) noexcept override;
    void free_window(const mr::Window& window) noexcept override;

    void bind(const mr::Bind& bind, const Link& link);
    /// False unless `key` is that of a window bound on `link`.
    bool invalidate(std::uint32_t key, const Link& link);
    [[nodiscard]] const Entry* find(std::uint32_t key) const;
    void check_local(const xprt::Local& buffer) const;

    bool removed = false;
    /// It refuses every region that is not for sends and receives, and every window.
    bool cannot_lend = false;

private:
    int add_region(const Entry& wanted, mr::Region& region);
    void unbind(Entry& window);

    Fabric& fabric_;
    /// By the upper 24 bits of the key, which no two entries of a fabric ever share.
    std::map<std::uint32_t, Entry> entries_;
};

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

enum class Step : std::uint8_t { dial, resolve, create, connect, post, bind, pin, window };

inline bool may_use_standing_keys(const mr::Settings& settings) {
    return settings.strategy != mr::StrategyWanted::frwr &&
           settings.strategy != mr::StrategyWanted::fmr;
}

class Fabric final : public xprt::Provider {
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

    Remote& remote;
    /// An errno with which to fail a step, or 0. `port` is 0 for steps of the device.
    std::function<int(Step, unsigned port)> fail = [](Step, unsigned) { return 0; };
    /// Which of a link's two queues the next completion is taken from.
    std::function<bool()> sends_first = [] { return false; };
    /// Whether there is locked memory for these queues.
    std::function<bool(const xprt::QueueSizes&)> queues_fit = [](const auto&) { return true; };
    xprt::QueueSizes limits{1024, 1024, 256};
    std::size_t pin_limit = SIZE_MAX;
    /// Connection requests get no answer.
    bool black_hole = false;
    /// Whether the strategy may come to bounce or prereg.
    bool allows_standing_keys = false;
    /// If not, as on Soft-RoCE, a window's key opens all of its region.
    bool checks_window_bounds = true;
    /// Binds never complete, and nor does anything behind them.
    bool silent_binds = false;
    /// What the peer says when it accepts.
    Data private_data;
    /// Paths take turns among these.
    std::vector<std::weak_ptr<Nic>> devices{1};

    std::vector<Link*> links;
    /// What a peer can reach now, by key, apart from what it can under standing keys.
    std::map<std::uint32_t, const Nic::Entry*> exposed;
    std::map<std::uint32_t, const Nic::Entry*> standing;
    std::size_t pinned = 0;
    std::uint32_t last_index = 0;
    unsigned attempts = 0;
    unsigned registrations = 0;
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
