#pragma once

#include "rpc/client/submission.hpp"
#include "rpc/publish/files.hpp"
#include "rpc/publish/write_budget.hpp"
#include "xprt/requester/transport.hpp"

namespace xprtrdma::rpc {

/// Keeps one transport's figures, and decides when xprtrdma-stat gets a snapshot of them.
///
/// Each change is written at once while the WriteBudget lasts, and otherwise when the transport's
/// timer next expires. An idle transport may not be run again for long, so a snapshot that shows an
/// unfinished call is replaced as the last call ends, whatever the budget: it would look stalled.
class Publisher final : public xprt::Monitor {
public:
    /// Null if the options do not ask for one, or if there is no room for the figures.
    static std::unique_ptr<Publisher> open(const xprt::RoutePlan& routes, const Options& options);

    Publisher(std::unique_ptr<publish::Lease> lease, const xprt::RoutePlan& routes);
    ~Publisher();

    std::span<Counters> counters() noexcept override { return figures_.counters; }
    Time refresh(const xprt::Transport& transport, std::size_t unfinished) noexcept override;
    void note_event(const xprt::Transport& transport) noexcept override;
    void note_silence(bool silent) noexcept override { figures_.not_responding = silent ? 1 : 0; }

    void note_connected(const xprt::Transport& transport, std::size_t path) noexcept;
    /// Counts a call that has ended.
    void count(const Submission& call, const xprtrdma_reply& reply) noexcept;

private:
    /// Compared with the last snapshot's, to tell cheaply whether the figures have changed.
    struct Summary {
        Counters counters;
        std::uint64_t unfinished = 0;
        std::uint64_t queued = 0;
        std::uint64_t connections = 0;
        std::uint64_t not_responding = 0;
    };

    [[nodiscard]] Summary summarise(const xprt::Transport& transport,
                                    std::size_t unfinished) const noexcept;
    void write_or_defer(const xprt::Transport& transport, std::size_t unfinished) noexcept;
    publish::ProcedureFigures& row_for(const CallShape& shape) noexcept;
    publish::ProcedureFigures& find_row(const CallShape& shape, std::uint32_t procedure) noexcept;
    void count_failure(const Submission& call) noexcept;
    void note_error(const Fault& fault) noexcept;

    const std::unique_ptr<publish::Lease> lease_;
    publish::Figures& figures_;
    publish::WriteBudget budget_;
    /// As of the last snapshot.
    Summary written_;
    /// When the snapshot that had to wait is due; `never` if none waits.
    Time deferred_until_ = never;
    /// How many connections had failed, or calls timed out, when that was last looked at.
    std::uint64_t connection_errors_ = 0;
    /// The row that was last used, by procedure number.
    std::array<publish::ProcedureFigures*, 32> recent_rows_{};
};

}  // namespace xprtrdma::rpc
