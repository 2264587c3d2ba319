#include "rpc/api/sized.hpp"

#include "base/bytes.hpp"

namespace xprtrdma::rpc {

void check_size(std::size_t size, std::size_t first, const char* what) {
    // Far more than any struct will grow to: a size beyond it was never set.
    constexpr std::size_t largest = 4 * kib;
    if (size < first || size > largest) {
        throw Error(EINVAL, "%s has size %zu; set that field to the struct's sizeof", what, size);
    }
}

void check_nothing_newer(const void* given, std::size_t size, std::size_t ours, const char* what) {
    const Bytes rest =
        Bytes(static_cast<const std::byte*>(given), size).subspan(std::min(ours, size));
    if (std::any_of(rest.begin(), rest.end(), [](std::byte b) { return b != std::byte{0}; })) {
        throw Error(E2BIG, "%s uses fields that this libxprtrdma lacks; upgrade it", what);
    }
}

}  // namespace xprtrdma::rpc
