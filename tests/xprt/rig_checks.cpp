// What the rig demands of the transport as a call is refused, sent or ended, and between steps.

#include <algorithm>

#include "tests/xprt/rig.hpp"

namespace model {

void Rig::check_refusal(int code, bool in_use) {
    MUST(code == (closed_ ? ESHUTDOWN : in_use ? EEXIST : EAGAIN));
    // Only calls whose completion is still to come fill the queue.
    MUST(code != EAGAIN || unfinished.size() == settings.max_queue);
    // A refusal ends a batch, so nothing is left for a flush to post.
    const std::size_t posts = fabric.posts.size();
    transport->flush();
    MUST(fabric.posts.size() == posts);
}

void Rig::note_call(Link& on, const Message& message) {
    // No earlier try is still on its way, to arrive after this one.
    MUST(server.links_awaiting(message.xid) == (on.abused ? 0 : 1));
    const auto found = std::ranges::find(unfinished, message.xid, &Job::xid);
    MUST(found != unfinished.end());
    Job& job = **found;
    job.last_link = on.serial;
    job.last_port = on.port;
    MUST(++job.sends == 1 || job.order.resend == Resend::transport);
    // A connection carries a call twice only if it has answered the first try with ERR_CHUNK.
    MUST(job.links.insert(on.serial).second ||
         (was_refused(job) && !std::exchange(job.sent_twice_on_a_link, true)));
    server.answered.erase(job.xid);
    std::set<std::uint32_t> keys;
    job.standing_pieces.clear();
    for (const Piece& piece : message.pieces()) {
        if (fabric.standing.contains(piece.handle)) {
            job.standing_pieces.push_back(piece);
        } else if (keys.insert(piece.handle).second) {
            MUST(std::ranges::count(job.keys, piece.handle) == 0);
            job.keys.push_back(piece.handle);
        }
    }
    const std::size_t room = job.order.destination;
    check_dmabuf(job, on, message);
    if (!message.writes.empty()) {
        const Pieces& chunk = message.writes[0];
        const bool pad_segment = (on.their_data.empty() || (settings.pad && job.order.dmabuf)) &&
                                 total(chunk) == room + 4 && room % 4 != 0;
        MUST(total(chunk) == padded(room) || pad_segment ||
             (!settings.pad && total(chunk) == room));
    }
    const std::size_t longest_reply = job.order.max_reply + padded(room);
    MUST(!message.reply || total(*message.reply) == longest_reply ||
         (message.reply->size() == 1 && total(*message.reply) >= settings.memory.max_payload));
}

/// A dma-buf's payloads are lent in place, and the server is not allowed to invalidate their keys.
void Rig::check_dmabuf(const Job& job, const Link& on, const Message& message) {
    const auto in_place = [&](const Pieces& chunk) {
        return !chunk.empty() &&
               overlap({pointer_to(chunk[0].offset), chunk[0].length}, job.memory);
    };
    const xprt::Request& request = job.call->request;
    MUST(!request.item_in_dmabuf || in_place(message.reads));
    MUST(!request.destination_in_dmabuf ||
         (!message.writes.empty() && in_place(message.writes[0])));
    MUST(!request.uses_dmabuf() || !on.offers_invalidation());
}

/// A connection that works is dropped only for a reason that the manual gives.
void Rig::check_drop(const Link& link) const {
    using State = xprt::Call::State;
    const auto on_link = [&](const Job* job) { return job->last_link == link.serial; };
    const auto acted_on = [&](const Job* job) {
        return job->xid == acting_on_ && job->cancelled && on_link(job);
    };
    // It cannot post a receive, for one.
    const auto broke_here = [](const xprt::Path& path) {
        return path.connection() != nullptr &&
               path.connection()->state() == xprt::Connection::State::broken;
    };
    if (closed_ || std::ranges::any_of(held_, acted_on) ||
        std::ranges::any_of(transport->paths(), broke_here)) {
        return;
    }
    bool awaited = false;
    bool fails_a_call = false;
    for (const Job* job : unfinished) {
        const xprt::Call& call = *job->call;
        if (!on_link(job) || call.state == State::queued || call.state == State::resting ||
            call.state == State::finishing || call.state == State::done) {
            continue;
        }
        // A call that has its reply is not taken for silence.
        const Duration grace = call.state == State::sent ? 0s : 1s;
        if (clock.time - grace >= std::min(call.history.deadline, call.reply_deadline)) {
            return;
        }
        awaited = true;
        fails_a_call = fails_a_call || job->order.resend == Resend::nobody;
    }
    // What is left is a cancelled call that has kept its credit for all of `timeo`.
    const auto keeps_credit = [&](const Job* job) {
        return job->cancelled && on_link(job) && clock.time >= job->submitted + settings.timeo;
    };
    MUST(!awaited ||
         (!fails_a_call && transport->queued() > 0 && std::ranges::any_of(held_, keeps_credit)));
}

bool Rig::was_refused(const Job& job) const {
    return server.refused.contains(job.xid) || server.lied_about.contains(job.xid);
}

/// A single segment cannot hold the longest replies. After an ERR_CHUNK that was false, or was for
/// a reply that was too long, only a call that gets no second try is left with one.
bool Rig::may_lack_segments(const Job& job) const {
    const auto misled = [&](const Job& other) {
        return other.history.segments == xprt::SegmentLimit::single &&
               (server.lied_about.contains(other.xid) ||
                other.order.shape.reply > other.order.max_reply);
    };
    return server.habits.most_write_segments == 1 ||
           ((job.order.resend == Resend::nobody || closed_) && std::ranges::any_of(jobs, misled));
}

void Rig::check_fence(const Job& job, const xprt::Outcome& outcome) const {
    for (const auto& [key, entry] : fabric.exposed) {
        const Bytes reach = entry->window && !fabric.checks_window_bounds
                                ? entry->link->nic->find(entry->region)->memory
                                : entry->memory;
        MUST(!overlap(reach, job.memory));
        MUST(outcome.fault || !overlap(reach, outcome.reply));
        // A cancelled call may leave pool memory with the peer, until it is recycled.
        MUST(job.cancelled || std::ranges::count(job.keys, key) == 0);
    }
    for (const auto& [key, entry] : fabric.standing) {
        MUST(outcome.fault || !overlap(entry->memory, outcome.reply));
        MUST(settings.memory.strategy == mr::StrategyWanted::prereg ||
             !overlap(entry->memory, job.memory));
    }
    // A standing key is never revoked, so the fence is that no connection still carries the call.
    for (const Piece& piece : job.standing_pieces) {
        MUST(!overlap({pointer_to(piece.offset), piece.length}, job.memory) ||
             server.links_awaiting(job.xid) == 0);
    }
}

/// A call fails only for a reason that it was open to.
void Rig::check_failure(const Job& job) const {
    const Order& order = job.order;
    const Duration waited = clock.time - job.submitted;
    const bool lied_to = server.lied_about.contains(job.xid);
    MUST(!job.text.empty());
    switch (job.code) {
    case ECANCELED:
        return MUST(job.cancelled || closed_);
    case ETIMEDOUT:
        MUST(job.says(job.sends > 0 || order.history.lost ? "may have run" : "never sent"));
        MUST(job.sends == 0 || job.says((':' + std::to_string(job.last_port) + " timed").c_str()));
        return MUST((order.timeout > 0s && waited >= order.timeout) ||
                    clock.time >= order.history.deadline ||
                    (!settings.hard && waited >= settings.timeo * (settings.retrans + 1)) ||
                    (order.resend == Resend::nobody && order.times_out_at_timeo &&
                     waited >= settings.timeo));
    case ECONNRESET:
        return MUST(order.resend != Resend::transport && job.sends == 1 &&
                    job.handed_back == (order.resend == Resend::upper));
    case EMSGSIZE:
        return MUST(lied_to || order.shape.reply > order.max_reply ||
                    (job.refused && may_lack_segments(job)));
    case EINVAL:
        return MUST(order.dmabuf && job.says("without a copy"));
    case EPROTO:
        return MUST(lied_to);
    default:
        // `hard` waits until the device has the means again.
        MUST(!settings.hard || job.code != EAGAIN || job.says("dma-buf"));
        return MUST((counters().memory_waits > 0 || job.says("dma-buf")) && job.says("model0"));
    }
}

void Rig::check() const {
    for (const auto& [key, entry] : fabric.exposed) {
        const auto owns = [wanted = key](const Job* job) {
            const auto pins = [&](const mr::Loan& loan) {
                return loan.registration() && loan.registration().region().rkey == wanted;
            };
            const mr::Loans& loans = job->call->loans;
            return std::ranges::find(job->keys, wanted) != job->keys.end() || pins(loans.read) ||
                   pins(loans.write) || pins(loans.reply);
        };
        // A connection's probe lends one byte, under a key that it tells nobody.
        MUST(entry->memory.size() == 1 || std::ranges::any_of(held_, owns) ||
             std::ranges::any_of(unlocked, owns));
    }
}

}  // namespace model
