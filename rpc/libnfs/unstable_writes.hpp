#pragma once

#include <boost/icl/interval_set.hpp>
#include <map>
#include <string>

#include "rpc/binding/nfs/outline.hpp"

namespace xprtrdma::libnfs {

/// Under `async`, which bytes of each file the server has not yet promised to keep.
///
/// A server that may have lost such bytes changes the verifier in its replies (RFC 1813 §3.3.7).
/// The kernel's client then writes them again from its page cache. libnfs has none, and never
/// compares verifiers, so all that can be done is to fail the file's COMMITs until the program has
/// written those bytes again itself. Files are named by their handles. Every member may throw
/// std::bad_alloc.
class UnstableWrites {
public:
    void note_write(const std::string& handle, std::uint64_t offset,
                    const rpc::nfs::IoResult& result);
    /// A COMMIT is about to be sent. It covers the writes that have been answered so far, and no
    /// later one. Returns a number for end_commit().
    std::uint64_t begin_commit(const std::string& handle, const rpc::nfs::Io& commit);
    /// The server has answered it with this verifier. Throws Error if the file may have lost data.
    void end_commit(const std::string& handle, std::uint64_t number, std::uint64_t verifier);

private:
    using Ranges = boost::icl::interval_set<std::uint64_t>;

    struct File {
        void note_verifier(std::uint64_t latest);

        /// The one with which `written` and `committing` were answered.
        std::uint64_t verifier = 0;
        /// No COMMIT has been sent for these.
        Ranges written;
        /// The COMMIT with the number `last_commit` covers these.
        Ranges committing;
        std::uint64_t last_commit = 0;
        Ranges lost;
    };

    std::map<std::string, File> files_;
    std::uint64_t commits_ = 0;
};

}  // namespace xprtrdma::libnfs
