#pragma once

#include <cstdint>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

namespace test {

/// What Linux's server has counted since this was made. It works only inside the lab's guest.
class ServerCounts {
public:
    [[nodiscard]] std::uint64_t bytes_read() const { return change("io", 0); }
    [[nodiscard]] std::uint64_t bytes_written() const { return change("io", 1); }
    /// READs and WRITEs, in any version of NFS.
    [[nodiscard]] std::uint64_t reads() const { return change("proc3", 1 + 6) + operations(25); }
    [[nodiscard]] std::uint64_t writes() const { return change("proc3", 1 + 7) + operations(38); }
    /// How often it has run this operation of NFSv4. A reply from a session's cache runs none.
    [[nodiscard]] std::uint64_t operations(std::size_t number) const {
        return change("proc4ops", 1 + number);
    }
    [[nodiscard]] std::uint64_t rdma_receives() const { return change("recv", 0); }

private:
    using Lines = std::map<std::string, std::vector<std::uint64_t>>;

    static Lines now() {
        Lines lines;
        std::ifstream file("/proc/net/rpc/nfsd");
        for (std::string name, rest; file >> name && std::getline(file, rest);) {
            std::istringstream words(rest);
            for (std::uint64_t count = 0; words >> count;) {
                lines[name].push_back(count);
            }
        }
        std::ifstream("/proc/sys/sunrpc/svc_rdma/rdma_stat_recv") >> lines["recv"].emplace_back();
        return lines;
    }
    [[nodiscard]] std::uint64_t change(const std::string& line, std::size_t column) const {
        return now().at(line).at(column) - start_.at(line).at(column);
    }

    Lines start_ = now();
};

}  // namespace test
