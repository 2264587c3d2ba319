#pragma once

// A transport between the model's server and an upper layer that checks how every call ends.

#include "tests/xprt/server.hpp"
#include "xprt/requester/transport.hpp"

namespace model {

using xprt::Resend;

/// What a test asks of one call.
struct Order {
    Shape shape{};
    /// Room for the result, and for the rest of the reply; 0 for just what the shape needs.
    std::uint32_t destination = 0;
    std::uint32_t max_reply = 0;
    /// The message and the destination are each cut into this many pieces, `gap` bytes apart. The
    /// first lies `offset` bytes into a page.
    std::uint32_t pieces = 1;
    std::uint32_t gap = 8;
    std::uint32_t offset = 0;
    bool registered = false;
    Duration timeout{};
    Resend resend = Resend::transport;
    bool times_out_at_timeo = true;
    bool more = false;
    /// 0 for a new one.
    std::uint32_t xid = 0;
    xprt::History history{};
    /// Its memory is registered as a dma-buf.
    bool dmabuf = false;
    /// The upper layer copies, pins and unpins for it. Needs one piece.
    bool staged = false;
};

struct Job {
    static constexpr int unfinished = -1;

    Order order;
    std::uint32_t xid = 0;
    Time submitted;
    Time ended;
    /// The errno of submit, or of the completion.
    int code = unfinished;
    std::string text;
    /// Until it is recycled.
    const xprt::Call* call = nullptr;
    xprt::History history;
    bool handed_back = false;
    bool cancelled = false;
    /// As it ended, before a later call could take its XID.
    bool refused = false;
    unsigned sends = 0;
    /// The serial and the port of the link that it was last sent on.
    unsigned last_link = 0;
    unsigned last_port = 0;
    std::set<unsigned> links;
    bool sent_twice_on_a_link = false;
    /// Every key that a Send has named for it.
    std::vector<std::uint32_t> keys;
    /// What its last Send lent under standing keys, which are not among those.
    Pieces standing_pieces;

    std::unique_ptr<std::byte, void (*)(void*)> storage{nullptr, std::free};
    MutableBytes memory;
    std::vector<iovec> message;
    std::vector<iovec> destination;
    /// For a staged call: what its thread does when it next has the lock. Empty while it sleeps.
    std::function<void()> next_step;

    [[nodiscard]] bool says(const char* words) const { return text.find(words) != text.npos; }
};

class Rig : xprt::Upper {
public:
    Rig();
    ~Rig() override;

    /// Makes the transport from `settings`, without running it.
    void start(unsigned paths = 1);
    /// Starts it, and has one call answered on each path, so that the grants are known.
    void open(unsigned paths = 1);
    Job& submit(const Order& order = {});
    void cancel(Job& job);
    /// The errno of an attempt to deregister the memory of a job that registered it.
    int deregister(const Job& job);
    /// Gives the lock to the thread of a job in `unlocked`.
    void relock(Job& job);
    /// The same until there is none.
    void relock_all();
    void accept_callbacks();
    void close();

    /// Calls process() if a descriptor, the timer or the wakeup would have woken the owner.
    bool wake();
    /// Runs the devices and the owner until neither has work. The server and the clock stand still.
    void settle();
    /// Also answers calls, until none is left to answer.
    void serve();
    /// Moves the clock from timer to timer, settling and then calling `each` at every stop.
    void pass(
        Duration time, const std::function<void()>& each = [] {});
    /// What must hold between any two steps.
    void check() const;

    [[nodiscard]] Link& link(std::size_t index = 0) const { return *fabric.links.at(index); }
    [[nodiscard]] Counters counters() const { return transport->counters(); }

    xprt::Settings settings;
    Clock clock;
    Server server;
    Fabric fabric{server};
    Process process{fabric, clock};
    Wakeup wakeup;
    std::optional<xprt::Transport> transport;

    /// Whether start() gives all paths the same route.
    bool one_route = false;
    /// Whether settle() reports send-queue completions.
    bool acknowledges = true;
    /// Runs inside each completion and, with null, inside each callback from the server.
    std::function<void(Job*)> inside = [](Job*) {};
    std::deque<Job> jobs;
    /// Submitted and not yet completed.
    std::vector<Job*> unfinished;
    /// Staged jobs whose threads are preparing, finishing or reading a reply, without the lock.
    std::vector<Job*> unlocked;
    /// Whether those wait for relock(). If not, they go on as soon as they can.
    bool slow_threads = false;
    unsigned wakes = 0;

private:
    /// Reused, as the real upper layer's are.
    struct Record : xprt::Call {
        Job* job = nullptr;
    };

    void complete(xprt::Call& call) noexcept override;
    void resume(xprt::Call& call) noexcept override;
    void recycle(xprt::Call& call) noexcept override;
    std::size_t answer(Bytes call, MutableBytes reply) noexcept override;

    void enqueue(Record& record, bool prepared);
    void unlock(Job& job, std::function<void()> next_step);
    void note_call(Link& on, const Message& message);
    void check_refusal(int code, bool in_use);
    static void check_dmabuf(const Job& job, const Link& on, const Message& message);
    void check_drop(const Link& link) const;
    [[nodiscard]] bool was_refused(const Job& job) const;
    [[nodiscard]] bool may_lack_segments(const Job& job) const;
    void check_fence(const Job& job, const xprt::Outcome& outcome) const;
    void check_failure(const Job& job) const;
    void give_up_memory(Job& job);

    std::deque<Record> records_;
    std::vector<Record*> free_records_;
    /// Submitted and not yet recycled.
    std::vector<Job*> held_;
    std::uint32_t next_xid_ = 0xfffffff0;
    /// The XID that is being submitted or cancelled, until a completion runs.
    std::optional<std::uint32_t> acting_on_;
    bool closed_ = false;
};

inline constexpr auto strategies = {mr::StrategyWanted::frwr, mr::StrategyWanted::fmr,
                                    mr::StrategyWanted::prereg, mr::StrategyWanted::bounce};
constexpr Order read_in_place{.shape = {.result = 8192}, .registered = true};

}  // namespace model
