// The form of the kernel's /proc/self/mountstats, with a mount for each job and version of NFS.

#include <fmt/format.h>

#include <algorithm>

#include "base/printable.hpp"
#include "tools/stat/formats.hpp"

namespace xprtrdma::stats {
namespace {

/// mountstats wants a row for each, even if it was never called.
std::vector<std::uint32_t> procedures_of(std::uint32_t version) {
    using Row = publish::ProcedureFigures;
    if (version == 4) {
        return {0, Row::nfs4_read, Row::nfs4_write, 1};
    }
    std::vector<std::uint32_t> numbers;
    for (std::uint32_t number = 0; number < nfs3_procedures; ++number) {
        numbers.push_back(number);
    }
    return numbers;
}

std::string mount_block(const Job::Id& id, const Job& job, std::uint32_t version) {
    std::string rows;
    std::uint64_t read = 0;
    std::uint64_t written = 0;
    for (const std::uint32_t number : procedures_of(version)) {
        const Procedure procedure{Procedure::nfs_program, version, number};
        const auto found = job.procedures.find(procedure);
        const auto row =
            found != job.procedures.end() ? found->second : publish::ProcedureFigures();
        const std::uint64_t queued_ms = row.queue_time / 1'000'000;
        const std::uint64_t total_ms = std::max(row.total_time / 1'000'000, queued_ms);
        rows +=
            fmt::format("\t{:>12}: {} {} {} {} {} {} {} {} {}\n", procedure.name(), row.calls,
                        row.calls + row.retransmits, row.timeouts, row.bytes_sent,
                        row.bytes_received, queued_ms, total_ms - queued_ms, total_ms, row.errors);
        read += procedure.name() == "READ" ? row.bytes_received : 0;
        written += procedure.name() == "WRITE" ? row.bytes_sent : 0;
    }
    std::string server = printable(id.server);
    std::ranges::replace(server, ' ', '_');
    // The lines from caps to events belong to a file system, which this is not.
    return fmt::format(
        "device {0}:/ mounted on /xprtrdma/{1}-{9}/{0}/v{2} with fstype {3} statvers=1.1\n"
        "\topts:\tvers={2},proto=rdma\n"
        "\tage:\t{4:.0f}\n"
        "\tcaps:\tcaps=0x0\n"
        "\tsec:\tflavor=0\n"
        "\tevents:\t0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0\n"
        "\tbytes:\t0 0 0 0 {5} {6} 0 0\n"
        "\tRPC iostats version: 1.1  p/v: 100003/{2} (nfs)\n"
        "{7}\n"
        "\tper-op statistics\n"
        "{8}\n",
        server, id.pid, version, version == 4 ? "nfs4" : "nfs", job.age, read, written,
        mountstats_line(job.counters, static_cast<std::uint64_t>(job.idle)), rows, id.inode);
}

}  // namespace

std::string as_mountstats(const Jobs& jobs) {
    std::string text;
    for (const auto& [id, job] : jobs) {
        const auto uses = [&procedures = job.procedures](std::uint32_t version) {
            return std::ranges::any_of(procedures, [&](const auto& row) {
                return row.first.program == Procedure::nfs_program && row.first.version == version;
            });
        };
        if (id.on_rdma()) {
            text += uses(3) || !uses(4) ? mount_block(id, job, 3) : "";
            text += uses(4) ? mount_block(id, job, 4) : "";
        }
    }
    return text;
}

}  // namespace xprtrdma::stats
