#pragma once

// What the library knows about libnfs's binary interface, so that it builds without libnfs's
// headers. The tests compare these layouts with the headers of each version.

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

struct nfs_context;
struct rpc_context;

namespace xprtrdma::libnfs {

/// The families of releases whose internal functions have known signatures.
enum class Abi : std::uint8_t {
    unknown,
    /// libnfs 4 and 5. Calls start in rpc_*_async, and a READ's callback gets a pointer.
    async,
    /// libnfs 6 to 8. Calls start in rpc_*_task, and a READ fills the application's buffer.
    task,
};

/// libnfs raises the number in its soname when a signature changes, so a number that is not listed
/// here says nothing about any function, even one with a familiar name.
Abi abi_of(std::string_view soname) noexcept;
/// That of this process's libnfs. Throws Error if there is none.
Abi loaded_abi();

/// Sets "nfsport" or "autoreconnect", and returns what it was; none if this release keeps it where
/// it cannot be found. Throws Error.
std::optional<int> exchange_setting(nfs_context* nfs, const char* name, int value);
/// Where a context keeps the XID of its next call; null if that cannot be found. Throws Error.
std::uint32_t* next_xid_of(rpc_context* rpc);
/// The most data that libnfs reads from its socket in one reply. Throws Error.
std::size_t longest_read();

/// The start of an rpc_pdu, and an rpc_queue, of Abi::async.
struct QueuedPdu {
    QueuedPdu* next;
    std::uint32_t xid;
};
struct PduQueue {
    QueuedPdu* head;
    QueuedPdu* tail;
};

/// The calls that a context of Abi::async is yet to write, given where it keeps its next XID.
PduQueue& outqueue_of(std::uint32_t* next_xid) noexcept;

/// A variable-length opaque, as libnfs decodes it.
struct Opaque {
    std::uint32_t length;
    void* data;
};

/// A successful READ3res of Abi::async.
struct Read3Result {
    /// The status and the file's attributes.
    std::array<std::uint64_t, 13> before;
    std::uint32_t count;
    std::uint32_t eof;
    Opaque data;
};

/// An nfs_resop4 of Abi::async. Only a successful READ has `read_data`.
struct OperationResult {
    std::uint32_t operation;
    /// Padding, the status and eof.
    std::array<std::uint32_t, 5> before;
    Opaque read_data;
    /// The rest of the union.
    std::array<std::uint64_t, 15> after;
};

/// A COMPOUND4res of Abi::async.
struct CompoundResult {
    std::uint32_t status;
    Opaque tag;
    std::uint32_t count;
    OperationResult* operations;
};

/// The data in the decoded reply to a READ of this NFS version, or null if it holds no READ.
Opaque* read_data_of(void* result, std::uint32_t nfs_version) noexcept;

}  // namespace xprtrdma::libnfs
