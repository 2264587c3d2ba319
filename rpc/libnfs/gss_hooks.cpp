// libnfs's calls to the GSS library. GssSession explains why they are watched.

#include <cerrno>

#include "rpc/libnfs/abi.hpp"
#include "rpc/libnfs/gss_session.hpp"
#include "rpc/libnfs/hooks.hpp"

namespace xprtrdma::libnfs {
namespace {

std::unique_lock<std::mutex> lock_of(gss::Context context) {
    GssSession* const session = GssSession::of(context);
    return session != nullptr ? session->lock() : std::unique_lock<std::mutex>();
}

gss::Status on_get_mic(gss::Status* minor, gss::Context context, std::uint32_t quality,
                       gss::Buffer* message, gss::Buffer* mic) {
    const auto lock = lock_of(context);
    return gss::api.get_mic(minor, context, quality, message, mic);
}

// The sender cannot decrypt its own token, so this is the only chance to see the arguments.
gss::Status on_wrap(gss::Status* minor, gss::Context context, int encrypt, std::uint32_t quality,
                    gss::Buffer* message, int* encrypted, gss::Buffer* token) {
    constexpr gss::Status gss_s_failure = 13U << 16;
    const auto lock = lock_of(context);
    try {
        if (GssSession* const session = GssSession::of(context)) {
            session->keep_plaintext({static_cast<std::byte*>(message->value), message->length});
        }
    } catch (const std::bad_alloc&) {
        *minor = ENOMEM;
        return gss_s_failure;
    }
    return gss::api.wrap(minor, context, encrypt, quality, message, encrypted, token);
}

gss::Status on_unwrap(gss::Status* minor, gss::Context context, gss::Buffer* token,
                      gss::Buffer* message, int* encrypted, std::uint32_t* quality) {
    const auto lock = lock_of(context);
    return gss::api.unwrap(minor, context, token, message, encrypted, quality);
}

gss::Status on_delete(gss::Status* minor, gss::Context* context, gss::Buffer* token) {
    if (GssSession* const session = context != nullptr ? GssSession::of(*context) : nullptr) {
        session->forget_context();
    }
    return gss::api.delete_sec_context(minor, context, token);
}

}  // namespace

void hook_gss(const ImportTable& table, const Loaded& libnfs) {
    const auto find = [&]<typename Function>(const char* name, Original<Function>& function) {
        function = libnfs.find<Function>(name);
        return function != nullptr && table.has(name);
    };
    // The signatures are standard, but how libnfs uses them is known only for these releases.
    if (loaded_abi() != Abi::task || !find("gss_get_mic", gss::api.get_mic) ||
        !find("gss_verify_mic", gss::api.verify_mic) || !find("gss_wrap", gss::api.wrap) ||
        !find("gss_unwrap", gss::api.unwrap) ||
        !find("gss_delete_sec_context", gss::api.delete_sec_context) ||
        !find("gss_release_buffer", gss::api.release_buffer)) {
        return;
    }
    const std::initializer_list<ImportTable::Hook> hooks{
        {"gss_delete_sec_context", on_delete},
        {"gss_get_mic", on_get_mic},
        {"gss_wrap", on_wrap},
        {"gss_unwrap", on_unwrap},
        {"gss_verify_mic", GssSession::verify_mic}};
    table.redirect(hooks);
}

}  // namespace xprtrdma::libnfs
