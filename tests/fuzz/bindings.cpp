// The input is an RPC call, then perhaps "REPLY" and a reply. How the call is scattered changes
// nothing, a call cut short says nothing else than the whole, and items follow their length words.

#include <string_view>
#include <tuple>
#include <vector>

#include "rpc/binding/binding.hpp"
#include "rpc/binding/nfs/limits.hpp"
#include "rpc/binding/nfs/outline.hpp"
#include "tests/fuzz/fuzz.hpp"

using namespace xprtrdma;
using namespace xprtrdma::rpc;

namespace {

/// Each piece is an allocation of its own, so that a read beyond it is seen.
bool describe_in_two(Bytes call, std::size_t cut, CallShape& shape) {
    const std::vector<std::byte> head(call.data(), call.data() + cut);
    const std::vector<std::byte> tail(call.data() + cut, call.data() + call.size());
    const iovec parts[] = {as_iovec(head), {}, as_iovec(tail)};
    return Bindings().describe(Scatter(parts), shape);
}

auto fields(const CallShape& s) {
    return std::tie(s.xid, s.procedure, s.binding, s.item.offset, s.item.length, s.max_result,
                    s.result_requested, s.gss_wrapped, s.max_reply);
}

void check_item(Bytes message, const Extent& item) {
    HOLDS(item.offset >= 4 && item.offset % 4 == 0 && item.offset <= message.size());
    HOLDS(load32(&message[item.offset - 4]) == item.length);
}

/// What is found lies within the message, and so does what is changed.
void check_outline(Bytes call, Bytes reply) {
    std::vector<std::byte> copy(call.begin(), call.end());
    const iovec part = as_iovec(copy);
    const Scatter message({&part, 1});
    const CallHeader header(message);
    const nfs::Outline outline = nfs::outline(header, arguments_of(header, message));
    const nfs::Io& io = outline.io;
    if (io.kind != nfs::Io::Kind::none) {
        HOLDS(io.handle.offset + io.handle.length <= io.offset_at && io.offset_at < io.count_at);
        HOLDS(io.count_at + 4 + (io.kind == nfs::Io::Kind::write ? io.count : 0) <= call.size());
        const auto result = nfs::find_io_result(header.version, io.kind, reply);
        HOLDS(!result || result->count_at + 4 <= reply.size());
    }
    if (outline.unstable) {
        nfs::make_stable(header, arguments_of(header, message), message);
        HOLDS(!nfs::outline(header, arguments_of(header, message)).unstable);
    }
    std::vector<std::byte> results(reply.data() + find_results(reply), reply.data() + reply.size());
    nfs::stated_limits(header.version, header.procedure, results);
    nfs::lower_limits(header.version, header.procedure, results, {1, 2, 3});
}

}  // namespace

void fuzz(Bytes input) {
    const std::string_view text(reinterpret_cast<const char*>(input.data()), input.size());
    const Bytes call = input.first(std::min(text.find("REPLY"), input.size()));
    const Bytes reply = input.subspan(std::min(call.size() + 5, input.size()));
    check_outline(call, reply);
    CallShape whole;
    if (!describe_in_two(call, 0, whole)) {
        return;
    }
    const std::size_t cut = whole.xid % call.size();
    CallShape other;
    HOLDS(describe_in_two(call, cut, other) && fields(other) == fields(whole));
    if (describe_in_two(call.first(cut), 0, other)) {
        HOLDS(other.item.length == (cut >= whole.item.offset ? whole.item.length : 0));
    }
    if (whole.item.length > 0) {
        check_item(call, whole.item);
    }
    if (whole.gss_wrapped || whole.binding == nullptr) {
        HOLDS(whole.item.length == 0 && whole.max_result == 0);
    }
    // Sums of 32-bit counts: nothing has wrapped below zero.
    HOLDS(whole.max_result <= UINT32_MAX && whole.max_reply.value_or(0) < std::size_t{1} << 48);

    HOLDS(find_results(reply) <= reply.size());
    if (const auto result = find_result(whole, reply)) {
        HOLDS(find_results(reply) > 0 && find_results(reply) < result->offset);
        check_item(reply, *result);
    }
}
