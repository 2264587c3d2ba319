// xprtrdma-stat: shows the figures that running processes publish.

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <climits>
#include <thread>

#include "rpc/publish/folder.hpp"
#include "tools/complain.hpp"
#include "tools/stat/formats.hpp"
#include "tools/stat/search.hpp"

using namespace xprtrdma;
using namespace xprtrdma::stats;

namespace {

constexpr const char* tool = "xprtrdma-stat";
constexpr int failed = 1;
constexpr int bad_usage = 2;

struct Request : Search {
    bool json = false;
    bool prometheus = false;
    bool mountstats = false;
    /// Seconds; 0 for one report.
    double interval = 0;
    std::uint64_t count = UINT64_MAX;
};

/// Returns nothing if the command line needs no report, as with --help.
std::optional<Request> parse(int argc, char** argv) {
    CLI::App app("Shows the NFS calls of this user's running programs.", tool);
    app.footer("A program publishes its figures under xprtrdma-run, or with the option publish.");
    app.set_version_flag("--version", XPRTRDMA_VERSION);
    Request request;
    auto* const all = app.add_flag("--all", request.all_users, "Every user's jobs; for root");
    app.add_option("--pid", request.pid, "Only this process or, if it has no figures, its children")
        ->check(CLI::Range(1, INT_MAX).description(""))
        ->type_name("PID")
        ->excludes(all);
    auto* const json = app.add_flag("--json", request.json, "One line of JSON for each report");
    auto* const prometheus =
        app.add_flag("--prometheus", request.prometheus, "Prometheus's text format")
            ->excludes(json);
    app.add_flag("--mountstats", request.mountstats, "The form of /proc/self/mountstats")
        ->excludes(json, prometheus);
    const std::map<std::string, double> units{{"ms", 0.001}, {"s", 1}, {"m", 60}};
    app.add_option("INTERVAL", request.interval, "Seconds between reports; else there is one")
        ->transform(CLI::AsNumberWithUnit(units).description(""))
        ->type_name("");
    app.add_option("COUNT", request.count, "How many reports; else until interrupted")
        ->check(CLI::Range(1, INT_MAX).description(""))
        ->type_name("");
    try {
        app.parse(argc, argv);
    } catch (const CLI::Success& answer) {
        app.exit(answer);
        return {};
    }
    if (app.count("INTERVAL") == 0) {
        request.count = 1;
    } else if (!(request.interval >= 0.01 && request.interval <= 86400)) {
        throw CLI::ValidationError("INTERVAL", "it takes 0.01 to 86400 seconds");
    }
    return request;
}

std::string nothing_found(const Request& request) {
    return (request.pid         ? "process " + std::to_string(*request.pid) + " has no figures"
            : request.all_users ? "no user has figures"
                                : "this user has no figures") +
           " in " + publish::shared_folder().native() +
           "; a running program has them under xprtrdma-run, or with XPRTRDMA_OPTIONS=publish";
}

void report(const Request& request) {
    if (request.all_users && geteuid() != 0) {
        throw Error(EPERM, "only root can read every user's figures; use sudo, or leave out --all");
    }
    Jobs before;
    auto next = std::chrono::steady_clock::now();
    for (std::uint64_t done = 0; done < request.count; ++done) {
        std::this_thread::sleep_until(next);
        next = std::chrono::steady_clock::now() +
               std::chrono::milliseconds(std::lround(1000 * request.interval));
        const auto [jobs, cut_short] = find_jobs(request);
        for (const uid_t uid : cut_short) {
            tools::complain(tool,
                            fmt::format("only {} transports of user {} are shown; run this as "
                                        "that user to see all",
                                        max_figures_of_a_user, uid));
        }
        if (jobs.empty() && request.pid) {
            if (done > 0) {
                return;
            }
            throw std::runtime_error(nothing_found(request));
        }
        const bool table = !request.json && !request.prometheus && !request.mountstats;
        if (table && jobs.empty() && (done == 0 || !before.empty())) {
            tools::complain(tool, nothing_found(request));
        }
        const std::string text = table                ? as_table(jobs, before)
                                 : request.json       ? as_json(jobs)
                                 : request.prometheus ? as_prometheus(jobs)
                                                      : as_mountstats(jobs);
        if (std::fputs(text.c_str(), stdout) == EOF || std::fflush(stdout) == EOF) {
            throw Error(errno, "cannot write the report: %s", describe(errno));
        }
        before = jobs;
    }
}

}  // namespace

int main(int argc, char** argv) {
    try {
        if (const std::optional<Request> request = parse(argc, argv)) {
            report(*request);
        }
        return 0;
    } catch (const CLI::ParseError& error) {
        tools::complain(tool, std::string(error.what()) + "; see --help");
        return bad_usage;
    } catch (const std::exception& error) {
        tools::complain(tool, error.what());
        return failed;
    }
}
