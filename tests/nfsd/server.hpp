#pragma once

// The NFS server under test. tests/nfsd/run sets the environment that describes it.

#include <span>

#include "nfs3.h"
#include "tests/support/observe.hpp"

namespace test {

constexpr std::size_t kib = 1024;
constexpr std::size_t mib = kib * kib;

/// XPRTRDMA_TEST_<name>.
std::string setting(const std::string& name);

/// Whether the server is known to be Linux's. Only then may a test expect more than the RFCs
/// promise.
bool server_is_linux();

/// A shell command's output; it must succeed.
std::string shell(const std::string& command);
std::string labctl(const std::string& command);

/// Runs labctl when a test ends, however it does, so that the next finds the lab whole.
struct Mend {
    std::string command;
    ~Mend();
};

/// Over RDMA with AUTH_SYS. The options follow those of the environment.
Clnt connect(const std::string& options = "", rpcvers_t version = 3);
Transport open_transport(const std::string& options = "",
                         const std::string& host = setting("SERVER"));

struct Handle {
    Data bytes;
    [[nodiscard]] nfs_fh3 get() const {
        return {{static_cast<u_int>(bytes.size()), const_cast<char*>(bytes.data())}};
    }
};

/// A directory of the export that is removed afterwards. It is made, filled and inspected with no
/// part of this library: through the file system if the server is this machine, else over TCP.
class Scratch {
public:
    explicit Scratch(const std::string& exported = setting("EXPORT"));
    ~Scratch();

    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] const Handle& handle() const { return directory_; }
    /// The server's own name for a file in it.
    [[nodiscard]] std::string path(const std::string& file) const {
        return exported_ + "/" + name_ + "/" + file;
    }

    Handle create(const std::string& file);
    /// Many empty files.
    void populate(const std::vector<std::string>& files);
    void adopt(const std::string& file) { files_.push_back(file); }
    Data own_copy(const std::string& file, const Handle& handle);

private:
    std::string exported_;
    bool local_;
    std::string name_;
    Clnt tcp_;
    Handle root_;
    Handle directory_;
    std::vector<std::string> files_;
};

/// The most that one READ or WRITE can move, by FSINFO; no more than `most`.
std::size_t largest_transfer(CLIENT* client, const Handle& directory, std::size_t most = mib);

void write(CLIENT* client, const Handle& file, std::uint64_t offset, std::span<const char> data);

struct ReadResult {
    std::size_t count;
    bool eof;
};
/// With `placed`, the buffer is named as the destination.
ReadResult read(CLIENT* client, const Handle& file, std::uint64_t offset, std::span<char> into,
                bool placed = true);

}  // namespace test
