#pragma once

#include "base/counters.hpp"
#include "base/fault.hpp"
#include "mr/buffer_pool.hpp"
#include "mr/region_table.hpp"

namespace xprtrdma::mr {

/// What the library may pin for one transport or responder, on all its devices together.
struct Budget {
    std::size_t limit = 0;
    std::size_t used = 0;
};

/// All that is pinned in one protection domain, for one peer. Destroy it before its device.
class Domain : Immovable {
public:
    /// `backing` is the rights with which pool and application memory stays registered between
    /// calls. It has no remote right, and is none where such memory needs no region.
    Domain(ProtectionDomain& device, Access backing, Budget& budget, Counters& counters) noexcept
        : device_(device), backing_(backing), budget_(budget), counters_(counters) {}

    [[nodiscard]] ProtectionDomain& protection_domain() const noexcept { return device_; }
    [[nodiscard]] BufferPool& buffers() noexcept { return buffers_; }
    [[nodiscard]] RegionTable& regions() noexcept { return regions_; }

    /// Registers memory; at a limit it gives up idle buffers first. False sets the fault, whose
    /// code is ENOMEM if releasing other memory could help.
    bool pin(MutableBytes memory, Access access, Charge charge, Registration& into) noexcept;
    /// Pins with the backing rights, if there are any.
    bool back(MutableBytes memory, Charge charge, Registration& into) noexcept {
        return backing_ == Access::none || pin(memory, backing_, charge, into);
    }

    /// The latest failure to get or pin memory here.
    [[nodiscard]] Fault& fault() noexcept { return fault_; }

private:
    friend class Registration;
    bool try_pin(MutableBytes memory, Access access, Charge charge, Registration& into) noexcept;
    void explain(int code, std::size_t size) noexcept;

    ProtectionDomain& device_;
    Access backing_;
    Budget& budget_;
    Counters& counters_;
    Fault fault_;
    BufferPool buffers_{*this};
    RegionTable regions_{*this};
};

}  // namespace xprtrdma::mr
