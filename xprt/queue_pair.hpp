#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "base/address.hpp"
#include "base/descriptor.hpp"
#include "base/fault.hpp"
#include "mr/protection_domain.hpp"

namespace xprtrdma {
class Poller;
}

namespace xprtrdma::xprt {

struct QueueSizes {
    std::uint32_t send = 0;
    std::uint32_t receive = 0;
    /// The longest Send that can be copied into its work request.
    std::uint32_t inline_data = 0;
};

/// Memory inside a region of the queue pair's device.
struct Local {
    MutableBytes memory;
    std::uint32_t lkey = 0;
};

/// The peer's memory.
struct Remote {
    std::uint32_t key = 0;
    std::uint64_t offset = 0;
};

struct Send {
    Local message;
    /// Send with Invalidate. A device that lacks it makes a plain Send.
    std::optional<std::uint32_t> invalidate;
    /// Only for messages within QueueSizes::inline_data. It is a hint, which the mana driver
    /// ignores, so the memory stays registered and unchanged until the Send is done.
    bool inline_data = false;
};

/// A work request that succeeded. One that fails breaks the queue pair instead.
struct Completion {
    enum class Queue : std::uint8_t { send, receive };
    Queue queue = Queue::send;
    /// Receive: the peer invalidated `key`, and the device has stopped using its memory.
    bool invalidated = false;
    std::uint32_t key = 0;
    /// Receive: the length of the message. Buffers are filled in the order of posting.
    std::uint32_t length = 0;
    /// Send queue: what `signal` was given. That request and all before it are done.
    std::uint64_t id = 0;
};

/// One reliable connection, active or passive. Nothing here calls back or blocks, and once it is
/// broken it stays so. Its descriptors are in the Poller that its provider was opened with.
///
///     resolving -> resolved -> create(), receive(), flush(), connect() -> connecting ->
///     established
///
/// Teardown, from any state: disconnect(), free the windows, destroy(), deregister, destructor.
class QueuePair : public mr::WindowQueue {
public:
    enum class State : std::uint8_t { resolving, resolved, connecting, established, broken };

    /// Changes only inside the calls below.
    [[nodiscard]] State state() const noexcept { return state_; }
    /// The kinds of break that its user treats differently.
    enum class Break : std::uint8_t {
        connection,
        /// The device refused a bind or an invalidate.
        window_refused,
        /// The local port has lost its link.
        port_down,
        /// The peer refused to connect, because it remembered an earlier queue pair of this number.
        /// It has now forgotten that. Or an old socket held the local port, and the next will
        /// differ.
        stale_connection,
        /// These two also mean that the protection domain is lost().
        device_removed,
        credentials_changed,
    };
    /// Why it is broken.
    [[nodiscard]] const Fault& fault() const noexcept { return fault_; }
    [[nodiscard]] Break break_kind() const noexcept { return break_kind_; }

    /// From `resolved` on. A provider's active queue pairs on one device share one, for as long as
    /// anybody holds it and it is not lost. Each passive one has its own.
    [[nodiscard]] virtual std::shared_ptr<mr::ProtectionDomain> share_protection_domain()
        const noexcept = 0;
    [[nodiscard]] mr::ProtectionDomain& protection_domain() const noexcept {
        return *share_protection_domain();
    }
    [[nodiscard]] virtual Address local_address() const noexcept = 0;
    [[nodiscard]] virtual Address peer_address() const noexcept = 0;
    /// Passive: from `resolved` on. Active: from `established` on.
    [[nodiscard]] virtual Bytes peer_private_data() const noexcept = 0;
    /// False once the device has turned out to lack Send with Invalidate.
    [[nodiscard]] virtual bool can_send_with_invalidate() const noexcept { return true; }

    /// Allocates the queues and all their scratch. Returns what the device gave. Throws Error.
    /// After ENOMEM it may be called again.
    virtual QueueSizes create(QueueSizes wanted) = 0;
    /// Connects an active queue pair, or accepts a passive one.
    virtual void connect(Bytes private_data) noexcept = 0;

    // Staging. The caller keeps staged and unfinished requests within the sizes of the queues.
    // Send-queue requests need `established`, except that a passive side may also stage them once
    // it has received a message.
    virtual void receive(const Local& buffer) noexcept = 0;
    virtual void send(const Send& send) noexcept = 0;
    virtual void write(const Local& source, const Remote& sink) noexcept = 0;
    /// As write, for bytes that are still at `original` and stay there until the flush. A provider
    /// that sends by the processor copies them to `source` only if the flush cannot send them.
    virtual void write_from(const std::byte* original, const Local& source,
                            const Remote& sink) noexcept {
        std::memcpy(source.memory.data(), original, source.memory.size());
        write(source, sink);
    }
    virtual void read(const Local& sink, const Remote& source) noexcept = 0;
    /// Asks for a completion of the send-queue request just staged. `id` is below 2^63.
    virtual void signal(std::uint64_t id) noexcept = 0;
    /// Posts what was staged: the receives, then the send queue's requests as one chain.
    virtual void flush() noexcept = 0;
    /// Breaks the queue pair now if the next flush is sure to. That is worth a system call before a
    /// message that may be sent only once, since after a failed flush nobody knows whether it left.
    virtual void check_can_post() noexcept {}

    /// Makes progress and returns how many completions it stored; call again while it fills `out`.
    /// With `spinning` it looks for work even if the Poller reported none.
    /// Completions from before a break are still delivered after it.
    virtual std::size_t poll(std::span<Completion> out, bool spinning) noexcept = 0;
    /// Whether poll has work that no descriptor will announce. Ask after flush, before sleeping.
    [[nodiscard]] virtual bool pending() const noexcept = 0;
    /// Whether something that was posted leaves only if poll is called again. A device needs none.
    [[nodiscard]] virtual bool holds_unsent() const noexcept { return false; }

    /// Breaks the connection (or rejects the request) without waiting for the peer.
    virtual void disconnect() noexcept = 0;
    /// Frees the queues. Afterwards no memory is touched for this connection, and the Poller is
    /// not woken for it. Only state(), fault() and protection_domain() may follow.
    virtual void destroy() noexcept = 0;

protected:
    void enter(State state) noexcept {
        if (state_ != State::broken) {
            state_ = state;
        }
    }

    /// Breaks it and returns the fault to set. Only the first cause is kept.
    Fault& broken_by() noexcept {
        return std::exchange(state_, State::broken) == State::broken ? later_fault_ : fault_;
    }

    void set_break_kind(Break kind) noexcept { break_kind_ = kind; }

private:
    Break break_kind_ = Break::connection;
    State state_ = State::resolving;
    Fault fault_;
    Fault later_fault_;
};

class Listener : Immovable {
public:
    virtual ~Listener() = default;

    /// With the port that was chosen.
    [[nodiscard]] virtual Address address() const noexcept = 0;
    /// The next client, or null; call until null. It is `resolving` until its request has arrived.
    /// Disconnecting or destroying it before connect() rejects the client.
    virtual std::unique_ptr<QueuePair> next() noexcept = 0;
    /// Why it is not listening at the moment, if it is not. It keeps trying by itself.
    [[nodiscard]] const Fault& fault() const noexcept { return fault_; }
    /// The only member that a child process may call. It gives the child's copy of the listening
    /// socket, if the provider has one that processes can share.
    virtual Descriptor take_inherited_socket() noexcept { return {}; }

protected:
    Fault& own_fault() noexcept { return fault_; }

private:
    Fault fault_;
};

struct Route {
    Address server;
    /// None: the routing table chooses.
    Address source;

    bool operator==(const Route&) const = default;
};

/// Makes the queue pairs of one transport or one responder. It outlives them. All throw Error.
class Provider : Immovable {
public:
    virtual ~Provider() = default;

    /// Another, for a transport on another thread, whose connections can use the same registered
    /// memory. Any thread may call this.
    [[nodiscard]] virtual std::unique_ptr<Provider> clone(Poller& poller) const = 0;

    virtual std::unique_ptr<QueuePair> connect(const Route& route) = 0;
    virtual std::unique_ptr<Listener> listen(const Address& address) = 0;
    /// Takes over from the listener of a parent process, which may not have let go of the address
    /// yet. `inherited` is what Listener::take_inherited_socket() gave.
    virtual std::unique_ptr<Listener> listen_in_child(const Address& address,
                                                      const Descriptor& inherited) = 0;
};

struct DeviceInfo {
    std::string name;
    /// "InfiniBand", "RoCE", "iWARP" or "other".
    const char* link = "";
    bool active = false;
    bool regions = false;
    bool windows = false;
    /// Why one of those is false.
    std::string note;
};

/// What the options say to a provider.
struct ProviderSettings {
    enum class Crc : std::uint8_t { automatic, on, off };

    /// iWARP: whether to ask for MPA's CRC. Automatic means yes, except on loopback.
    Crc crc = Crc::automatic;
    /// The IP type of service; 0 leaves the system's default.
    std::uint8_t tos = 0;
    /// InfiniBand and RoCE: a packet is sent again after 4.096 us times 2 to this power. 0 leaves
    /// the system's default.
    std::uint8_t ack_timeout = 0;
    /// Whether an adapter may reorder its writes to a payload across the PCIe bus.
    bool relaxed_ordering = true;
    /// InfiniBand: how long the subnet manager may take to give a route.
    std::chrono::milliseconds route_timeout{10'000};
};

}  // namespace xprtrdma::xprt
