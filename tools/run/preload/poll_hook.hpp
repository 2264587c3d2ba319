#pragma once

namespace xprtrdma::run {

/// From now on, the program's poll() on one descriptor goes through xprtrdma_nfs_poll. Throws
/// Error.
void redirect_poll();

}  // namespace xprtrdma::run
