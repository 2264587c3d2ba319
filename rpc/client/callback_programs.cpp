#include "rpc/client/callback_programs.hpp"

#include <algorithm>
#include <cerrno>

#include "base/fault.hpp"
#include "base/rpc_message.hpp"

namespace xprtrdma::rpc {
namespace {

/// With an empty credential and verifier.
constexpr std::size_t min_call_size = 40;

std::size_t write_words(MutableBytes out, std::initializer_list<std::uint32_t> words) {
    std::size_t length = 0;
    for (const std::uint32_t word : words) {
        store32(&out[length], word);
        length += 4;
    }
    return length;
}

}  // namespace

void CallbackPrograms::add(const Program& program) {
    for (const Program& known : programs_) {
        if (known.number == program.number && known.version == program.version) {
            throw Error(EEXIST, "callback program %u version %u is served already", program.number,
                        program.version);
        }
    }
    programs_.push_back(program);
}

std::size_t CallbackPrograms::answer(Bytes call, MutableBytes reply) const {
    if (call.size() < min_call_size) {
        return 0;
    }
    const std::uint32_t xid = load32(call.data());
    if (load32(&call[8]) != rpc_message::version) {
        return write_words(reply,
                           {xid, rpc_message::reply, rpc_message::denied, rpc_message::rpc_mismatch,
                            rpc_message::version, rpc_message::version});
    }
    std::uint32_t lowest = UINT32_MAX;
    std::uint32_t highest = 0;
    for (const Program& program : programs_) {
        if (program.number != load32(&call[12])) {
            continue;
        }
        if (program.version == load32(&call[16])) {
            const std::size_t length = program.serve(program.context, call.data(), call.size(),
                                                     reply.data(), reply.size());
            return length > 0 && length <= reply.size()
                       ? length
                       : write_words(reply, {xid, rpc_message::reply, rpc_message::accepted, 0, 0,
                                             rpc_message::system_err});
        }
        lowest = std::min(lowest, program.version);
        highest = std::max(highest, program.version);
    }
    return lowest > highest ? write_words(reply, {xid, rpc_message::reply, rpc_message::accepted, 0,
                                                  0, rpc_message::prog_unavail})
                            : write_words(reply, {xid, rpc_message::reply, rpc_message::accepted, 0,
                                                  0, rpc_message::prog_mismatch, lowest, highest});
}

}  // namespace xprtrdma::rpc
