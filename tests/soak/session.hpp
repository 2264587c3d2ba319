#pragma once

#include <functional>
#include <memory>

#include "tests/soak/file.hpp"
#include "xprtrdma/xprtrdma.h"

namespace soak {

/// What a session is to do.
struct Work {
    File& file;
    bool may_cut;
    /// Any thread may ask this.
    std::function<bool()> enough;

    [[nodiscard]] bool wants_call(const Lane& lane) const { return lane.owes_read() || !enough(); }
};

/// One transport under one front end.
class Session {
public:
    virtual ~Session() = default;

    /// Keeps every lane busy until it is enough, and returns when no call is unfinished. About half
    /// of the lanes have their memory registered meanwhile.
    void run(const Work& work) {
        std::vector<void*> registered;
        for (Lane& lane : work.file.lanes) {
            const std::span<char> memory = lane.memory();
            if (lane.dice().one_in(2)) {
                check(xprtrdma_register(transport(), memory.data(), memory.size()));
                registered.push_back(memory.data());
            }
        }
        drive(work);
        for (void* memory : registered) {
            check(xprtrdma_deregister(transport(), memory));
        }
    }

    xprtrdma_status status() {
        xprtrdma_status status{};
        status.size = sizeof status;
        check(xprtrdma_get_status(transport(), XPRTRDMA_ALL, &status));
        return status;
    }

    virtual xprtrdma_transport* transport() = 0;

protected:
    static void check(int result) {
        if (result < 0) {
            fail(xprtrdma_last_error());
        }
    }

    void check_not_stuck(const Lane& lane) {
        if (lane.busy() && Clock::now() - lane.call().started > stuck_after) {
            fail(lane.name() + ": a call is stuck; the last error was: " + status().last_error);
        }
    }

private:
    virtual void drive(const Work& work) = 0;
};

/// Each of these throws std::runtime_error if it cannot connect.
using Open = std::unique_ptr<Session>(const std::string& server, const std::string& options,
                                      const Location& file);
Open open_tirpc;
Open open_libnfs;
Open open_nonblocking;

}  // namespace soak
