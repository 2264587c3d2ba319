#include "rpc/client/submission.hpp"

#include <cerrno>

#include "rpc/api/boundary.hpp"
#include "rpc/binding/nfs/nfs.hpp"
#include "rpc/client/rejection.hpp"
#include "rpc/client/result_item.hpp"

namespace xprtrdma::rpc {
namespace {

Scatter keep(const iovec* parts, std::size_t count, std::vector<iovec>& copy, const char* what) {
    if (count > UIO_MAXIOV) {
        throw Error(EINVAL, "%s has %zu parts, and the limit is %d", what, count, UIO_MAXIOV);
    }
    required(parts, what);
    if (copy.size() < count) {
        copy.resize(count);
    }
    std::size_t length = 0;
    for (std::size_t i = 0; i < count; ++i) {
        const iovec& part = copy[i] = parts[i];
        if (part.iov_len > UINT32_MAX || (part.iov_base == nullptr && part.iov_len > 0)) {
            throw Error(EINVAL, "%s has a part of %zu bytes at %p", what, part.iov_len,
                        part.iov_base);
        }
        length += part.iov_len;
    }
    return {{copy.data(), count}, length};
}

/// The first `length` bytes of a destination, and as many more as their XDR pad takes if those
/// follow in the same piece.
Scatter with_room_for_pad(const Scatter& destination, std::size_t length) {
    bool has_room = padded(length) > length && padded(length) <= destination.length();
    if (has_room) {
        const Scatter last_word = destination.slice(padded(length) - 4, 4);
        has_room = last_word.each([](Bytes piece) { return piece.size() == 4; });
    }
    return destination.slice(0, has_room ? padded(length) : std::min(length, destination.length()));
}

[[noreturn]] void too_large(std::size_t size, std::size_t max_payload, const CallShape& shape,
                            const Options& options) {
    const char* remedy = "raise it or ask for less";
    if (size > mr::largest_payload) {
        remedy = "ask for less, since it cannot be over 4 MiB";
    } else if (shape.program == nfs::program && options.transport.memory.payload_may_grow) {
        remedy = mr::unproven_payload_remedy;
    }
    throw Error(EMSGSIZE, "cannot carry %zu bytes in one call: maxpayload is %s; %s", size,
                SizeText(max_payload).c_str(), remedy);
}

/// The default of maxreply allows for a payload of 1 MiB. A call that may ask for a larger one gets
/// room for that, unless the option has been lowered.
std::size_t room_for_unbounded(const CallShape& shape, const Options& options,
                               std::size_t max_payload) noexcept {
    const bool was_raised = max_payload > options.transport.memory.max_payload;
    const std::size_t payload =
        shape.gss_wrapped && was_raised ? max_payload : std::min(shape.requested, max_payload);
    return options.max_reply < mib + header_allowance
               ? options.max_reply
               : std::max(options.max_reply, payload + header_allowance);
}

}  // namespace

void Submission::prepare(const xprtrdma_call& given, xprt::Resend resend, Bindings& bindings,
                         const Options& options, const PayloadLimit& limit) {
    request.message = keep(given.message, given.message_count, message_, "the call's message");
    const std::size_t length = request.message.length();
    if (length % 4 != 0 || !bindings.describe(request.message, shape) ||
        shape.item.offset + padded(shape.item.length) > length) {
        throw Error(EINVAL,
                    "the %zu bytes submitted are not a whole RPC call; begin with the XID, not a "
                    "record mark, and include every XDR pad",
                    length);
    }
    const std::size_t max_payload = limit.for_call(shape, length);
    if (shape.item.length > max_payload) {
        too_large(shape.item.length, max_payload, shape, options);
    }
    if (length > max_payload + header_allowance) {
        too_large(length, max_payload, shape, options);
    }
    request.xid = shape.xid;
    request.item = shape.item;
    plan_reply(given, options, max_payload);
    request.oversized = max_payload > limit.usual() ? limit.oversized(shape, length) : 0;
    request.affinity = shape.introduces_client ? xprt::Affinity::leads
                       : shape.confirms_client ? xprt::Affinity::follows
                                               : xprt::Affinity::none;
    request.item_in_dmabuf = false;
    request.destination_in_dmabuf = false;

    const bool repeatable = shape.binding != nullptr || options.resend;
    request.resend = repeatable ? resend : xprt::Resend::nobody;
    // Nothing says how long an undeclared procedure takes, and a timeo could only make it fail.
    request.times_out_at_timeo = repeatable || history.deadline == never;
    done = required(given.done, "the call's done function");
    context = given.context;
}

void Submission::prepare_with_dmabufs(const xprtrdma_call& given, xprt::Resend resend,
                                      Bindings& bindings, const Options& options,
                                      const PayloadLimit& limit, Dmabufs dmabufs) {
    // This comes first, because prepare() reads the message.
    const bool item_in_dmabuf =
        dmabufs &&
        dmabufs.hold_item_of(
            keep(given.message, given.message_count, message_, "the call's message"), bindings);
    prepare(given, resend, bindings, options, limit);
    dmabufs_ = dmabufs;
    request.item_in_dmabuf = item_in_dmabuf;
    request.destination_in_dmabuf = dmabufs && destination_in_dmabuf(given, dmabufs);
}

void Submission::plan_reply(const xprtrdma_call& given, const Options& options,
                            std::size_t max_payload) {
    if (shape.result_requested && shape.max_result > max_payload) {
        too_large(shape.max_result, max_payload, shape, options);
    }
    std::size_t result = std::min(shape.max_result, max_payload);
    request.destination = {};
    if (given.destination_count > 0 && result > 0) {
        const Scatter whole = keep(given.destination, given.destination_count, destination_,
                                   "the call's destination");
        if (shape.result_requested && whole.length() < result) {
            throw Error(EINVAL, "the call asks for %zu bytes, but its destination holds only %zu",
                        result, whole.length());
        }
        result = whole.length() > 0 ? std::min(whole.length(), result) : result;
        request.destination = with_room_for_pad(whole, result);
    }
    // With no destination, only a READ's data gets a Write chunk, as with Linux's client.
    request.max_result = request.destination.length() > 0 || shape.result_requested ? result : 0;
    const std::size_t wanted = shape.max_reply
                                   ? *shape.max_reply + padded(result - request.max_result)
                                   : room_for_unbounded(shape, options, max_payload);
    request.max_reply = wanted;
    // A count in the call, such as READDIR's, can allow far more than any server sends.
    if (wanted > max_payload) {
        const std::size_t ceiling = std::max(options.max_reply, max_payload + header_allowance);
        request.max_reply = std::min({wanted, ceiling, mr::max_segments * max_payload});
    }
}

/// Whether the destination that plan_reply() kept lies in a dma-buf, or partly so.
bool Submission::destination_in_dmabuf(const xprtrdma_call& given, Dmabufs dmabufs) {
    // A reply with no eligible item may well hold data that was meant for the destination, as under
    // krb5p or with two READs in a COMPOUND. Only a READ of no bytes is sure to hold none.
    if (given.destination_count > 0 && shape.max_result == 0 && !shape.result_requested) {
        const Scatter ignored = keep(given.destination, given.destination_count, destination_,
                                     "the call's destination");
        if (dmabufs.extent_in(ignored).length > 0) {
            throw Error(EINVAL, "cannot fill the destination without a copy: %s",
                        dmabuf_result_rule);
        }
    }
    return dmabufs.extent_in(request.destination).length > 0;
}

xprtrdma_reply Submission::conclude(std::uint64_t& copied) noexcept {
    xprtrdma_reply reply{};
    reply.size = sizeof reply;
    reply.xid = request.xid;
    const bool has_work = request.max_result > 0 || outcome.reply.size() % 4 != 0;
    const Extent placed =
        has_work && !outcome.fault ? settle_result(shape, *this, dmabufs_, copied) : Extent{};
    reply.error = outcome.fault.code();
    reply.error_text = outcome.fault.text();
    reply.may_have_run = may_have_run() ? 1 : 0;
    if (!outcome.fault) {
        reply.message = outcome.reply.data();
        reply.length = outcome.reply.size();
        reply.results = find_results(outcome.reply);
        reply.placed = placed.length;
        reply.position = placed.offset;
        if (reply.results == 0) {
            explain_rejection(shape, outcome.reply, outcome.fault);
        }
    }
    return reply;
}

}  // namespace xprtrdma::rpc
