#pragma once

#include <array>
#include <map>

#include "base/scatter.hpp"

namespace xprtrdma::libnfs {

/// Keeps the sequence IDs of a context's NFSv4.1 calls acceptable to the server.
///
/// Each new call in a session's slot must have the next ID, and a resend the same one (RFC 8881
/// §2.10.6.1). libnfs spends an ID as soon as it has written a call to its socket. If we never send
/// that call, as under `ro`, the server would refuse every later one in the slot. So the next call
/// gets the unused ID, and the slot's IDs differ from libnfs's from then on.
class SessionSlots {
public:
    /// A slot and its latest call.
    struct Slot {
        std::uint32_t xid = 0;
        /// The ID that libnfs gave the call, and the one that the server is to see.
        std::uint32_t asked = 0;
        std::uint32_t given = 0;
        /// Whether a try with that ID has been sent, and whether the transport holds one now.
        bool sent = false;
        bool submitted = false;
    };

    /// Notes a call, whose SEQUENCE has its arguments at `sequence_at`. It may see one more than
    /// once. The slot lasts as long as this object. Throws std::bad_alloc.
    Slot& take(std::uint32_t xid, const Scatter& call, std::size_t sequence_at) {
        const std::uint32_t asked = id_in(call, sequence_at);
        Key key{};
        call.slice(sequence_at, key.size()).copy_to(key.data());
        store32(&key[id_at], 0);
        Slot& slot = slots_.try_emplace(key, Slot{xid, asked, asked}).first->second;
        if (slot.xid != xid) {
            // libnfs itself uses an ID again if it did not get to write the call.
            const std::uint32_t unused =
                asked != slot.asked && !slot.sent && !slot.submitted ? 1 : 0;
            slot = {xid, asked, slot.given + (asked - slot.asked) - unused};
        }
        return slot;
    }

    /// Puts the slot's ID into its call. Returns whether that changed anything.
    static bool stamp(const Slot& slot, const Scatter& call, std::size_t sequence_at) noexcept {
        if (id_in(call, sequence_at) == slot.given) {
            return false;
        }
        std::array<std::byte, 4> word{};
        store32(word.data(), slot.given);
        call.slice(sequence_at + id_at, word.size()).fill_from(word.data());
        return true;
    }

private:
    /// SEQUENCE's arguments begin with the session's ID, the sequence ID and the slot's number.
    static constexpr std::size_t id_at = 16;
    using Key = std::array<std::byte, id_at + 8>;

    static std::uint32_t id_in(const Scatter& call, std::size_t sequence_at) noexcept {
        std::array<std::byte, 4> word{};
        call.slice(sequence_at + id_at, word.size()).copy_to(word.data());
        return load32(word.data());
    }

    std::map<Key, Slot> slots_;
};

}  // namespace xprtrdma::libnfs
