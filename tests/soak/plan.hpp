#pragma once

// The front ends, routes, options and faults that a run chooses among. docs/lab.md has the lab's.

#include <string_view>

#include "tests/soak/session.hpp"

namespace soak {

struct FrontEnd {
    const char* name;
    Open* open;
};
constexpr std::array<FrontEnd, 3> front_ends{
    {{"libtirpc", open_tirpc}, {"libnfs", open_libnfs}, {"non-blocking", open_nonblocking}}};

struct Route {
    const char* name;
    const char* server;
    const char* provider;
    bool has_windows;
    bool ends_at_siw;
};
inline constexpr Route rxe{"rxe", "192.0.2.1", "verbs", true, false};
inline constexpr Route spare{"spare", "203.0.113.129", "verbs", true, false};
inline constexpr Route wire{"wire", "198.51.100.2", "verbs", true, false};
inline constexpr Route siw{"siw", "10.0.2.15", "verbs", false, true};
inline constexpr Route iwarp{"iwarp", "10.0.2.15", "iwarp", true, true};

struct Fault {
    /// As tests/soak/fault knows it.
    std::string_view name;
    /// A route that it hits.
    const Route* route;

    /// Stopping Linux 6.12's server while siw is under load can leak the kernel's resources. It
    /// can also strand a connection request, on a device that then cannot be removed.
    [[nodiscard]] bool allows(const Route& other) const {
        return (name != "restart" && name != "power") || !(other.ends_at_siw || &other == &spare);
    }
    /// A child inherits librdmacm's descriptor of each device, and the kernel does not finish
    /// removing a software device until that is closed. So no child may live through such a fault.
    /// Nor may one live through a power cut, since it reads the server's disk, which is then away.
    [[nodiscard]] bool excludes_children() const {
        return name == "removal" || name == "link" || name == "power";
    }
};
constexpr std::array<Fault, 6> faults{{{"restart", &rxe},
                                       {"power", &rxe},
                                       {"blackhole", &wire},
                                       {"freeze", &iwarp},
                                       {"removal", &spare},
                                       {"link", &spare}}};

inline const Route& choose_route(Dice& dice, const Fault& fault) {
    constexpr std::array routes{&rxe, &spare, &wire, &siw, &iwarp};
    const Route* route = dice.pick(routes);
    return fault.allows(*route) ? *route : *fault.route;
}

/// How one session connects.
struct Plan {
    Plan(const FrontEnd& front, const Route& way, Dice& dice) : front_end(&front), route(&way) {
        constexpr std::array strategies{"fmr", "prereg", "bounce", "frwr"};
        constexpr std::array extras{"",
                                    "",
                                    "slots=2",
                                    "inline=1k",
                                    "inline=16k",
                                    "crc=on",
                                    "noremoteinv",
                                    "frwr_copy=0",
                                    "fmr_copy=64k",
                                    "maxpinned=16m"};
        strategy = strategies[dice.between(0, way.has_windows ? 3 : 2)];
        options = "strategy=" + strategy + ",provider=" + way.provider + ",connect_timeout=5";
        options += ",nconnect=" + std::to_string(dice.one_in(2) ? 1 : dice.between(2, 4));
        options += ",timeo=" + std::to_string(dice.between(10, 30));
        options += std::string(",") + dice.pick(extras);
    }

    [[nodiscard]] std::string text() const {
        return std::string(front_end->name) + " on " + route->name + " with " + options;
    }

    /// Tries again until any fault has been mended.
    [[nodiscard]] std::unique_ptr<Session> open(const Location& file) const {
        for (const auto limit = Clock::now() + stuck_after;; usleep(200'000)) {
            try {
                auto session = front_end->open(route->server, options, file);
                if (session->status().strategy != strategy) {
                    fail(text() + " came to another strategy");
                }
                return session;
            } catch (const std::runtime_error& error) {
                if (Clock::now() > limit) {
                    fail(text() + " cannot connect: " + error.what());
                }
            }
        }
    }

    const FrontEnd* front_end;
    const Route* route;
    std::string strategy;
    std::string options;
};

}  // namespace soak
