#pragma once

#include <deque>
#include <fstream>

#include "tests/soak/lane.hpp"

namespace soak {

/// Where a file is. The server is this machine, so the path also leads to the server's own copy.
struct Location {
    std::string exported;
    std::string path;
    std::vector<char> handle;
};

/// A file that one session uses at a time, divided into lanes.
class File {
public:
    static constexpr std::size_t lane_count = 4;
    static constexpr std::size_t length = lane_count * Lane::length;

    File(Location where, Dice& dice) : location(std::move(where)) {
        const std::vector<char> content = own_copy();
        for (std::size_t at = 0; at < length; at += Lane::length) {
            lanes.emplace_back(location.path, at, std::span(content).subspan(at, Lane::length),
                               dice.next(), tally);
        }
    }

    /// See Lane::settle.
    void settle() {
        const std::vector<char> content = own_copy();
        for (std::size_t i = 0; i < lane_count; ++i) {
            lanes[i].settle(std::span(content).subspan(i * Lane::length, Lane::length));
        }
    }

    const Location location;
    Tally tally;
    std::deque<Lane> lanes;

private:
    [[nodiscard]] std::vector<char> own_copy() const {
        std::vector<char> content(length);
        std::ifstream stream(location.path);
        if (!stream.read(content.data(), length) || stream.peek() != EOF) {
            fail(location.path + ": the server's copy has the wrong length");
        }
        return content;
    }
};

}  // namespace soak
