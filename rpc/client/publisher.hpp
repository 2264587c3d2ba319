#pragma once

#include "rpc/client/submission.hpp"
#include "rpc/publish/figures.hpp"
#include "xprt/requester/transport.hpp"

namespace xprtrdma::rpc {

/// Keeps one transport's figures where xprtrdma-stat finds them. It only writes to memory.
class Publisher final : public xprt::Monitor {
public:
    /// Null if the options do not ask for one, or if there is no room for the figures.
    static std::unique_ptr<Publisher> open(const xprt::RoutePlan& routes, const Options& options);

    Publisher(publish::Figures& figures, const xprt::RoutePlan& routes);
    ~Publisher();

    std::span<Counters> counters() noexcept override { return figures_.counters; }
    void refresh(const xprt::Transport& transport) noexcept override;
    void note_silence(bool silent) noexcept override { figures_.not_responding = silent ? 1 : 0; }

    void note_connected(const xprt::Transport& transport, std::size_t path) noexcept;
    /// Counts a call that has ended.
    void count(const Submission& call, const xprtrdma_reply& reply) noexcept;

private:
    publish::ProcedureFigures& row_for(const CallShape& shape) noexcept;
    publish::ProcedureFigures& find_row(const CallShape& shape, std::uint32_t procedure) noexcept;
    void count_failure(const Submission& call) noexcept;
    void refresh_in_outage(const xprt::Transport& transport) noexcept;
    void note_error(const Fault& fault) noexcept;

    publish::Figures& figures_;
    /// How many connections had failed, or calls timed out, when that was last looked at.
    std::uint64_t connection_errors_ = 0;
    /// The row that was last used, by procedure number.
    std::array<publish::ProcedureFigures*, 32> recent_rows_{};
};

}  // namespace xprtrdma::rpc
