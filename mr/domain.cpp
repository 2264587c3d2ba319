#include "mr/domain.hpp"

#include <cerrno>

#include "base/memlock.hpp"

namespace xprtrdma::mr {
namespace {

/// The kernel charges whole pages, for every registration.
std::size_t pinned_size(Bytes memory) {
    return round_up((address_of(memory.data()) & (page_size() - 1)) + memory.size(), page_size());
}

}  // namespace

bool Domain::pin(MutableBytes memory, Access access, Charge charge, Registration& into) noexcept {
    if (try_pin(memory, access, charge, into) ||
        (fault_.code() == ENOMEM && buffers_.trim() && try_pin(memory, access, charge, into))) {
        return true;
    }
    ++counters_.pin_failures;
    return false;
}

bool Domain::try_pin(MutableBytes memory, Access access, Charge charge,
                     Registration& into) noexcept {
    const std::size_t size = pinned_size(memory);
    if (charge == Charge::library && budget_.used + size > budget_.limit) {
        fault_.set(ENOMEM, "cannot pin %s on %s: maxpinned is %s; raise that option",
                   SizeText(size).c_str(), device_.name(), SizeText(budget_.limit).c_str());
        return false;
    }
    if (const int code = device_.register_region(memory, access, into.region_)) {
        explain(code, size);
        return false;
    }
    into.domain_ = this;
    into.pinned_ = size;
    into.charge_ = charge;
    budget_.used += charge == Charge::library ? size : 0;
    counters_.pinned_bytes += size;
    ++counters_.pins;
    return true;
}

void Domain::explain(int code, std::size_t size) noexcept {
    if (is_memlock_error(code)) {
        fault_.set(ENOMEM,
                   "cannot pin %s on %s: locked-memory limit is %s; raise it with ulimit -l",
                   SizeText(size).c_str(), device_.name(), SizeText(memlock_limit()).c_str());
    } else {
        fault_.set(code, "cannot pin %s on %s: %s%s", SizeText(size).c_str(), device_.name(),
                   describe(code),
                   code == EFAULT ? "; use writable memory that is not a shared file mapping" : "");
    }
}

bool Registration::deregister() noexcept {
    if (domain_->device_.deregister_region(region_) != 0) {
        return false;
    }
    refund();
    return true;
}

void Registration::refund() noexcept {
    Domain& domain = *std::exchange(domain_, nullptr);
    domain.budget_.used -= charge_ == Charge::library ? pinned_ : 0;
    domain.counters_.pinned_bytes -= pinned_;
}

}  // namespace xprtrdma::mr
