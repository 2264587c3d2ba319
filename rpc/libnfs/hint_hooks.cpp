// A hint lends memory to the server, so every way in which libnfs can end the call must pass the
// fence. There are two: the callback, which is wrapped, and rpc_cancel_pdu, which runs none but
// destroys the call's ZDR stream. libnfs_zdr_callmsg, which starts that stream, gives the XID.

#include "rpc/libnfs/abi.hpp"
#include "rpc/libnfs/attachment.hpp"
#include "rpc/libnfs/hooks.hpp"
#include "rpc/libnfs/index.hpp"

namespace xprtrdma::libnfs {
namespace {

using Callback = Hint::Callback;

// libnfs's functions, with void for the types that only pass through.
using Task = void*(rpc_context*, Callback*, const iovec*, int, void* arguments, void* context);
using WriteTask3 = void*(rpc_context*, Callback*, void* arguments, const iovec*, int,
                         void* context);
using Async = int(rpc_context*, Callback*, void* arguments, void* context);
using SizedAsync = int(rpc_context*, Callback*, void* arguments, void* context, std::size_t size);

struct {
    std::uint32_t (*callmsg)(rpc_context*, void* stream, void* message);
    void (*destroy)(void* stream);
    Task* read3;
    Task* read4;
    WriteTask3* write3;
    Task* write4;
    Async* old_read3;
    Async* old_write3;
    Async* compound;
    SizedAsync* sized_compound;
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
        if (Opaque* const decoded = read_data_of(result, exchange.header.version)) {
            *decoded = {static_cast<std::uint32_t>(data.size()), data.data()};
        }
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
    // One hooked function may call another, and the call then has its hint already.
    Exchange* const exchange = callback != nullptr && callback != on_done
                                   ? watch(rpc, callback, context, destination, by_pointer)
                                   : nullptr;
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

int on_sized_compound(rpc_context* rpc, Callback* callback, void* arguments, void* context,
                      std::size_t size) {
    return hinted(rpc, callback, context, {}, true, [&](Callback* ours, void* data) {
        return real.sized_compound(rpc, ours, arguments, data, size);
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
    const Abi abi = loaded_abi();
    if (abi == Abi::unknown || !hook("libnfs_zdr_destroy", real.destroy, on_destroy) ||
        !hook("libnfs_zdr_callmsg", real.callmsg, on_callmsg)) {
        return;
    }
    if (abi == Abi::task) {
        hook("rpc_nfs3_readv_task", real.read3, on_task<&Real::read3, true>);
        hook("rpc_nfs4_readv_task", real.read4, on_task<&Real::read4, true>);
        hook("rpc_nfs3_writev_task", real.write3, on_write3);
        hook("rpc_nfs4_writev_task", real.write4, on_task<&Real::write4, false>);
    } else {
        hook("rpc_nfs3_read_async", real.old_read3, on_async<&Real::old_read3, true>);
        hook("rpc_nfs3_write_async", real.old_write3, on_async<&Real::old_write3, false>);
        hook("rpc_nfs4_compound_async", real.compound, on_async<&Real::compound, true>);
        hook("rpc_nfs4_compound_async2", real.sized_compound, on_sized_compound);
    }
    table.redirect(hooks);
}

}  // namespace xprtrdma::libnfs
