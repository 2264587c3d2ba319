#pragma once

#include <filesystem>

#include "base/counters.hpp"
#include "base/descriptor.hpp"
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
    /// be read however it ends. Throws Error.
    Report(const Plan& plan, bool keep_figures);
    ~Report();

    [[nodiscard]] const std::filesystem::path& folder() const noexcept { return folder_; }
    [[nodiscard]] std::filesystem::path figures_folder() const { return folder_ / "figures"; }

    /// How many events one of the folder's files has counted.
    [[nodiscard]] std::uint64_t count(const std::string& file) const;

    struct Sums {
        Counters counters;
        std::uint64_t tcp_fallbacks = 0;
    };
    /// Adds up the figures of the processes that have ended, and removes their files.
    void collect();
    /// Those sums, and the figures so far of the processes that still run.
    Sums sums();

private:
    std::filesystem::path outer_folder_;
    Descriptor lock_;
    std::filesystem::path folder_;
    Sums collected_;
};

}  // namespace xprtrdma::run
