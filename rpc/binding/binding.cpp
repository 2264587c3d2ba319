#include "rpc/binding/binding.hpp"

#include "base/rpc_message.hpp"
#include "rpc/binding/declared.hpp"
#include "rpc/binding/rules.hpp"

namespace xprtrdma::rpc {
namespace {

// RFC 2203 §5. Versions 2 and 3 (RFC 5403, RFC 7861) keep the credential's layout.
constexpr std::uint32_t last_gss_version = 3;
constexpr std::uint32_t gss_service_none = 1;

/// Takes a copy of the cursor, at the credential's body.
bool gss_wraps(Cursor credential, std::uint32_t length) noexcept {
    const auto [version, procedure, sequence, service] = credential.words<4>();
    return length < 16 || version == 0 || version > last_gss_version ||
           procedure != rpc_message::gss_data || service != gss_service_none;
}

}  // namespace

bool Bindings::describe(const Scatter& message, CallShape& shape) noexcept {
    Cursor call(message);
    const auto [xid, type, rpc, program, version, procedure, flavor, length] = call.words<8>();
    shape = {};
    if (type != rpc_message::call || rpc != rpc_message::version || length > max_auth_bytes) {
        return false;
    }
    const bool wrapped = flavor == rpc_message::rpcsec_gss && gss_wraps(call, length);
    call.skip_padded(length);
    const auto [verifier_flavor, verifier_length] = call.words<2>();
    call.skip_padded(verifier_length);
    if (!call.ok() || verifier_length > max_auth_bytes) {
        return false;
    }
    shape.xid = xid;
    shape.program = program;
    shape.version = version;
    shape.procedure = procedure;
    shape.gss_wrapped = wrapped;

    // A binding is never withdrawn, so only "undeclared" can go stale.
    if (program != program_ || version != version_ ||
        (last_ == nullptr && generation_ != declarations())) {
        program_ = program;
        version_ = version;
        generation_ = declarations();
        last_ = find_binding(program, version);
    }
    if (last_ != nullptr && last_->lists(procedure)) {
        shape.binding = last_;
        if (!wrapped) {
            last_->describe(call, shape);
        }
    }
    return true;
}

std::size_t find_results(Bytes reply) noexcept {
    // XID, type and status; the verifier's flavor and length; and after its body, a second status.
    constexpr std::size_t least = 24;
    if (reply.size() < least || load32(&reply[4]) != rpc_message::reply ||
        load32(&reply[8]) != rpc_message::accepted) {
        return 0;
    }
    const std::size_t verifier = load32(&reply[16]);
    const std::size_t results = least + padded(verifier);
    return verifier <= max_auth_bytes && results <= reply.size() &&
                   load32(&reply[results - 4]) == rpc_message::success
               ? results
               : 0;
}

std::optional<Extent> find_result(const CallShape& shape, Bytes reply) noexcept {
    const std::size_t results = find_results(reply);
    Cursor cursor(reply);
    cursor.skip(results);
    if (shape.binding == nullptr || shape.gss_wrapped || results == 0 ||
        !shape.binding->seek_result(shape.procedure, cursor)) {
        return std::nullopt;
    }
    const Extent item = cursor.item();
    return cursor.ok() ? std::optional(item) : std::nullopt;
}

}  // namespace xprtrdma::rpc
