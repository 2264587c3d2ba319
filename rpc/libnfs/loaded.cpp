#include "rpc/libnfs/loaded.hpp"

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <string>
#include <string_view>

#include "base/fault.hpp"

namespace xprtrdma::libnfs {
namespace {

struct Found {
    std::array<dl_phdr_info, 2> images{};
    std::size_t count = 0;
};

int consider(dl_phdr_info* image, std::size_t /*size*/, void* context) {
    auto& found = *static_cast<Found*>(context);
    std::string_view name = image->dlpi_name;
    name.remove_prefix(name.rfind('/') + 1);
    // Python wheels rename the copy that they bundle to libnfs-HASH.so.
    if (name.starts_with("libnfs.so") || name.starts_with("libnfs-")) {
        found.images[found.count++] = *image;
    }
    return found.count == found.images.size() ? 1 : 0;
}

}  // namespace

const Loaded& Loaded::get() {
    // It takes no lock, which a child process might find held. Threads that race find the same.
    static constinit std::atomic<const Loaded*> known = nullptr;
    if (known == nullptr) {
        const Loaded* none = nullptr;
        const auto* const found = new Loaded;
        if (!known.compare_exchange_strong(none, found)) {
            delete found;
        }
    }
    return *known;
}

Loaded::Loaded() {
    Found found;
    dl_iterate_phdr(consider, &found);
    if (found.count == 0) {
        throw Error(ENOTSUP,
                    "cannot attach: this process has no shared libnfs, and a static one cannot be "
                    "redirected; link the program against libnfs.so");
    }
    image_ = found.images[0];
    if (found.count > 1) {
        throw Error(ENOTSUP, "cannot attach: the context may belong to %s or to %s; load only one",
                    image_.dlpi_name, found.images[1].dlpi_name);
    }
    handle_ = dlopen(image_.dlpi_name, RTLD_LAZY | RTLD_NOLOAD);
    if (handle_ == nullptr) {
        throw Error(ENOTSUP, "cannot attach: %s is in another link namespace", image_.dlpi_name);
    }
}

void* Loaded::address(const char* name) const noexcept {
    return dlsym(handle_, name);
}

void* Loaded::needed_address(const char* name) const {
    void* const function = address(name);
    if (function == nullptr) {
        throw Error(ENOTSUP, "cannot attach: %s has no %s; use libnfs 4 or later", image_.dlpi_name,
                    name);
    }
    return function;
}

void Loaded::set(nfs_context* nfs, const std::string& name, int value) const {
    if (const auto setter = find<void(nfs_context*, int)>(("nfs_set_" + name).c_str())) {
        setter(nfs, value);
    } else {
        apply_query(nfs, name + '=' + std::to_string(value));
    }
}

void Loaded::apply_query(nfs_context* nfs, const std::string& query) const {
    const std::string text = "nfs://server/path?" + query;
    void* const url =
        need<void*(nfs_context*, const char*)>("nfs_parse_url_dir")(nfs, text.c_str());
    if (url == nullptr) {
        throw Error(ENOMEM, "cannot attach: libnfs did not take %s", query.c_str());
    }
    need<void(void*)>("nfs_destroy_url")(url);
}

}  // namespace xprtrdma::libnfs
