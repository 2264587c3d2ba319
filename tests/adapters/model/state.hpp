#pragma once

// What the model knows of each verbs object. One lock guards it all.

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <cerrno>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tests/adapters/model/control.h"
#include "tests/adapters/model/rules.hpp"

/// Defines a function of control.h, or one that takes the place of rdma-core's.
#define EXPORTED extern "C" ADAPTER_API

/// rdma-core's own function. Without a version, the lookup can find one for an older interface.
#define REAL(function, version) \
    reinterpret_cast<decltype(&(function))>(dlvsym(RTLD_NEXT, #function, version))

namespace adapter {

struct Context {
    /// The software device's own functions.
    ibv_context_ops real{};
    decltype(verbs_context::query_port) real_query_port = nullptr;
    bool rxe = false;
    /// It was opened by this process's parent.
    bool inherited = false;
    /// The kernel's async_fd. The application sees an epoll set of this and `raised_fd`.
    int kernel_fd = -1;
    /// An eventfd that is readable while `raised` holds an event.
    int raised_fd = -1;
    std::deque<ibv_async_event> raised;
    /// Where the memory of queues is pinned.
    ibv_pd* queue_domain = nullptr;
};

struct Region {
    adapter_region seen{};
    /// Where the processor can reach its first byte.
    std::byte* memory = nullptr;
    /// The model's own mapping of a dma-buf.
    std::span<std::byte> mapping;

    [[nodiscard]] bool holds(std::uint64_t address, std::uint64_t length) const;
};

struct Window {
    /// The queue pair that it is bound to, if any.
    ibv_qp* owner = nullptr;
    std::uint32_t key = 0;
    ibv_mw_bind_info range{};
    unsigned binds = 0;
};

/// A request whose slot has not come back.
struct Request {
    /// Its wr_id on the software device, by which its completion is recognised.
    std::uint64_t serial = 0;
    std::uint64_t wr_id = 0;
    bool read = false;
    /// The status that it must complete with, if the model has failed it.
    std::optional<ibv_wc_status> failure;
};

/// A Send that the adapter may not have read yet, and what it held when it was posted.
struct UnreadSend {
    std::uint64_t serial = 0;
    ibv_sge source{};
    std::vector<std::byte> bytes;
};

struct QueuePair {
    ibv_qp* qp = nullptr;
    ibv_qp_cap granted{};
    ibv_mr* locked = nullptr;
    std::deque<Request> sends;
    std::deque<Request> receives;
    std::deque<UnreadSend> unread;
    /// A request has failed, or the queue pair was moved to the error state.
    bool failed = false;
    /// rdma_disconnect was called while it worked.
    bool closing = false;
    /// Requests are taken, and never run.
    bool silent = false;
    /// Events of the model's own that have been read and not acknowledged.
    unsigned unacknowledged = 0;
    /// Set when it connects or accepts. The ports are the local one and the peer's.
    rdma_cm_id* id = nullptr;
    std::pair<std::uint16_t, std::uint16_t> ports;
    /// The other end, if that is in this process.
    QueuePair* peer = nullptr;
};

struct CompletionQueue {
    ibv_mr* locked = nullptr;
    /// The queue pairs that use it, by number.
    std::map<std::uint32_t, QueuePair*> users;
};

/// Keys are unique only within a device.
using Key = std::pair<ibv_device*, std::uint32_t>;

/// What adapter_reset() starts afresh.
struct Trial {
    adapter_profile profile{};
    adapter_counts counts{};
    std::map<std::string, std::uint64_t> violations;
    bool tolerant = false;
    std::set<std::string> ports_down;
    int reject_reason = 0;
    unsigned rejects_left = 0;
};

struct State : Trial {
    std::map<ibv_context*, Context> contexts;
    /// By lkey. On the software devices, a region's rkey is the same.
    std::map<Key, Region> regions;
    /// By the upper 24 bits of the key, which a bind does not change.
    std::map<Key, Window> windows;
    std::map<ibv_cq*, CompletionQueue> completion_queues;
    std::map<ibv_qp*, QueuePair> queue_pairs;
    /// Those that have called rdma_connect and have had no answer.
    std::set<rdma_cm_id*> connecting;
    std::uint64_t last_serial = 0;
    std::uint64_t queue_bytes = 0;
};

/// Holds the lock, which is recursive. Nothing may block under it.
class Lock {
public:
    Lock();

private:
    std::unique_lock<std::recursive_mutex> held_;
};

/// Only under a Lock.
State& state();

/// A null name means the environment's. An unknown one ends the process.
const adapter_profile& find_profile(const char* name);

/// The entry of a map, or null.
template <typename Map>
typename Map::mapped_type* find(Map& map, const typename Map::key_type& key) {
    const auto found = map.find(key);
    return found != map.end() ? &found->second : nullptr;
}

/// How a verb that returns a pointer fails.
inline std::nullptr_t fail_with(int code) {
    errno = code;
    return nullptr;
}

}  // namespace adapter
