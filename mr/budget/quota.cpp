#include "mr/budget/quota.hpp"

#include <cerrno>
#include <utility>

#include "base/memlock.hpp"
#include "base/pages.hpp"

namespace xprtrdma::mr {
namespace {

bool is_returnable(Charge charge) {
    return charge == Charge::pool || charge == Charge::call;
}

bool counts_against_maxpinned(Charge charge) {
    return charge != Charge::application && charge != Charge::dmabuf;
}

bool counts_against_memlock(const ProtectionDomain& domain, Charge charge) {
    return charge != Charge::dmabuf && domain.locks_memory();
}

/// The kernel's ENOTSUPP, for which the C library has no name and no words. NVIDIA's driver gives
/// it when it refuses to attach a device to a dma-buf (nv-dmabuf.c).
constexpr int attachment_refused = 524;

const char* dmabuf_remedy(int code) {
    return code == EOPNOTSUPP
               ? "use a device whose driver takes dma-bufs, or read into the host's memory"
               : "check that the descriptor is a dma-buf which holds that range, and the kernel "
                 "log";
}

}  // namespace

Failure Quota::pin(ProtectionDomain& domain, MutableBytes memory, Access access, Charge charge,
                   Registration& into) noexcept {
    // The kernel charges whole pages, for every registration.
    const std::size_t size =
        round_up((address_of(memory.data()) & (page_size() - 1)) + memory.size(), page_size());
    return pin(domain, size, charge, into,
               [&] { return domain.register_region(memory, access, into.region_); });
}

Failure Quota::pin(ProtectionDomain& domain, const PageList& pages, Access access, Charge charge,
                   Registration& into) noexcept {
    return pin(domain, pages.physaddrs.size() * page_size(), charge, into,
               [&] { return domain.register_pages(pages, access, into.region_); });
}

Failure Quota::pin(ProtectionDomain& domain, const DmabufRange& range, Access access, Charge charge,
                   Registration& into) noexcept {
    return pin(domain, range.addresses.size(), charge, into,
               [&] { return domain.register_dmabuf(range, access, into.region_); });
}

template <typename Register>
Failure Quota::pin(ProtectionDomain& domain, std::size_t size, Charge charge, Registration& into,
                   Register register_it) noexcept {
    const bool locks = counts_against_memlock(domain, charge);
    if (locks && claims_ == Claims::respected && is_returnable(charge) &&
        process_.claimed_by_another(*this)) {
        return {Failure::Cause::claimed, ENOMEM, size};
    }
    const std::size_t counted = counts_against_maxpinned(charge) ? size : 0;
    if (used_.fetch_add(counted) + counted > limit_ && counted > 0) {
        used_ -= counted;
        return {Failure::Cause::maxpinned, ENOMEM, size};
    }
    if (const int code = register_it()) {
        used_ -= counted;
        if (charge == Charge::dmabuf) {
            return {Failure::Cause::dmabuf_refused, code, size};
        }
        // With a limit of 0 the kernel says EPERM.
        if (code == ENOMEM || code == EPERM) {
            process_.note_refusal();
            if (process_.read_limit() != SIZE_MAX) {
                return {Failure::Cause::memlock, ENOMEM, size};
            }
        }
        return {Failure::Cause::region_refused, code, size};
    }
    into.quota_ = this;
    into.domain_ = &domain;
    into.size_ = size;
    into.charge_ = charge;
    pinned_bytes_ += size;
    ++pins_;
    if (locks) {
        returnable_ += is_returnable(charge) ? size : 0;
        process_.add(size, charge == Charge::application);
        // crowded() needs to know the limit, but asking for it would slow every call of `fmr`.
        if (charge != Charge::call) {
            process_.read_limit();
        }
    }
    return {};
}

void Quota::refund(const Registration& registration) noexcept {
    const std::size_t size = registration.size_;
    const Charge charge = registration.charge_;
    used_ -= counts_against_maxpinned(charge) ? size : 0;
    pinned_bytes_ -= size;
    if (counts_against_memlock(*registration.domain_, charge)) {
        returnable_ -= is_returnable(charge) ? size : 0;
        process_.remove(size, charge == Charge::application);
    }
}

bool Quota::has_room(const ProtectionDomain& domain, std::size_t size) noexcept {
    return used_ + size <= limit_ && (!domain.locks_memory() || process_.has_room(size));
}

void Quota::write_to(Counters& counters) const noexcept {
    counters.pins = pins_;
    counters.pinned_bytes = pinned_bytes_;
    counters.pin_failures = failures_;
}

void Quota::add_to(Counters& counters) const noexcept {
    counters.pins += pins_;
    counters.pinned_bytes += pinned_bytes_;
    counters.pin_failures += failures_;
}

void Quota::explain(const Failure& failure, const ProtectionDomain& domain,
                    Fault& fault) const noexcept {
    using enum Failure::Cause;
    const SizeText size(failure.size);
    const char* const device = domain.name();
    switch (failure.cause) {
    case none:
        return fault.clear();
    case maxpinned:
        return fault.set(ENOMEM, "cannot pin %s on %s: maxpinned is %s; raise that option",
                         size.c_str(), device, SizeText(limit_).c_str());
    case memlock:
    case claimed:
        return fault.set(ENOMEM, "cannot pin %s on %s: locked-memory limit is %s; %s", size.c_str(),
                         device, SizeText(process_.read_limit()).c_str(), memlock_remedy());
    case ring_limit:
        return fault.set(ENOMEM,
                         "cannot pin %s on %s for more calls in flight; raise maxpinned or the "
                         "locked-memory limit",
                         size.c_str(), device);
    case heap:
        return fault.set(ENOMEM, "cannot allocate %s for %s: out of memory", size.c_str(), device);
    case region_refused:
        return fault.set(
            failure.code, "cannot pin %s on %s: %s%s", size.c_str(), device, describe(failure.code),
            failure.code == EFAULT ? "; use writable memory that is not a shared file mapping"
                                   : "");
    case window_refused:
        return fault.set(failure.code,
                         "cannot allocate a memory window on %s: %s; use strategy=fmr", device,
                         describe(failure.code));
    case dmabuf_refused:
        if (failure.code == attachment_refused) {
            return fault.set(EOPNOTSUPP,
                             "cannot register %s of a dma-buf on %s: the GPU's driver will not let "
                             "that device reach it (errno 524, ENOTSUPP); use an adapter on the "
                             "GPU's PCIe switch (nvidia-smi topo -m), and check the kernel log",
                             size.c_str(), device);
        }
        return fault.set(failure.code, "cannot register %s of a dma-buf on %s: %s; %s",
                         size.c_str(), device, describe(failure.code), dmabuf_remedy(failure.code));
    case too_long:
        return fault.set(EMSGSIZE, "cannot buffer a message of %s", size.c_str());
    case too_long_for_server:
        return fault.set(EMSGSIZE, "cannot carry %zu bytes in one call: maxpayload is 1.0 MiB; %s",
                         failure.size, unproven_payload_remedy);
    case too_scattered:
        return fault.set(EMSGSIZE,
                         "a chunk needs more segments than servers take; raise maxpayload");
    case not_copyable:
        return fault.set(
            EINVAL,
            "cannot lend %s of a dma-buf on %s without a copy; give it in one piece, with "
            "room for its pad, and keep the rest of the call short enough to be inline",
            size.c_str(), device);
    }
}

bool Registration::deregister() noexcept {
    if (domain_->deregister_region(region_) != 0) {
        return false;
    }
    refund();
    return true;
}

void Registration::refund() noexcept {
    std::exchange(quota_, nullptr)->refund(*this);
}

}  // namespace xprtrdma::mr
