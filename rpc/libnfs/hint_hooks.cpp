// A hint lends memory to the server, so every way in which libnfs can end the call must pass the
// fence. There are two: the callback, which is wrapped, and rpc_cancel_pdu, which runs none but
// destroys the call's ZDR stream. libnfs_zdr_callmsg, which starts that stream, gives the XID.

#include "rpc/libnfs/attachment.hpp"
#include "rpc/libnfs/hooks.hpp"
#include "rpc/libnfs/index.hpp"
#include "rpc/libnfs/read_result.hpp"

namespace xprtrdma::libnfs {
namespace {

using Callback = Hint::Callback;

// libnfs's functions, with void for the types that only pass through.
using Task = void*(rpc_context*, Callback*, const iovec*, int, void* arguments, void* context);
using WriteTask3 = void*(rpc_context*, Callback*, void* arguments, const iovec*, int,
                         void* context);
using Async = int(rpc_context*, Callback*, void* arguments, void* context);

struct {
    std::uint32_t (*callmsg)(rpc_context*, void* stream, void* message);
    void (*destroy)(void* stream);
    Task* read3;
    Task* read4;
    WriteTask3* write3;
    Task* write4;
    Async* old_read3;
    Async* old_write3;
} real;

constinit Index<Exchange> by_stream;

/// The hint for the call that this thread is inside libnfs to start.
thread_local Exchange* starting = nullptr;

void on_done(rpc_context* rpc, int status, void* result, void* context) {
    constexpr int rpc_status_success = 0;
    auto& exchange = *static_cast<Exchange*>(context);
    if (!exchange.channel.inherited()) {
        exchange.channel.fence(exchange);
    }
    if (const MutableBytes data = exchange.withheld();
        status == rpc_status_success && !data.empty()) {
        auto& read = *static_cast<ReadResult*>(result);
        read.length = static_cast<std::uint32_t>(data.size());
        read.data = data.data();
    }
    exchange.hint.callback(rpc, status, result, exchange.hint.context);
}

/// Null unless the context's calls go to a channel.
Exchange* watch(rpc_context* rpc, Callback* callback, void* context,
                std::span<const iovec> destination, bool by_pointer) noexcept {
    Attachment* const attachment = Attachment::of(rpc);
    if (attachment == nullptr || !attachment->on_channel() || attachment->channel().inherited()) {
        return nullptr;
    }
    return attachment->channel().watch(callback, context, destination, by_pointer);
}

/// Runs `start(callback, context)`, which is libnfs starting a call, under a hint if it can.
template <typename Start>
auto hinted(rpc_context* rpc, Callback* callback, void* context, std::span<const iovec> destination,
            bool by_pointer, Start start) {
    Exchange* const exchange =
        callback != nullptr ? watch(rpc, callback, context, destination, by_pointer) : nullptr;
    if (exchange == nullptr) {
        return start(callback, context);
    }
    starting = exchange;
    const auto result = start(on_done, exchange);
    // If libnfs failed before it made a stream, the exchange stays idle until the context ends.
    starting = nullptr;
    return result;
}

std::uint32_t on_callmsg(rpc_context* rpc, void* stream, void* message) {
    // Any other call is watched too, so that it is not sent once libnfs has given up on it.
    Exchange* const exchange = starting != nullptr ? std::exchange(starting, nullptr)
                                                   : watch(rpc, nullptr, nullptr, {}, false);
    if (exchange != nullptr) {
        try {
            by_stream.insert(address_of(stream), *exchange);
        } catch (const std::bad_alloc&) {
            return 0;
        }
        // An rpc_msg begins with its XID.
        exchange->channel.identify(*exchange, *static_cast<const std::uint32_t*>(message));
    }
    return real.callmsg(rpc, stream, message);
}

void on_destroy(void* stream) {
    Exchange* const exchange = by_stream.take(address_of(stream));
    if (exchange != nullptr && !exchange->channel.inherited()) {
        exchange->channel.forget(*exchange);
    }
    real.destroy(stream);
}

template <auto task, bool reads>
void* on_task(rpc_context* rpc, Callback* callback, const iovec* parts, int count, void* arguments,
              void* context) {
    const std::size_t places = reads && parts != nullptr && count > 0 ? std::size_t(count) : 0;
    return hinted(rpc, callback, context, {parts, places}, false, [&](Callback* ours, void* data) {
        return (real.*task)(rpc, ours, parts, count, arguments, data);
    });
}

void* on_write3(rpc_context* rpc, Callback* callback, void* arguments, const iovec* parts,
                int count, void* context) {
    return hinted(rpc, callback, context, {}, false, [&](Callback* ours, void* data) {
        return real.write3(rpc, ours, arguments, parts, count, data);
    });
}

template <auto async, bool reads>
int on_async(rpc_context* rpc, Callback* callback, void* arguments, void* context) {
    return hinted(rpc, callback, context, {}, reads, [&](Callback* ours, void* data) {
        return (real.*async)(rpc, ours, arguments, data);
    });
}

}  // namespace

void hook_hints(const ImportTable& table, const Loaded& libnfs) {
    using Real = decltype(real);
    std::vector<ImportTable::Hook> hooks;
    const auto hook = [&]<typename Function>(const char* name, Function*& original,
                                             Function* ours) {
        original = libnfs.find<Function>(name);
        const bool possible = original != nullptr && table.has(name);
        if (possible) {
            hooks.emplace_back(name, ours);
        }
        return possible;
    };
    if (!hook("libnfs_zdr_destroy", real.destroy, on_destroy) ||
        !hook("libnfs_zdr_callmsg", real.callmsg, on_callmsg)) {
        return;
    }
    // libnfs 6 and later.
    hook("rpc_nfs3_readv_task", real.read3, on_task<&Real::read3, true>);
    hook("rpc_nfs4_readv_task", real.read4, on_task<&Real::read4, true>);
    hook("rpc_nfs3_writev_task", real.write3, on_write3);
    hook("rpc_nfs4_writev_task", real.write4, on_task<&Real::write4, false>);
    // Up to libnfs 5. Snapshots on the way to 6, which use writev, gave these other parameters.
    if (!table.has("writev")) {
        hook("rpc_nfs3_read_async", real.old_read3, on_async<&Real::old_read3, true>);
        hook("rpc_nfs3_write_async", real.old_write3, on_async<&Real::old_write3, false>);
    }
    table.redirect(hooks);
}

}  // namespace xprtrdma::libnfs
