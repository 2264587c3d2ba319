#pragma once

#include <link.h>

#include <string>

struct nfs_context;
struct rpc_context;

namespace xprtrdma::libnfs {

/// The shared libnfs of this process. It is found at run time, since its soname changes with every
/// release and a program may load it late, through a module.
class Loaded {
public:
    /// Keeps it loaded for good. Throws Error unless there is exactly one.
    static const Loaded& get();

    /// Null if this libnfs has no such function.
    template <typename Function>
    Function* find(const char* name) const noexcept {
        return reinterpret_cast<Function*>(address(name));
    }
    /// Throws Error instead.
    template <typename Function>
    Function* need(const char* name) const {
        return reinterpret_cast<Function*>(needed_address(name));
    }

    [[nodiscard]] rpc_context* context_of(nfs_context* nfs) const {
        return need<rpc_context*(nfs_context*)>("nfs_get_rpc_context")(nfs);
    }
    /// Sets a number such as "nfsport" as a URL would. Throws Error.
    void set(nfs_context* nfs, const std::string& name, int value) const;
    /// Gives the context what follows a URL's question mark. Throws Error.
    void apply_query(nfs_context* nfs, const std::string& query) const;

    [[nodiscard]] const dl_phdr_info& image() const noexcept { return image_; }

private:
    Loaded();
    [[nodiscard]] void* address(const char* name) const noexcept;
    [[nodiscard]] void* needed_address(const char* name) const;

    dl_phdr_info image_{};
    void* handle_ = nullptr;
};

}  // namespace xprtrdma::libnfs
