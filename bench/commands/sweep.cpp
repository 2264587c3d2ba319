#include <algorithm>

#include "bench/commands/commands.hpp"
#include "bench/load/measure.hpp"
#include "bench/nfs/mount.hpp"
#include "bench/nfs/nfs.hpp"
#include "bench/nfs/scratch.hpp"
#include "bench/report/report.hpp"
#include "bench/server/server.hpp"

namespace rpcbench {
namespace {

using namespace std::chrono_literals;

template <typename Item>
void default_to(std::vector<Item>& list, std::initializer_list<Item> items) {
    if (list.empty()) {
        list = items;
    }
}

/// The largest size that `op` is to move, or 0.
std::uint32_t largest_for(const Plan& plan, Op op) {
    return std::ranges::count(plan.ops, op) == 0 ? 0 : std::ranges::max(plan.sizes);
}

std::uint32_t largest_of(const Plan& plan) {
    return std::max(largest_for(plan, Op::read), largest_for(plan, Op::write));
}

void fill_in_defaults(Plan& plan) {
    if (plan.command == Command::crossover) {
        default_to(plan.sizes, {4 * kib, 16 * kib, 64 * kib, 256 * kib, mib});
    }
    if (!plan.target && plan.ops.empty() && plan.sizes.empty() && plan.depths.empty()) {
        // With no arguments, run a short overview of 30 rows.
        plan.ops = {Op::null, Op::read, Op::write};
        plan.sizes = {4 * kib, mib};
        plan.depths = {1, 16};
        plan.limit = plan.limit.value_or(RunLimit{.time = 200ms});
    }
    default_to(plan.ops, {Op::read});
    default_to(plan.sizes, {4 * kib});
    default_to(plan.depths, {1U});
    default_to(plan.apis, {Api::async});
    if (!plan.target && !plan.names_strategy()) {
        default_to(plan.strategies, {std::string("frwr"), std::string("fmr")});
    }
    default_to(plan.strategies, {std::string()});
    // These go first, so that the user's options override them.
    if (!plan.target) {
        plan.options.insert(0, "provider=iwarp,");
    }
    // Not for NFS, where the library finds out whether the server can carry more.
    if (largest_of(plan) > mib && (!plan.target || plan.target->scheme != Scheme::nfs)) {
        plan.options.insert(0, fmt::format("maxpayload={},", largest_size));
    }
}

class Sweep {
public:
    Sweep(const Plan& plan, TestFile file) : plan_(plan), file_(std::move(file)) {}

    /// Either target may be null. Returns whether every call succeeded.
    bool run(const Target* rdma, const Target* tcp) {
        if (plan_.command == Command::crossover) {
            if (rdma == nullptr) {
                throw UsageError(
                    "TCP registers no memory; give crossover an nfs:// or rdma:// target, without "
                    "proto=tcp");
            }
            crossover(plan_, *rdma, file_);
            return true;
        }
        for (const Op op : plan_.ops) {
            for (const std::uint32_t size : moves_data(op) ? plan_.sizes : std::vector{0U}) {
                for (const std::uint32_t depth : plan_.depths) {
                    run_with_each_thread_count(
                        rdma, tcp,
                        {op, size, depth, Api::tirpc, Memory::plain, plan_.verify, plan_.stable});
                }
            }
        }
        return clean_;
    }

private:
    void run_with_each_thread_count(const Target* rdma, const Target* tcp, Workload workload) {
        for (const std::uint32_t threads :
             plan_.threads.empty() ? std::vector{1U} : plan_.threads) {
            workload.threads = threads;
            if (rdma != nullptr) {
                run_rdma_rows(*rdma, workload);
            }
            if (tcp != nullptr) {
                run_row(*tcp, plan_.options, workload);
            }
        }
    }

    void run_rdma_rows(const Target& target, Workload workload) {
        for (const std::string& strategy : plan_.strategies) {
            const std::string options = plan_.options_with(strategy);
            for (const Api api : plan_.apis) {
                workload.api = api;
                for (const Memory memory : plan_.memories) {
                    workload.memory = memory;
                    run_row(target, options, workload);
                }
                if (plan_.memories.empty()) {
                    run_on_best_memory(target, options, workload);
                }
            }
        }
    }

    void run_on_best_memory(const Target& target, const std::string& options, Workload workload) {
        try {
            workload.memory = Memory::registered;
            run_row(target, options, workload);
        } catch (const PinFailure& failure) {
            workload.memory = Memory::plain;
            print_note(fmt::format("going on with plain memory: {}", failure.what()));
            run_row(target, options, workload);
        }
    }

    void run_row(const Target& target, const std::string& options, const Workload& workload) {
        const Measurement result =
            measure(target, options, file_, workload, plan_.limit.value_or(RunLimit{.time = 3s}));
        const bool with_threads = !plan_.threads.empty();
        if (!plan_.json && !std::exchange(headed_, true)) {
            print_line(result_heading(with_threads));
        }
        print_line(plan_.json ? json_row(result) : table_row(result, with_threads));
        if (result.errors != 0) {
            print_note(result.first_error);
            clean_ = false;
        }
    }

    const Plan& plan_;
    TestFile file_;
    bool headed_ = false;
    bool clean_ = true;
};

bool sweep_nfs(const Plan& plan, const Target& target, bool needs_rdma) {
    const std::string options = plan.options_with(plan.strategies.front());
    ScratchFile scratch(target, options);
    auto client = connect_client(target, options + nfs::unlowered_limits);
    const bool on_tcp = clnt_rdma_transport(client.get()) == nullptr;
    if (on_tcp && needs_rdma) {
        throw UsageError(
            "proto=tcp is libtirpc's own TCP, with no strategy, async interface or registered "
            "memory; leave out --strategy, --api and --memory");
    }
    const auto [directory, flavours] = nfs::mount(target, plan.mount);
    const bool needs_file = std::ranges::any_of(plan.ops, [](Op op) { return op != Op::null; });
    if (needs_file) {
        nfs::require_auth_sys(target, flavours);
    }
    const nfs::TransferLimits limits = nfs::limits(client.get(), directory);
    // A READ workload first writes its file, and a verified WRITE is read back.
    const std::uint32_t largest_read = plan.verify ? largest_of(plan) : largest_for(plan, Op::read);
    limits.require_read(largest_read);
    limits.require_write(largest_of(plan));
    if (!on_tcp) {
        plan.require_sizes(largest_read, largest_of(plan));
    }
    const TestFile file = needs_file ? scratch.create(client.get(), directory) : TestFile{};
    client.reset();  // Its pinned memory would count against the rows' locked-memory limit.
    const bool clean =
        Sweep(plan, file).run(on_tcp ? nullptr : &target, on_tcp ? &target : nullptr);
    return scratch.remove() && clean;
}

}  // namespace

bool sweep(Plan plan) {
    const bool beside_tcp = plan.strategies.empty();
    const bool needs_rdma = !beside_tcp || std::ranges::count(plan.apis, Api::async) != 0 ||
                            std::ranges::count(plan.memories, Memory::registered) != 0;
    fill_in_defaults(plan);
    require_possible(largest_of(plan));
    if (!plan.target) {
        const ChildServer server(plan.listen, plan.options);
        const ServerTargets& targets = server.targets();
        const std::string provider = plan.option("provider");
        print_note(fmt::format("no target, so using its own server at {} with provider {}{}",
                               targets.rdma.text(), provider,
                               provider == "iwarp"
                                   ? " (RDMA in software, over a TCP socket)"
                                   : " (--listen gives it the address of a device)"));
        return Sweep(plan, {}).run(&targets.rdma, beside_tcp ? &targets.tcp : nullptr);
    }
    const Target& target = *plan.target;
    if (target.scheme == Scheme::nfs) {
        return sweep_nfs(plan, target, needs_rdma);
    }
    return target.scheme == Scheme::rdma ? Sweep(plan, {}).run(&target, nullptr)
                                         : Sweep(plan, {}).run(nullptr, &target);
}

}  // namespace rpcbench
