#pragma once

#include <atomic>

namespace xprtrdma::libnfs {

/// The function that a hook has replaced, and passes its calls on to. Set it before the hook is
/// written to the import table.
///
/// Another thread may be inside libnfs at that moment. It finds the hook with a plain load, and
/// Arm and POWER let the hook's own loads overtake that one. Without the fence below, the hook
/// could therefore still read null here. On x86 the fence is no instruction.
template <typename Function>
class Original {
public:
    Original& operator=(Function* function) noexcept {
        function_ = function;
        return *this;
    }
    operator Function*() const noexcept {
        std::atomic_thread_fence(std::memory_order_acquire);
        return function_;
    }

private:
    Function* function_ = nullptr;
};

}  // namespace xprtrdma::libnfs
