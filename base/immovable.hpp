#pragma once

namespace xprtrdma {

/// A base for objects that others point into, which therefore neither copy nor move.
class Immovable {
public:
    Immovable(const Immovable&) = delete;
    Immovable& operator=(const Immovable&) = delete;

protected:
    Immovable() = default;
    ~Immovable() = default;
};

}  // namespace xprtrdma
