#pragma once

// A responder that moves only when told to. It is written from RFC 8166, and
// checks each call against what the call says of itself.

#include <set>

#include "tests/xprt/fabric.hpp"
#include "tests/xprt/habits.hpp"
#include "tests/xprt/message.hpp"

namespace model {

/// An RPC reply, cut on both sides of the bytes of its eligible item.
struct Results {
    Data head;
    Data item;
    Data tail;

    [[nodiscard]] Data with_item(Pad pad) const;
    [[nodiscard]] Data without_item() const;
};

/// An RPC, in bytes. The call begins with its XID, CALL and these, and the rest is a pattern.
struct Shape {
    /// The call: a head, the eligible item with its pad, and a tail.
    std::uint32_t head = 40;
    std::uint32_t item = 0;
    std::uint32_t tail = 0;
    /// The eligible result, and the rest of the reply.
    std::uint32_t result = 0;
    std::uint32_t reply = 24;

    [[nodiscard]] Data call_bytes(std::uint32_t xid) const;
    /// The eligible result comes after the reply's first two words.
    [[nodiscard]] Results results(std::uint32_t xid) const;
    /// Answers a call that is made of call_bytes().
    static Results serve(const Data& call);
};

class Server final : public Remote {
public:
    struct Call : Message {
        Link* link = nullptr;
    };

    /// What it says on later connections. The sizes are in KiB.
    static Data private_data(unsigned send, unsigned receive, bool invalidates = true);

    /// Takes a call from `calls`.
    Call take(std::size_t index = 0);
    /// Reads the call's chunks, writes the results, and returns the message that is to follow.
    Message run(const Call& call);
    /// The key that the reply to this call may invalidate, if any.
    [[nodiscard]] std::optional<std::uint32_t> key_to_invalidate(const Call& call) const;
    /// Sends the reply, unless the call is of a kind that this server drops.
    void answer(const Call& call);
    /// Sends anything at all. The call that it names can then end in any way.
    void lie(Link& link, const Data& message, std::optional<std::uint32_t> invalidate = {});
    /// Sends a call of its own, if its reverse credits allow.
    bool call_back(Link& link, const Message& message);
    [[nodiscard]] std::size_t unanswered_callbacks(Link& link) {
        return sessions_[&link].callbacks;
    }

    /// How many connections that still exist have carried this XID and brought no reply to it.
    /// Those that a lie has travelled on are left out.
    [[nodiscard]] std::size_t links_awaiting(std::uint32_t xid) const;

    Habits habits;
    /// Turns a whole RPC call into its reply.
    std::function<Results(const Data&)> program = Shape::serve;
    /// Whether an item's length comes just before it, as in XDR, and not where Shape has it.
    bool has_length_words = false;
    std::uint32_t grant = 128;
    bool invalidates = true;
    /// Uses a Reply chunk even for a reply that would fit inline, as Linux does.
    bool prefers_reply_chunk = true;
    /// Needs the pad in a Read chunk, and writes it into a Write chunk.
    bool pads = false;
    /// The reverse credits that the requester has agreed to.
    std::uint32_t callback_credits = 0;

    std::deque<Call> calls;
    /// Calls that it had received, and not yet run, when their connection ended.
    std::vector<Message> orphans;
    std::vector<Message> callback_replies;
    /// XIDs that a lie has named, and those of calls whose true reply has been sent.
    std::set<std::uint32_t> lied_about;
    std::map<std::uint32_t, Link*> answered;
    /// XIDs that have drawn ERR_CHUNK.
    std::set<std::uint32_t> refused;
    /// Told of each call as the requester stages it.
    std::function<void(Link&, const Message&)> on_call;
    /// Told when the requester ends a connection that works.
    std::function<void(const Link&)> on_drop;

private:
    /// One connection, as the requester can know it.
    struct Session {
        std::set<std::uint32_t> in_flight;
        std::uint32_t credits = 1;
        std::uint32_t callbacks = 0;
        /// The reverse credits for which receives have been posted.
        std::uint32_t callback_credits = 0;
    };

    void staged(Link& link, Bytes bytes) override;
    void flushed(Link& link) override;
    void delivered(Link& link, Bytes bytes) override;
    void seen(Link& link, Bytes bytes) override;
    void dropped(Link& link) override;
    void destroyed(Link& link) override;

    std::optional<Data> assemble(const Call& call) const;
    [[nodiscard]] bool refuses(const Call& call) const;
    [[nodiscard]] std::size_t own_size(const Link& link, std::size_t which) const;

    std::map<Link*, Session> sessions_;
};

}  // namespace model
