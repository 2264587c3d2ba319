#pragma once

#include "base/scatter.hpp"
#include "mr/pools/buffer_pool.hpp"
#include "mr/registry/registry_view.hpp"

namespace xprtrdma::mr {

class DeviceMemory;

/// The slow parts of one call's loans: copying, pinning and unpinning. They are set aside here for
/// the call's own thread, which does them while other threads use the transport.
///
///     (planned), prepare(), (lent), (the reply), unpin(), copy_result(), (cleared)
///
/// The steps in brackets are the transport's. When the call is sent, its loans take over what was
/// prepared, so a call in flight is like any other, and so are its resends and its failures. Only a
/// reply hands memory back. The plan is a guess: what it lacks is done as the call is sent.
class Staging : public Linked, Immovable {
public:
    /// What is set aside for one chunk.
    struct Part {
        BufferPool::Lease buffer;
        /// What is to be copied into that buffer.
        Scatter source;
        /// What is to be pinned, and with which rights.
        MutableBytes to_pin;
        Access rights = Access::none;
        Registration registration;
    };

    /// Whether it holds any memory, and so has to be cleared.
    [[nodiscard]] bool holds_memory() const noexcept { return device_ != nullptr; }

    /// Whether there is anything to unpin or to copy, now that the reply has come.
    [[nodiscard]] bool has_work_left() const noexcept {
        return read.registration || write.registration || reply.registration ||
               !destination.empty();
    }

    /// Copies and pins. What cannot be pinned now is tried again as the call is sent.
    void prepare() noexcept;
    /// This is the fence if a region has a remote key. False if the device has refused.
    bool unpin() noexcept {
        return read.registration.release() && write.registration.release() &&
               reply.registration.release();
    }
    /// Needs the fence.
    void copy_result() const noexcept {
        std::copy_n(result, destination.size(), destination.data());
    }

    Part read;
    Part write;
    Part reply;
    /// The result in the Write chunk's buffer, and where it belongs. That is empty if it is there.
    const std::byte* result = nullptr;
    MutableBytes destination;
    /// Whether the call has its reply, so that its loans' buffers come here when they are done
    /// with.
    bool replied = false;
    /// The call's holds, from its reply until its thread has passed the fence and read the result.
    Holds holds;

private:
    friend class TransportMemory;

    DeviceMemory* device_ = nullptr;
    /// Whether its call is waiting to be sent, in which case the transport may clear it at any
    /// time.
    bool waiting_ = false;
};

}  // namespace xprtrdma::mr
