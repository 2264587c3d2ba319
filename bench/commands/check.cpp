#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/memlock.hpp"
#include "bench/commands/commands.hpp"
#include "bench/load/measure.hpp"
#include "bench/nfs/mount.hpp"
#include "bench/nfs/nfs.hpp"
#include "bench/nfs/nfs4.hpp"
#include "bench/nfs/scratch.hpp"
#include "bench/report/devices.hpp"

namespace rpcbench {
namespace {

/// Enough for a connection's buffers, and for a 1 MiB payload that fmr pins a second time.
constexpr rlim_t min_locked_memory = rlim_t{4} * mib;

/// The address that packets to `peer` would leave from, or "" and an errno in `code`.
std::string source_for(const xprtrdma::Address& peer, int& code) {
    sockaddr_storage storage{};
    auto* source = reinterpret_cast<sockaddr*>(&storage);
    socklen_t length = sizeof storage;
    // Connecting a datagram socket picks a route and sends nothing.
    const int fd = socket(peer.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0);
    const bool routed = fd >= 0 && connect(fd, peer.get(), peer.size()) == 0 &&
                        getsockname(fd, source, &length) == 0;
    code = errno;
    close(fd);
    return routed ? xprtrdma::Address(source).host() : "";
}

std::string mtu_advice(std::uint32_t size) {
    return fmt::format(
        "small calls pass and one of {} does not, so a switch may have a smaller MTU than both "
        "ends; give them all the same, and test it with ping -M do -s SIZE. The error: ",
        size_text(size));
}

/// Each step returns what it found, or throws Failure.
class Check {
public:
    Check(const Plan& plan, const Target& target)
        : plan_(plan),
          target_(target),
          provider_(plan.option("provider")),
          scratch_(target, plan.options_with("auto")) {}

    bool run() {
        const bool good = step("device", [&] { return device(); }) &&
                          step("locked memory", [&] { return locked_memory(); }) &&
                          step("route", [&] { return route(); }) && server();
        return scratch_.remove() && good;
    }

private:
    static void report(std::string_view verdict, std::string_view name, std::string_view text) {
        print_line(fmt::format("{:<4}  {:<13}  {}", verdict, name, text));
    }

    static bool step(std::string_view name, const std::function<std::string()>& body) {
        try {
            report("ok", name, body());
            return true;
        } catch (const Failure& failure) {
            report("FAIL", name, failure.what());
            return false;
        }
    }

    /// Like step(), but prints no line if all is well.
    static bool quiet_step(std::string_view name, const std::function<void()>& body) {
        try {
            body();
            return true;
        } catch (const Failure& failure) {
            report("FAIL", name, failure.what());
            return false;
        }
    }

    bool server() {
        if (plan_.nfs_version.starts_with('4')) {
            return server_by_nfs4();
        }
        std::string refusal;
        try {
            export_ = nfs::mount(target_, plan_.mount);
            report("ok", "MOUNT", fmt::format("{} is exported to this host", target_.directory));
        } catch (const nfs::NoMountService& failure) {
            if (plan_.nfs_version.empty()) {
                return turn_to_nfs4(failure.what());
            }
            refusal = failure.what();
        } catch (const Failure& failure) {
            refusal = failure.what();
        }
        // Linux runs mountd for NFSv4 too, so its answer does not show that there is NFSv3.
        std::string unreachable;
        try {
            open_client();
            if (plan_.nfs_version.empty() && nfs::lacks_version(client_.get())) {
                return turn_to_nfs4("the RDMA port does not have that version");
            }
        } catch (const Failure& failure) {
            unreachable = failure.what();
        }
        if (!refusal.empty() || !unreachable.empty()) {
            report("FAIL", refusal.empty() ? "connection" : "MOUNT",
                   refusal.empty() ? unreachable : refusal);
            return false;
        }
        return step("connection", [&] { return connection(); }) &&
               quiet_step("security", [&] { nfs::require_auth_sys(target_, export_.flavours); }) &&
               step("sizes", [&] { return sizes(nfs::limits(client_.get(), export_.handle)); }) &&
               strategies() && quiet_step("round trip", [&] { round_trip(); });
    }

    /// NFSv4 needs neither rpcbind nor MOUNT, so their absence is a fault only if it is absent too.
    bool turn_to_nfs4(const std::string& cause) {
        report("note", "MOUNT", "trying NFSv4, which needs none. For NFSv3: " + cause);
        return server_by_nfs4();
    }

    bool server_by_nfs4() {
        version_ = nfs4::version;
        std::optional<nfs::TransferLimits> limits;
        const bool good = quiet_step("connection", [&] { open_client(); }) &&
                          step("connection", [&] { return connection(); }) &&
                          quiet_step("export", [&] { limits = nfs4_export(); }) &&
                          (!limits || step("sizes", [&] { return sizes(*limits); })) &&
                          strategies();
        if (good) {
            report("note", "round trip", "not tried: rpcbench reads and writes only by NFSv3");
        }
        return good;
    }

    /// None for a minor version in which a lookup needs a session.
    std::optional<nfs::TransferLimits> nfs4_export() {
        const std::string& wanted = plan_.nfs_version;
        const bool any = wanted.size() < 3;
        for (const std::uint32_t minor : {0U, 1U, 2U}) {
            if ((!any && wanted != fmt::format("4.{}", minor)) ||
                !nfs4::has_minor_version(client_.get(), minor)) {
                continue;
            }
            if (minor > 0) {
                report("note", "export",
                       fmt::format("not looked up: the server has NFSv4.{}, for which a program "
                                   "needs libnfs {} and version=4.{} in its URL",
                                   minor, minor == 1 ? "8.1" : "8", minor));
                return {};
            }
            const nfs::TransferLimits limits = nfs4::look_up_directory(client_.get(), target_);
            report("ok", "export", fmt::format("{} is exported to this host", target_.directory));
            return limits;
        }
        throw Failure("the server does not have NFSv{}; enable it there, or choose another version",
                      any ? "4.0, 4.1 or 4.2" : wanted);
    }

    [[nodiscard]] std::string device() const {
        std::string usable;
        std::string unusable;
        for (const DeviceInfo& each : list_devices()) {
            if (each.provider != provider_) {
                continue;
            }
            const bool works = each.active && (each.fmr || each.frwr);
            std::string& list = works ? usable : unusable;
            list += fmt::format("{}{} ({})", list.empty() ? "" : ", ", each.name,
                                works ? each.link : each.note);
        }
        if (!usable.empty()) {
            return usable;
        }
        if (!unusable.empty()) {
            throw Failure(
                "no usable RDMA device among {}; mend one, or use --provider iwarp if the server "
                "speaks iWARP",
                unusable);
        }
        // Opening fails at once, and says whether the driver is missing or only its device files.
        xprtrdma_transport* const opened = xprtrdma_open(target_.server.text().c_str(), "bg");
        xprtrdma_close(opened);
        throw Failure("{}", opened == nullptr ? xprtrdma_last_error() : "no RDMA device found");
    }

    [[nodiscard]] std::string locked_memory() const {
        if (provider_ == "iwarp") {
            return "provider iwarp pins none";
        }
        const rlim_t limit = xprtrdma::memlock_limit();
        if (limit == RLIM_INFINITY || xprtrdma::has_ipc_lock_capability()) {
            return "unlimited";
        }
        if (limit < min_locked_memory) {
            throw Failure("the limit is {}, and 1m transfers need {}; {}", size_text(limit),
                          size_text(min_locked_memory), xprtrdma::memlock_remedy());
        }
        return fmt::format("the limit is {}", size_text(limit));
    }

    [[nodiscard]] std::string route() const {
        const std::string given = plan_.option("addr");
        const Endpoint server =
            given.empty() ? target_.server : parse_endpoint(given.substr(0, given.find('+')));
        int code = 0;
        for (const xprtrdma::Address& each : look_up(server)) {
            if (const std::string source = source_for(each, code); !source.empty()) {
                return fmt::format("to {} from {}", each.host(), source);
            }
        }
        throw Failure("cannot reach {}: {}; check the address, or add a route with ip route",
                      server.host, std::strerror(code));
    }

    void open_client() {
        client_.reset();
        client_ = connect_client(target_, plan_.options_with("auto"), version_);
        require_rdma(client_.get());
    }

    std::string connection() {
        nfs::ping(client_.get());
        const xprtrdma_status status = status_of(clnt_rdma_transport(client_.get()));
        return fmt::format("{} answers on {}", status.server, status.device);
    }

    std::string sizes(const nfs::TransferLimits& limits) {
        const xprtrdma_status status = status_of(clnt_rdma_transport(client_.get()));
        size_ = plan_.sizes.empty() ? std::min({limits.read, limits.write, status.max_payload, mib})
                                    : std::ranges::max(plan_.sizes);
        if (size_ > std::min(limits.read, limits.write)) {
            // The library may have lowered those, so this finds out whose limit it is.
            const auto client = connect_client(
                target_, plan_.options_with("auto") + nfs::unlowered_limits, version_);
            const nfs::TransferLimits own = version_ == nfs4::version
                                                ? nfs4::look_up_directory(client.get(), target_)
                                                : nfs::limits(client.get(), export_.handle);
            own.require_read(size_);
            own.require_write(size_);
            plan_.require_sizes(size_, size_);
        }
        return fmt::format("READ {}, WRITE {}, maxpayload {}; inline {} out, {} in; {} credits",
                           size_text(limits.read), size_text(limits.write),
                           size_text(status.max_payload), size_text(status.call_threshold),
                           size_text(status.reply_threshold), status.credits);
    }

    bool strategies() {
        std::vector<std::string> wanted = plan_.strategies;
        if (wanted.empty()) {
            wanted = {plan_.option("strategy")};
        }
        std::erase(wanted, "auto");
        if (wanted.empty()) {
            // The open connection has strategy=auto, which picks frwr wherever the device has it.
            const xprtrdma_status status = status_of(clnt_rdma_transport(client_.get()));
            wanted = {"frwr", "fmr"};
            if (status.strategy != wanted.front()) {
                report("note", "frwr",
                       fmt::format("{} lacks it, so {} is used; {}", status.device, status.strategy,
                                   prereg_advice));
                wanted = {status.strategy, "fmr"};
            }
        }
        return std::ranges::all_of(wanted, [&](const std::string& name) {
            return step(name, [&] { return strategy(name); });
        });
    }

    std::string strategy(const std::string& name) {
        const auto client = connect_client(target_, plan_.options_with(name), version_);
        nfs::ping(client.get());
        const xprtrdma_status status = status_of(clnt_rdma_transport(client.get()));
        if (status.strategy != name) {
            throw Failure("XPRTRDMA_OPTIONS makes it {}; unset that variable", status.strategy);
        }
        working_.push_back(name);
        return fmt::format("runs on {}", status.device);
    }

    void round_trip() {
        if (plan_.option("ro") == "on") {
            return report("note", "round trip", "not tried: the options say read-only");
        }
        TestFile file;
        try {
            file = scratch_.create(client_.get(), export_.handle);
        } catch (const ReadOnlyExport&) {
            return report("note", "round trip", "not tried: the export is read-only");
        }
        client_.reset();
        for (const std::string& name : working_) {
            // The odd size travels inline, with an XDR pad.
            const std::uint32_t small = std::min(size_, 101U);
            for (const std::uint32_t size : {small, size_}) {
                Workload workload{Op::write, size, 1, Api::async, Memory::plain, true};
                workload.max_errors = 1;
                // These options make a silent server a failure. A benchmark would wait for it.
                const std::string options = "soft,timeo=100,retrans=0," + plan_.options_with(name);
                const Measurement result = measure(target_, options, file, workload, {.count = 1});
                if (result.errors != 0) {
                    const bool only_large =
                        size > small && result.first_error.find("timed out") != std::string::npos;
                    throw Failure("with {}, {}{}", name, only_large ? mtu_advice(size) : "",
                                  result.first_error);
                }
            }
        }
        report("ok", "round trip",
               fmt::format("wrote {}, read it back, and every byte matched", size_text(size_)));
    }

    const Plan& plan_;
    const Target& target_;
    std::string provider_;
    ScratchFile scratch_;
    rpcvers_t version_ = 3;
    nfs::Export export_;
    Owned<CLIENT> client_;
    std::uint32_t size_ = 0;
    std::vector<std::string> working_;
};

}  // namespace

bool check(const Plan& plan) {
    if (!plan.target || plan.target->scheme != Scheme::nfs) {
        throw UsageError("check needs an NFS server; write rpcbench check nfs://host/dir");
    }
    std::ranges::for_each(plan.sizes, require_possible);
    return Check(plan, *plan.target).run();
}

}  // namespace rpcbench
