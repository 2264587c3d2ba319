#include "xprt/verbs/borrowed_descriptors.hpp"

#include <algorithm>
#include <cerrno>
#include <set>
#include <utility>

#include "base/fault.hpp"
#include "base/fork.hpp"

namespace xprtrdma::xprt::verbs {
namespace {

struct Borrowed {
    std::set<int> descriptors;
    /// Whether this process has made them or checked them.
    bool checked = true;
    /// librdmacm itself closes the descriptor of a device that has been removed.
    AfterFork forget_closed{[this] {
        if (std::exchange(checked, false)) {
            std::erase_if(descriptors, [](int fd) { return !is_ours(fd); });
        }
    }};
};

/// Never freed, since threads may use it while the process exits.
Borrowed* borrowed = nullptr;

}  // namespace

void note_borrowed(int fd) {
    if (borrowed == nullptr) {
        borrowed = new Borrowed;
    }
    mark_as_ours(fd);
    borrowed->descriptors.insert(fd);
}

void check_borrowed() {
    if (borrowed == nullptr || borrowed->checked) {
        return;
    }
    if (!std::ranges::all_of(borrowed->descriptors, is_ours)) {
        throw Error(EBADF,
                    "cannot use RDMA: this child process has closed a descriptor that librdmacm "
                    "opened in its parent; leave those open, or call exec first");
    }
    borrowed->checked = true;
}

}  // namespace xprtrdma::xprt::verbs
