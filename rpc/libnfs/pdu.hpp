#pragma once

#include <boost/intrusive/unordered_set_hook.hpp>
#include <list>
#include <vector>

#include "base/list.hpp"
#include "rpc/libnfs/call_filter.hpp"
#include "rpc/libnfs/gss_session.hpp"
#include "rpc/libnfs/pdu_state.hpp"
#include "rpc/libnfs/pieces.hpp"
#include "rpc/libnfs/read_buffers.hpp"
#include "rpc/libnfs/reply_record.hpp"

struct rpc_context;

namespace xprtrdma::libnfs {

class Channel;

/// What the hooks on libnfs's own functions have learned about a call, before libnfs sends it.
struct Hint {
    using Callback = void(rpc_context* rpc, int status, void* result, void* context);

    enum class State : std::uint8_t {
        /// No hook saw the call start, or libnfs has freed it. Its bytes are copied.
        none,
        /// The hooks will say when libnfs frees the call. Its bytes are copied.
        watching,
        /// The call's message and `destination` may be used in place, until the callback runs.
        lending,
    };
    /// How the callback of a READ gets the data.
    enum class Delivery : bool {
        /// libnfs reads it from the socket, into `destination`.
        stream,
        /// Through a pointer, which can be turned to our buffer so that libnfs reads no data.
        pointer,
    };

    State state = State::none;
    Delivery delivery = Delivery::stream;
    std::vector<iovec> destination;
    Callback* callback = nullptr;
    void* context = nullptr;
};

/// A base for the members of a PduTable.
using Hashed = boost::intrusive::unordered_set_base_hook<>;

/// Our side of one of libnfs's calls, which libnfs names a PDU: the message on its way out, and
/// the reply on its way back. The object is reused for later calls.
class Pdu : public Linked, public Hashed, Immovable {
public:
    explicit Pdu(Channel& owner) noexcept : channel(owner) {}

    /// Takes the message if the filter admits it, and chooses where a READ's data goes. `can_sign`
    /// says whether a Kerberos call could be signed again. Returns how many bytes it copied. Throws
    /// Error.
    std::size_t take_call(const Scatter& message, CallFilter& filter, bool can_sign,
                          rpc::Client& client);
    /// How long a READ buffer the call still needs before it can be submitted; 0 for none.
    [[nodiscard]] std::size_t buffer_needed() const noexcept {
        return buffer.empty() ? buffer_length_ : 0;
    }
    /// The next try's message and destination, for the transport, with a Kerberos sequence number
    /// that the server will accept. Throws Error.
    [[nodiscard]] xprtrdma_call call(GssSession& session, rpc::Client& client);
    /// The XID by which the transport knows that try.
    [[nodiscard]] std::uint32_t sent_xid() const noexcept { return pieces_.xid(header.xid); }
    /// Whether any of its pieces has been answered.
    [[nodiscard]] bool under_way() const noexcept { return pieces_.done() > 0; }
    /// What the pieces so far have read is no longer kept.
    void start_again() noexcept { pieces_.rewind(); }

    /// Returns false if the call is to be submitted again: for its next piece, or with a new
    /// sequence ID. Throws Error.
    bool take_reply(const xprtrdma_reply& reply, CallFilter& filter, rpc::Client& client);
    void take_failure(int code) noexcept;
    /// The data that was left out of the record, for Hint::Delivery::pointer.
    [[nodiscard]] MutableBytes withheld() const noexcept { return withheld_; }

    /// Stops using the memory that the hint lent.
    void end_loan() noexcept;
    /// Prepares the object for another call.
    void clear() noexcept;

    Channel& channel;
    CallHeader header;
    Hint hint;
    GssCall gss;
    AdmittedCall admitted;
    ReadBuffers::Lease buffer;
    ReplyRecord record;

    // Only the channel uses these.
    PduState state = PduState::free;
    /// Its place in the channel's storage.
    std::list<Pdu>::iterator place;
    /// Valid while the transport has the call.
    rpc::PendingCall pending;
    rpc::History history;
    /// When libnfs's own timeout for the call may have passed.
    Time stale_at = never;
    /// When it became lost or held.
    Time parked_at;

private:
    void admit(const Scatter& message, CallFilter& filter, bool can_sign);
    [[nodiscard]] bool in_pieces() const noexcept { return divisible_ && pieces_.partial(); }
    void copy_call(const Scatter& message);

    std::vector<iovec> message_;
    std::vector<std::byte> copy_;
    Scatter destination_;
    /// The length of a READ that must be placed in a buffer of ours, or 0.
    std::size_t buffer_length_ = 0;
    iovec buffer_part_{};
    MutableBytes withheld_;

    bool divisible_ = false;
    Pieces pieces_;
    std::vector<iovec> rest_of_destination_;
};

}  // namespace xprtrdma::libnfs
