#pragma once

#include "base/timer.hpp"
#include "xprt/iwarp/handshake.hpp"
#include "xprt/iwarp/receiver.hpp"
#include "xprt/iwarp/transmitter.hpp"

namespace xprtrdma::xprt::iwarp {

/// A queue pair on one TCP connection. The socket is closed as soon as it breaks.
class Stream final : public QueuePair {
public:
    Stream(Role role, Descriptor socket, const Address& peer,
           std::shared_ptr<ProtectionDomain> domain, ProviderSettings::Crc crc, Poller& poller);
    ~Stream() override { destroy(); }

    [[nodiscard]] std::shared_ptr<mr::ProtectionDomain> share_protection_domain()
        const noexcept override {
        return domain_;
    }
    [[nodiscard]] Address local_address() const noexcept override { return local_; }
    [[nodiscard]] Address peer_address() const noexcept override { return peer_; }
    [[nodiscard]] Bytes peer_private_data() const noexcept override {
        return handshake_.peer_private_data();
    }

    QueueSizes create(QueueSizes wanted) override;
    void connect(Bytes private_data) noexcept override;

    void receive(const Local& buffer) noexcept override;
    void send(const Send& send) noexcept override;
    void write(const Local& source, const Remote& sink) noexcept override;
    void write_from(const std::byte* original, const Local& source,
                    const Remote& sink) noexcept override;
    void read(const Local& sink, const Remote& source) noexcept override;
    void bind(const mr::Bind& bind) noexcept override;
    void invalidate(std::uint32_t key) noexcept override;
    void signal(std::uint64_t id) noexcept override;
    void flush() noexcept override;

    std::size_t poll(std::span<Completion> out, bool spinning) noexcept override;
    [[nodiscard]] bool pending() const noexcept override;
    [[nodiscard]] bool holds_unsent() const noexcept override {
        return usable() && !queues_->transmitter.idle();
    }

    void disconnect() noexcept override;
    void destroy() noexcept override;

private:
    struct Queues {
        Queues(ProtectionDomain& domain, StreamId stream, const QueueSizes& sizes)
            : receiver(domain, stream, reads, sizes.receive),
              transmitter(domain, stream, reads, sizes) {}

        Reads reads;
        Receiver receiver;
        Transmitter transmitter;
    };

    [[nodiscard]] bool usable() const noexcept { return state() != State::broken && queues_; }

    // The data path: stream.cpp.
    WorkRequest* stage(WorkRequest::Kind kind) noexcept;
    void read_socket() noexcept;
    void write_socket() noexcept;
    XPRTRDMA_SLOW_PATH void write_failed(int code) noexcept;

    // Setting up and ending: stream_setup.cpp.
    void watch_socket();
    XPRTRDMA_SLOW_PATH void shake_hands(bool readable) noexcept;
    XPRTRDMA_SLOW_PATH void await_first_fpdu() noexcept;
    XPRTRDMA_SLOW_PATH void start_nudging() noexcept;

    XPRTRDMA_SLOW_PATH void overflow(const char* queue) noexcept;
    XPRTRDMA_SLOW_PATH void terminate(const Termination& termination) noexcept;
    XPRTRDMA_SLOW_PATH void lose(int code) noexcept;
    void close() noexcept;

    Role role_;
    Poller& poller_;
    std::shared_ptr<ProtectionDomain> domain_;
    Address local_;
    Address peer_;
    std::string peer_name_;
    Descriptor socket_;
    std::optional<ForkRule> fork_rule_;
    std::optional<Watch> watch_;
    Handshake handshake_;
    std::unique_ptr<Queues> queues_;

    bool crc_ = false;
    /// The state has changed outside poll(), so its user must call that.
    bool state_changed_ = true;
    /// There is more to write, and the Poller will say when.
    bool blocked_ = false;
    /// A whole FPDU has come from the peer.
    bool heard_ = false;
    /// See await_first_fpdu().
    std::optional<SystemTimer> nudge_;
    Duration nudge_delay_{};
};

}  // namespace xprtrdma::xprt::iwarp
