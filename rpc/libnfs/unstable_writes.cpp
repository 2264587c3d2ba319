#include "rpc/libnfs/unstable_writes.hpp"

#include <cerrno>
#include <cinttypes>

#include "base/fault.hpp"

namespace xprtrdma::libnfs {

void UnstableWrites::File::note_verifier(std::uint64_t latest) {
    if (latest != verifier) {
        lost += written;
        lost += committing;
        written.clear();
        committing.clear();
        verifier = latest;
    }
}

void UnstableWrites::note_write(const std::string& handle, std::uint64_t offset,
                                const rpc::nfs::IoResult& result) {
    if (!result.unstable && !files_.contains(handle)) {
        return;
    }
    File& file = files_[handle];
    file.note_verifier(result.verifier);
    const auto range = Ranges::interval_type::right_open(offset, offset + result.count);
    if (result.unstable) {
        file.written += range;
    }
    file.lost -= range;
}

std::uint64_t UnstableWrites::begin_commit(const std::string& handle, const rpc::nfs::Io& commit) {
    const auto found = files_.find(handle);
    // libnfs commits whole files. A program's own COMMIT of a part is checked, but settles nothing.
    if (found == files_.end() || commit.offset != 0 || commit.count != 0) {
        return 0;
    }
    File& file = found->second;
    file.committing += file.written;
    file.written.clear();
    return file.last_commit = ++commits_;
}

void UnstableWrites::end_commit(const std::string& handle, std::uint64_t number,
                                std::uint64_t verifier) {
    const auto found = files_.find(handle);
    if (found == files_.end()) {
        return;
    }
    File& file = found->second;
    file.note_verifier(verifier);
    if (!file.lost.empty()) {
        throw Error(EIO,
                    "cannot flush a file: the server restarted or had a write error, and may have "
                    "lost %" PRIu64 " bytes between offsets %" PRIu64 " and %" PRIu64
                    "; write them again, and leave out async to prevent this",
                    std::uint64_t{boost::icl::length(file.lost)}, boost::icl::lower(file.lost),
                    boost::icl::upper(file.lost));
    }
    if (number == file.last_commit) {
        file.committing.clear();
    }
    if (file.written.empty() && file.committing.empty()) {
        files_.erase(found);
    }
}

}  // namespace xprtrdma::libnfs
