#pragma once

#include <vector>

#include "base/list.hpp"
#include "mr/pages.hpp"
#include "rpc/client.hpp"
#include "rpc/libnfs/gss_session.hpp"
#include "rpc/nfs/nfs.hpp"

struct rpc_context;

namespace xprtrdma::libnfs {

class Channel;

/// The record mark of RPC over a byte stream (RFC 5531 §11).
constexpr std::size_t mark_size = 4;
constexpr std::uint32_t last_fragment = 0x80000000;

/// What is known of a call from having seen libnfs start it. Unless it lends them, the call's
/// bytes are copied.
struct Hint {
    using Callback = void(rpc_context* rpc, int status, void* result, void* context);

    /// Whether libnfs still has the call, and so may yet run the callback.
    bool watched = false;
    /// Whether the call's message and `destination` may be used in place: until the callback.
    bool lent = false;
    /// Whether the callback takes a pointer to the data, which then need not pass through libnfs.
    bool by_pointer = false;
    std::vector<iovec> destination;
    Callback* callback = nullptr;
    void* context = nullptr;
};

/// One of libnfs's calls: its message on the way out, and its reply as a record on the way back.
/// Its arrays and its buffer are kept from one use to the next.
class Exchange : public Linked, Immovable {
public:
    explicit Exchange(Channel& owner) noexcept : channel(owner) {}

    /// Takes the message, and chooses where a READ's data goes. Throws Error.
    void take_call(const Scatter& message, rpc::Client& client);
    /// Registers its own buffer for good, if the call needs much of it and `allowance` has room.
    void pin(rpc::Client& client, std::size_t& allowance) noexcept;
    void unpinned() noexcept { pinned_ = false; }
    /// Gives the next try a sequence number that the server will accept. Throws Error.
    void renumber(GssSession& session, rpc::Client& client);
    [[nodiscard]] xprtrdma_call call() const noexcept;

    /// Throws std::bad_alloc.
    void take_reply(const xprtrdma_reply& reply, rpc::Client& client);
    /// Makes up the reply of a server that had an I/O error.
    void take_failure() noexcept;

    [[nodiscard]] std::size_t record_size() const noexcept {
        return record_.size() + data_.length();
    }
    /// Gives libnfs the record's bytes from `offset` on, and returns how many had to be copied.
    std::size_t replay(std::size_t offset, const Scatter& room) const noexcept;
    /// The data that a by_pointer record left out.
    [[nodiscard]] MutableBytes withheld() const noexcept {
        return replied ? withheld_ : MutableBytes();
    }
    /// Lets go of the memory that the hint lent.
    void end_loan() noexcept;

    Channel& channel;
    CallHeader header;
    Hint hint;
    GssCall gss;

    // The rest is the channel's.
    List<Exchange>* list = nullptr;
    /// Whether libnfs has sent it since it last saw the connection end.
    bool awaited = false;
    bool replied = false;
    /// Valid while the transport has it.
    const rpc::Submission* submission = nullptr;
    xprt::History history;
    /// When libnfs may have given up on it.
    Time stale_at = never;
    Time parked_at;

private:
    static constexpr std::uint32_t failure_size = 60;

    void copy_call(const Scatter& message, rpc::Client& client);
    void choose_destination(std::size_t length, std::size_t max_payload);
    void limit_transfers(std::size_t results, std::size_t max_payload) noexcept;
    void mark_record() noexcept;

    std::vector<iovec> message_;
    std::vector<std::byte> copy_;
    Scatter destination_;
    mr::Pages buffer_;
    iovec buffer_part_{};
    bool pinned_ = false;

    /// The record is record_ with data_ put in at data_at_. It has room for a failure.
    std::vector<std::byte> record_ = std::vector<std::byte>(failure_size);
    Scatter data_;
    std::size_t data_at_ = 0;
    bool data_gone_ = false;
    MutableBytes withheld_;
};

}  // namespace xprtrdma::libnfs
