#pragma once

// One spelling for the calls that libnfs 6 changed.

#include <poll.h>
#include <sys/time.h>

#include <cstdint>
#include <cstring>
#include <span>

#include <nfsc/libnfs.h>

namespace test {

#ifdef LIBNFS_API_V2
constexpr bool libnfs6 = true;
#else
constexpr bool libnfs6 = false;
#endif

/// libnfs 4 cannot write 4 KiB in NFSv4, even on TCP. libnfs 5 is the first to define this macro.
#if defined(LIBNFS_API_V2) || defined(LIBNFS_FEATURE_MULTITHREADING)
constexpr bool speaks_nfs4 = true;
#else
constexpr bool speaks_nfs4 = false;
#endif

/// One asynchronous READ or WRITE, which must stay where it is until it is done.
struct Transfer {
    bool done = true;
    int result = 0;
    /// Where the data of libnfs 4 or 5 is to be copied, if anywhere.
    char* copy_to = nullptr;

    static void finish(int result, nfs_context* /*nfs*/, void* data, void* context) {
        auto& transfer = *static_cast<Transfer*>(context);
        if (transfer.copy_to != nullptr && result > 0) {
            std::memcpy(transfer.copy_to, data, static_cast<std::size_t>(result));
        }
        transfer.done = true;
        transfer.result = result;
    }

    int read(nfs_context* nfs, nfsfh* file, std::span<char> into, std::uint64_t offset) {
#ifdef LIBNFS_API_V2
        *this = {false};
        return nfs_pread_async(nfs, file, into.data(), into.size(), offset, finish, this);
#else
        *this = {false, 0, into.data()};
        return nfs_pread_async(nfs, file, offset, into.size(), finish, this);
#endif
    }

    int write(nfs_context* nfs, nfsfh* file, std::span<const char> from, std::uint64_t offset) {
        *this = {false};
#ifdef LIBNFS_API_V2
        return nfs_pwrite_async(nfs, file, from.data(), from.size(), offset, finish, this);
#else
        return nfs_pwrite_async(nfs, file, offset, from.size(), from.data(), finish, this);
#endif
    }
};

inline int read_at(nfs_context* nfs, nfsfh* file, std::span<char> into, std::uint64_t offset) {
#ifdef LIBNFS_API_V2
    return nfs_pread(nfs, file, into.data(), into.size(), offset);
#else
    return nfs_pread(nfs, file, offset, into.size(), into.data());
#endif
}

inline int write_at(nfs_context* nfs, nfsfh* file, std::span<const char> from,
                    std::uint64_t offset) {
#ifdef LIBNFS_API_V2
    return nfs_pwrite(nfs, file, from.data(), from.size(), offset);
#else
    return nfs_pwrite(nfs, file, offset, from.size(), from.data());
#endif
}

/// One turn of an application's own event loop. Returns what nfs_service does.
inline int turn(nfs_context* nfs, int timeout_ms, decltype(&poll) wait_for = poll) {
    pollfd wait{nfs_get_fd(nfs), static_cast<short>(nfs_which_events(nfs)), 0};
    wait_for(&wait, 1, timeout_ms);
    return nfs_service(nfs, wait.revents);
}

}  // namespace test
