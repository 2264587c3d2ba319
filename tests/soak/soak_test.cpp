// Verified I/O through every front end, in rounds. A round has one fault, some forks and many
// cancels. It ends at a quiet point, where the server's copy of each file is checked and the
// process's memory and descriptors are sampled. tests/soak/run starts this in the lab's guest.

#include <sys/resource.h>

#include <list>
#include <map>
#include <optional>
#include <thread>

#include "tests/nfsd/server.hpp"
#include "tests/soak/child.hpp"
#include "tests/soak/plan.hpp"
#include "tests/soak/usage.hpp"

namespace soak {
namespace {

using namespace std::chrono_literals;

/// With fewer samples than this, a trend cannot be told from noise.
constexpr std::size_t samples_for_a_trend = 16;
constexpr long allowed_growth_kib = 1024;

/// The guest has one processor, and the commands that make faults would wait long for their share.
/// On Linux this affects only the calling thread and those that it starts.
void yield_to_faults() {
    if (setpriority(PRIO_PROCESS, 0, 19) != 0) {
        fail("cannot lower a thread's priority");
    }
}

/// One file, and the session that is using it.
struct Worker {
    Worker(const FrontEnd& front, bool lasting, Location location, Dice& dice)
        : front_end(front), lasts(lasting), file(std::move(location), dice) {}

    const FrontEnd& front_end;
    /// Whether it keeps one session for the whole run. The others open a new one for each round.
    bool lasts;
    File file;
    std::optional<Plan> plan;
    std::unique_ptr<Session> session;
};

class Run {
public:
    Run(std::uint64_t seed, std::chrono::seconds length) : dice_(seed), length_(length) {
        for (const FrontEnd& front_end : front_ends) {
            for (const bool lasts : {true, false}) {
                const std::string name = front_end.name + std::string(lasts ? ".lasting" : "");
                workers_.emplace_back(front_end, lasts, make_file(name), dice_);
            }
        }
        for (const char* name : {"child.1", "child.2"}) {
            children_files_.push_back(make_file(name));
        }
    }

    void go() {
        auto next_line = start_ + 1min;
        std::vector<Fault> deck;
        do {
            // Every fault has its turn before any has another.
            if (deck.empty()) {
                deck.assign(faults.begin(), faults.end());
            }
            std::swap(deck[dice_.between(0, deck.size() - 1)], deck.back());
            round(deck.back());
            deck.pop_back();
            quiet_point();
            if (Clock::now() >= next_line) {
                print_progress();
                next_line += 1min;
            }
        } while (Clock::now() < start_ + length_);
        for (Worker& worker : workers_) {
            close(worker);
        }
        print_summary();
        check_totals();
    }

private:
    /// Half of the files are on the export that can be frozen, or lose its power.
    Location make_file(const std::string& name) {
        const bool on_disk = files_made_++ % 4 % 3 == 0;
        test::Scratch& scratch = on_disk ? disk_ : memory_;
        Location file{on_disk ? "/export/disk" : "/export", scratch.path(name),
                      scratch.create(name).bytes};
        std::filesystem::resize_file(file.path, File::length);
        sync();
        return file;
    }

    /// For the reader of a failure. tests/soak/run shows the last round's notes.
    void note(const std::string& text) const {
        dprintf(STDERR_FILENO, "  at %ld s, %s\n", elapsed_seconds(), text.c_str());
    }

    [[nodiscard]] long elapsed_seconds() const { return (Clock::now() - start_) / 1s; }

    void round(const Fault& fault) {
        alarm(4 * stuck_after.count());
        dprintf(STDERR_FILENO, "round %zu: %s\n", samples_.size() + 1, fault.name.data());
        std::atomic<bool> enough = false;
        std::vector<Worker*> active;
        const FrontEnd& target = dice_.pick(front_ends);
        for (Worker& worker : workers_) {
            if (!worker.session) {
                const bool aimed = !worker.lasts && &worker.front_end == &target;
                open(worker, aimed ? *fault.route : choose_route(dice_, fault));
            }
            if (fault.allows(*worker.plan->route)) {
                active.push_back(&worker);
                note(worker.file.location.path + ": " + worker.plan->text());
            }
        }
        std::vector<std::jthread> threads;
        threads.reserve(active.size());
        for (Worker* worker : active) {
            threads.emplace_back([&enough, worker] {
                yield_to_faults();
                worker->session->run({worker->file, true, [&] { return enough.load(); }});
            });
        }

        std::list<Child> working;
        pause_up_to(3s);
        fork_idle_child();
        working.emplace_back(child_work(children_files_[0], fault));
        pause_up_to(2s);
        if (fault.excludes_children()) {
            join(working);
            idle_.clear();
        }
        switch_fault(fault, "on");
        pause_up_to(6s);
        if (!fault.excludes_children()) {
            working.emplace_back(child_work(children_files_[1], fault));
        }
        switch_fault(fault, "off");
        if (fault.excludes_children()) {
            working.emplace_back(child_work(children_files_[1], fault));
        }
        ++counts_["faults: " + std::string(fault.name)];
        await_progress(active);
        pause_up_to(3s);
        join(working);
        note("the children have ended");
        enough = true;
    }

    void join(std::list<Child>& working) {
        for (; !working.empty(); working.pop_front()) {
            working.front().join();
            ++counts_["children: with I/O"];
        }
    }

    void open(Worker& worker, const Route& route) {
        const Plan& plan = worker.plan.emplace(worker.front_end, route, dice_);
        worker.session = plan.open(worker.file.location);
        ++counts_[std::string("sessions: ") + route.name + ' ' + plan.strategy];
    }

    void close(Worker& worker) {
        if (worker.session) {
            counts_["reconnects"] += test::counter(worker.session->transport(), "reconnects");
            worker.session.reset();
        }
    }

    void pause_up_to(std::chrono::microseconds time) {
        std::this_thread::sleep_for(dice_.up_to(std::min<decltype(time)>(time, length_)));
    }

    void switch_fault(const Fault& fault, const std::string& state) const {
        try {
            test::shell("timeout " + std::to_string(stuck_after.count()) +
                        " '" XPRTRDMA_SOURCE_DIR "/tests/soak/fault' " + std::string(fault.name) +
                        ' ' + state);
        } catch (const std::runtime_error& error) {
            fail(error.what());
        }
        note("the fault is " + state);
    }

    /// Every session must get going again once the fault is mended.
    static void await_progress(const std::vector<Worker*>& active) {
        const auto limit = Clock::now() + stuck_after + 10s;
        for (const Worker* worker : active) {
            const Tally::Count& read_back = worker->file.tally.read_back;
            for (const std::uint64_t before = read_back; read_back == before;) {
                if (Clock::now() > limit) {
                    fail(worker->plan->text() + " makes no progress");
                }
                std::this_thread::sleep_for(10ms);
            }
        }
    }

    /// It lives into the round after next, unless a fault excludes children before then, and so
    /// outlives the connections that it inherits.
    void fork_idle_child() {
        if (idle_.size() == 2) {
            idle_.pop_front();
        }
        idle_.emplace_back([] { pause(); });
        ++counts_["children: idle"];
    }

    /// Verified I/O, on the CLIENT that the parent's threads are using or on a session of its own.
    /// No call is cut short, so the child can check the server's copy without a restart.
    std::function<void()> child_work(const Location& location, const Fault& fault) {
        const Worker& tirpc = workers_.front();
        const bool inherits = dice_.one_in(2) && fault.allows(*tirpc.plan->route);
        const FrontEnd& front_end = dice_.pick(front_ends);
        const Plan plan(front_end, choose_route(dice_, fault), dice_);
        note(location.path + ": " + (inherits ? "the inherited CLIENT" : plan.text()));
        return [&location, &tirpc, inherits, plan, seed = dice_.next()] {
            yield_to_faults();
            Dice dice(seed);
            File file(location, dice);
            const auto own = inherits ? nullptr : plan.open(location);
            (inherits ? tirpc.session : own)->run({file, false, [&] {
                                                       return file.tally.read_back >= 8;
                                                   }});
            file.settle();
        };
    }

    void quiet_point() {
        note("every call has ended");
        for (Worker& worker : workers_) {
            if (!worker.lasts) {
                close(worker);
            }
        }
        // Once the server's threads have stopped, no WRITE that is in doubt can land.
        test::labctl("nfsd-stop");
        for (Worker& worker : workers_) {
            worker.file.settle();
        }
        test::labctl("nfsd-start");
        samples_.push_back(Usage::now());
    }

    /// Over the files of one front end, or of all.
    std::uintmax_t total(Tally::Count Tally::*count, const FrontEnd* only = nullptr) const {
        std::uintmax_t sum = 0;
        for (const Worker& worker : workers_) {
            sum += only == nullptr || only == &worker.front_end ? (worker.file.tally.*count).load()
                                                                : 0;
        }
        return sum;
    }

    void print_progress() const {
        const Usage& usage = samples_.back();
        dprintf(STDOUT_FILENO,
                "%5ld s: %zu rounds, %ju calls, %ju MiB; resident %ld KiB, locked %ld KiB, "
                "%ld descriptors\n",
                elapsed_seconds(), samples_.size(), total(&Tally::calls),
                total(&Tally::bytes) >> 20, usage.resident_kib, usage.locked_kib,
                usage.descriptors);
    }

    void print_summary() const {
        print_progress();
        for (const FrontEnd& front : front_ends) {
            dprintf(STDOUT_FILENO,
                    "%s: %ju calls, %ju WRITEs read back, %ju timed out, %ju cancelled, "
                    "%ju WRITEs in doubt\n",
                    front.name, total(&Tally::calls, &front), total(&Tally::read_back, &front),
                    total(&Tally::timed_out, &front), total(&Tally::cancelled, &front),
                    total(&Tally::in_doubt, &front));
        }
        for (const auto& [name, count] : counts_) {
            dprintf(STDOUT_FILENO, "%8ju %s\n", count, name.c_str());
        }
    }

    void check_totals() {
        for (const FrontEnd& front_end : front_ends) {
            BOOST_TEST(total(&Tally::read_back, &front_end) > 0U,
                       front_end.name << " made progress");
        }
        BOOST_TEST(Usage::now().locked_kib == 0);
        if (samples_.size() < samples_for_a_trend) {
            dprintf(STDOUT_FILENO, "too short to judge growth, which takes %zu rounds\n",
                    samples_for_a_trend);
            return;
        }
        BOOST_TEST(growth(samples_, &Usage::resident_kib) <= allowed_growth_kib);
        BOOST_TEST(growth(samples_, &Usage::locked_kib) <= allowed_growth_kib);
        BOOST_TEST(growth(samples_, &Usage::descriptors) <= 0);
        for (const FrontEnd& front_end : front_ends) {
            BOOST_TEST(total(&Tally::in_doubt, &front_end) > 0U, front_end.name << " cut a WRITE");
        }
    }

    Dice dice_;
    std::chrono::seconds length_;
    Clock::time_point start_ = Clock::now();
    test::Scratch memory_{"/export"};
    test::Scratch disk_{"/export/disk"};
    std::size_t files_made_ = 0;
    /// The first is the lasting one of libtirpc.
    std::deque<Worker> workers_;
    std::vector<Location> children_files_;
    std::list<Child> idle_;
    std::vector<Usage> samples_;
    std::map<std::string, std::uintmax_t> counts_;
};

}  // namespace

BOOST_AUTO_TEST_CASE(nothing_is_lost_or_leaked_under_faults_forks_and_cancels) {
    Run(std::stoull(test::setting("SEED")),
        std::chrono::seconds(std::stol(test::setting("SECONDS"))))
        .go();
}

}  // namespace soak
