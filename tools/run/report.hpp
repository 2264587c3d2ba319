#pragma once

#include <filesystem>

#include "base/counters.hpp"
#include "base/descriptor.hpp"
#include "base/fault.hpp"
#include "base/immovable.hpp"
#include "tools/run/plan.hpp"

namespace xprtrdma::run {

/// The folder through which the program's processes tell the launcher what they have used.
///
/// A process may have become another user by then, so anyone may write there. Only those who have
/// the program's environment can find it, since it has a random name in a folder that others cannot
/// list.
class Report : Immovable {
public:
    /// With `keep_figures`, each process links its published figures into the folder. They can then
    /// be read however it ends. Throws Error only if the user has named a folder that is missing or
    /// forbidden. After any other failure the program is to run without a report.
    Report(const Plan& plan, bool keep_figures);
    ~Report();

    [[nodiscard]] const std::filesystem::path& folder() const noexcept { return folder_; }
    [[nodiscard]] std::filesystem::path figures_folder() const { return folder_ / "figures"; }

    /// Why the report is missing; empty if it is there.
    [[nodiscard]] std::string trouble() const;
    /// Whether a file that a process removes on use is still there.
    [[nodiscard]] bool unused(const std::string& file) const;

    struct Sums {
        std::uint64_t contexts = 0;
        Counters counters;
        std::uint64_t tcp_fallbacks = 0;
        /// Whether a process had no room for its figures.
        bool incomplete = false;
    };
    /// Adds up the figures of the processes that have ended, and removes their files.
    void collect();
    /// Those sums, and the figures so far of the processes that still run.
    Sums sums();

private:
    void make(const Plan& plan, bool keep_figures);

    std::filesystem::path outer_folder_;
    Descriptor lock_;
    std::filesystem::path folder_;
    Fault fault_;
    Sums collected_;
};

}  // namespace xprtrdma::run
