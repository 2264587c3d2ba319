#pragma once

#include "mr/protection_domain.hpp"

namespace xprtrdma::mr {

class Domain;

/// Whether memory counts against maxpinned. What the application registered does not.
enum class Charge : bool { application, library };

/// Owns a region. Domain::pin fills one in.
class Registration : Immovable {
public:
    Registration() = default;
    ~Registration() {
        // A device that is gone may refuse for ever, and the budget outlives it.
        if (!release()) {
            refund();
        }
    }

    /// False if the device refused, and so may still use the memory.
    bool release() noexcept { return domain_ == nullptr || deregister(); }

    [[nodiscard]] const Region& region() const noexcept { return region_; }
    explicit operator bool() const noexcept { return domain_ != nullptr; }

private:
    friend class Domain;
    bool deregister() noexcept;
    void refund() noexcept;

    Domain* domain_ = nullptr;
    Region region_;
    std::size_t pinned_ = 0;
    Charge charge_ = Charge::library;
};

}  // namespace xprtrdma::mr
