#pragma once

#include <utility>

#include "base/counters.hpp"
#include "base/fault.hpp"
#include "mr/budget/locked_memory.hpp"
#include "mr/failure.hpp"
#include "mr/protection_domain.hpp"

namespace xprtrdma::mr {

/// What memory is pinned for, which says when it will be unpinned.
enum class Charge : std::uint8_t {
    /// The application registered it. It does not count against maxpinned.
    application,
    /// The first send and receive buffers of a connection, which it cannot do without.
    standing,
    /// A pool, which gives it up when memory is short.
    pool,
    /// One call.
    call,
    /// Another device's memory, which counts against no limit.
    dmabuf,
};

/// Owns a region. Quota::pin fills one in. The quota and the protection domain outlive it.
class Registration : Immovable {
public:
    Registration() = default;
    ~Registration() { reset(); }

    /// False if the device refused, and so may still use the memory.
    bool release() noexcept { return quota_ == nullptr || deregister(); }

    /// Whether it owns a region.
    explicit operator bool() const noexcept { return quota_ != nullptr; }
    [[nodiscard]] const Region& region() const noexcept { return region_; }
    /// Takes over the region of `other`. This object must not own a region yet.
    void take_from(Registration& other) noexcept {
        quota_ = std::exchange(other.quota_, nullptr);
        domain_ = other.domain_;
        region_ = other.region_;
        size_ = other.size_;
        charge_ = other.charge_;
    }
    /// As release(), but if the device refuses, the region is leaked and its quota is refunded.
    void reset() noexcept {
        // A device that is gone may refuse for ever, and the quota outlives it.
        if (!release()) {
            refund();
        }
    }

private:
    friend class Quota;
    bool deregister() noexcept;
    void refund() noexcept;

    Quota* quota_ = nullptr;
    ProtectionDomain* domain_ = nullptr;
    Region region_;
    std::size_t size_ = 0;
    Charge charge_ = Charge::call;
};

/// Pins memory for one transport, or for all the clients of one responder, on any device. It keeps
/// that within maxpinned, and counts it towards the process's limit. Any thread may call any
/// member.
class Quota : Immovable {
public:
    /// Whether the quota stops pinning while another transport has claimed locked memory. A
    /// responder's quota never stops.
    enum class Claims : bool { respected, ignored };

    Quota(std::size_t limit, LockedMemory& process, Claims claims = Claims::respected) noexcept
        : limit_(limit), process_(process), claims_(claims) {}

    Failure pin(ProtectionDomain& domain, MutableBytes memory, Access access, Charge charge,
                Registration& into) noexcept;
    Failure pin(ProtectionDomain& domain, const PageList& pages, Access access, Charge charge,
                Registration& into) noexcept;
    Failure pin(ProtectionDomain& domain, const DmabufRange& range, Access access, Charge charge,
                Registration& into) noexcept;
    /// Whether `size` more bytes would be within both limits.
    [[nodiscard]] bool has_room(const ProtectionDomain& domain, std::size_t size) noexcept;

    [[nodiscard]] std::size_t limit() const noexcept { return limit_; }
    [[nodiscard]] std::size_t used() const noexcept { return used_; }
    /// How much of the process's locked memory it holds for pools and calls.
    [[nodiscard]] std::size_t returnable() const noexcept { return returnable_; }
    [[nodiscard]] LockedMemory& process() const noexcept { return process_; }
    /// Sets `pins`, `pinned_bytes` and `pin_failures`, which nothing else counts.
    void write_to(Counters& counters) const noexcept;
    void add_to(Counters& counters) const noexcept;
    void count_failure() noexcept { ++failures_; }

    /// The errno, the cause and the remedy of a failure in this domain.
    void explain(const Failure& failure, const ProtectionDomain& domain,
                 Fault& fault) const noexcept;

private:
    friend class Registration;
    template <typename Register>
    Failure pin(ProtectionDomain& domain, std::size_t size, Charge charge, Registration& into,
                Register register_it) noexcept;
    void refund(const Registration& registration) noexcept;

    const std::size_t limit_;
    LockedMemory& process_;
    const Claims claims_;
    std::atomic<std::size_t> used_ = 0;
    std::atomic<std::size_t> returnable_ = 0;
    std::atomic<std::uint64_t> pinned_bytes_ = 0;
    std::atomic<std::uint64_t> pins_ = 0;
    std::atomic<std::uint64_t> failures_ = 0;
};

}  // namespace xprtrdma::mr
