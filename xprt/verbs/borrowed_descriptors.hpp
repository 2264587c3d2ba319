#pragma once

// librdmacm opens each device once for the whole process, and goes on using that descriptor in a
// child. A child may have closed it, and have a file of its own under the same number, to which
// librdmacm would then write its commands. Both functions need a ForkLock, and throw Error.

namespace xprtrdma::xprt::verbs {

/// librdmacm has this descriptor of a device.
void note_borrowed(int fd);
/// Call it before anything that makes librdmacm use a device.
void check_borrowed();

}  // namespace xprtrdma::xprt::verbs
