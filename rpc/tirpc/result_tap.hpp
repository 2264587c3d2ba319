#pragma once

#include <rpc/rpc.h>

#include <vector>

#include "base/immovable.hpp"
#include "rpc/binding/rules.hpp"

namespace xprtrdma::rpc::tirpc {

/// Fills a call's destination over TCP, as the server would over RDMA. It stands between the
/// program's XDR routine and libtirpc's stream, and watches for the eligible result to go by.
class ResultTap : Immovable {
public:
    ResultTap(const Binding& binding, std::uint32_t procedure, const iovec& destination,
              xdrproc_t decode, void* results) noexcept
        : binding_(binding),
          procedure_(procedure),
          destination_(destination),
          decode_(decode),
          results_(results) {}

    /// To give to clnt_call in place of `decode`, with the tap in place of `results`.
    static xdrproc_t routine() noexcept;

private:
    static bool_t run(XDR* stream, ResultTap* tap);
    static ResultTap& of(XDR* tapped) noexcept {
        return *static_cast<ResultTap*>(tapped->x_private);
    }

    bool get_bytes(char* into, u_int length) noexcept;
    bool seek(u_int position) noexcept;
    [[nodiscard]] bool at_result(u_int length) const noexcept;

    const Binding& binding_;
    std::uint32_t procedure_;
    iovec destination_;
    xdrproc_t decode_;
    void* results_;

    XDR* stream_ = nullptr;
    /// The results so far, until the eligible one has been found.
    std::vector<std::byte> seen_;
    bool found_ = false;
};

}  // namespace xprtrdma::rpc::tirpc
