// Hooks on libnfs's own functions. They see where a call's payload lives, so that it can be lent to
// the server instead of copied.
//
// Lent memory must be fenced however the call ends, and libnfs ends a call in one of two ways. It
// runs the callback, which is wrapped here. Or, in rpc_cancel_pdu, it runs no callback and only
// destroys the ZDR stream in which it encoded the call, so libnfs_zdr_destroy is hooked too.
// libnfs_zdr_callmsg writes the start of that stream, and shows which stream has which XID.

#include "rpc/libnfs/abi.hpp"
#include "rpc/libnfs/attachment.hpp"
#include "rpc/libnfs/hooks.hpp"
#include "rpc/libnfs/index.hpp"
#include "rpc/libnfs/original.hpp"

namespace xprtrdma::libnfs {
namespace {

using Callback = Hint::Callback;
using Delivery = Hint::Delivery;

// libnfs's functions, with void for the types that only pass through.
using Task = void*(rpc_context*, Callback*, const iovec*, int, void* arguments, void* context);
using WriteTask3 = void*(rpc_context*, Callback*, void* arguments, const iovec*, int,
                         void* context);
using Async = int(rpc_context*, Callback*, void* arguments, void* context);
using SizedAsync = int(rpc_context*, Callback*, void* arguments, void* context, std::size_t size);

struct {
    Original<std::uint32_t(rpc_context*, void* stream, void* message)> callmsg;
    Original<void(void* stream)> destroy;
    Original<Task> read3;
    Original<Task> read4;
    Original<WriteTask3> write3;
    Original<Task> write4;
    Original<Async> async_read3;
    Original<Async> async_write3;
    Original<Async> compound;
    Original<SizedAsync> sized_compound;
} real;

/// Every queued call of the process is here, and there may be a million.
constinit Index<Pdu, 16> by_stream;

/// The call that this thread is starting, until libnfs_zdr_callmsg shows its XID.
thread_local Pdu* starting = nullptr;

void on_done(rpc_context* rpc, int status, void* result, void* context) {
    constexpr int rpc_status_success = 0;
    auto& pdu = *static_cast<Pdu*>(context);
    if (!pdu.channel.torn()) {
        pdu.channel.fence(pdu);
    }
    if (const MutableBytes data = pdu.withheld(); status == rpc_status_success && !data.empty()) {
        if (Opaque* const decoded = read_data_of(result, pdu.header.version)) {
            *decoded = {static_cast<std::uint32_t>(data.size()), data.data()};
        }
    }
    pdu.hint.callback(rpc, status, result, pdu.hint.context);
}

/// Null unless the context's calls go to a channel.
Pdu* watch(rpc_context* rpc, Callback* callback, void* context, std::span<const iovec> destination,
           Delivery delivery) noexcept {
    Attachment* const attachment = Attachment::of(rpc);
    if (attachment == nullptr || !attachment->on_channel() || attachment->channel().torn()) {
        return nullptr;
    }
    return attachment->channel().watch(callback, context, destination, delivery);
}

// rpc_*_async return a status, and rpc_*_task the call.
bool failed(int status) noexcept {
    return status != 0;
}
bool failed(const void* call) noexcept {
    return call == nullptr;
}

/// Runs `start(callback, context)`, which is libnfs starting a call, under a hint if it can.
template <typename Start>
auto hinted(rpc_context* rpc, Callback* callback, void* context, std::span<const iovec> destination,
            Delivery delivery, Start start) {
    // One hooked function may call another, and the call then has its hint already.
    Pdu* const pdu = callback != nullptr && callback != on_done
                         ? watch(rpc, callback, context, destination, delivery)
                         : nullptr;
    if (pdu == nullptr) {
        return start(callback, context);
    }
    starting = pdu;
    const auto result = start(on_done, pdu);
    // It is still set if libnfs failed before it made a stream, and then no hook will free it.
    if (std::exchange(starting, nullptr) != nullptr && failed(result)) {
        pdu->channel.forget(*pdu);
    }
    return result;
}

std::uint32_t on_callmsg(rpc_context* rpc, void* stream, void* message) {
    // Any other call is watched too, so that it is not sent once libnfs has given up on it.
    Pdu* const pdu = starting != nullptr ? std::exchange(starting, nullptr)
                                         : watch(rpc, nullptr, nullptr, {}, Delivery::stream);
    if (pdu != nullptr) {
        try {
            by_stream.insert(address_of(stream), *pdu);
        } catch (const std::bad_alloc&) {
            pdu->channel.forget(*pdu);
            return 0;
        }
        // An rpc_msg begins with its XID.
        pdu->channel.identify(*pdu, *static_cast<const std::uint32_t*>(message));
    }
    return real.callmsg(rpc, stream, message);
}

void on_destroy(void* stream) {
    Pdu* const pdu = by_stream.take(address_of(stream));
    if (pdu != nullptr && !pdu->channel.torn()) {
        pdu->channel.forget(*pdu);
    }
    real.destroy(stream);
}

template <auto task, bool reads>
void* on_task(rpc_context* rpc, Callback* callback, const iovec* parts, int count, void* arguments,
              void* context) {
    const std::size_t places = reads && parts != nullptr && count > 0 ? std::size_t(count) : 0;
    return hinted(rpc, callback, context, {parts, places}, Delivery::stream,
                  [&](Callback* ours, void* data) {
                      return (real.*task)(rpc, ours, parts, count, arguments, data);
                  });
}

void* on_write3(rpc_context* rpc, Callback* callback, void* arguments, const iovec* parts,
                int count, void* context) {
    return hinted(rpc, callback, context, {}, Delivery::stream, [&](Callback* ours, void* data) {
        return real.write3(rpc, ours, arguments, parts, count, data);
    });
}

template <auto async, Delivery delivery>
int on_async(rpc_context* rpc, Callback* callback, void* arguments, void* context) {
    return hinted(rpc, callback, context, {}, delivery, [&](Callback* ours, void* data) {
        return (real.*async)(rpc, ours, arguments, data);
    });
}

int on_sized_compound(rpc_context* rpc, Callback* callback, void* arguments, void* context,
                      std::size_t size) {
    return hinted(rpc, callback, context, {}, Delivery::pointer, [&](Callback* ours, void* data) {
        return real.sized_compound(rpc, ours, arguments, data, size);
    });
}

}  // namespace

void hook_hints(const ImportTable& table, const Loaded& libnfs) {
    using Real = decltype(real);
    std::vector<ImportTable::Hook> hooks;
    const auto hook = [&]<typename Function>(const char* name, Original<Function>& original,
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
        hook("rpc_nfs3_read_async", real.async_read3,
             on_async<&Real::async_read3, Delivery::pointer>);
        hook("rpc_nfs3_write_async", real.async_write3,
             on_async<&Real::async_write3, Delivery::stream>);
        hook("rpc_nfs4_compound_async", real.compound,
             on_async<&Real::compound, Delivery::pointer>);
        hook("rpc_nfs4_compound_async2", real.sized_compound, on_sized_compound);
    }
    table.redirect(hooks);
}

}  // namespace xprtrdma::libnfs
