#pragma once

// A libnfs context on the lab's server, which tests/nfsd/run describes in the environment.

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <boost/test/unit_test.hpp>
#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "tests/libnfs/versions.hpp"
#include "xprtrdma/libnfs.h"

// Each of these needs the one before it.
// clang-format off
#include <nfsc/libnfs-raw.h>
#include <nfsc/libnfs-raw-nfs.h>
// clang-format on

#ifdef LIBNFS_API_V2
#define START(procedure, ...) BOOST_REQUIRE(rpc_nfs3_##procedure##_task(__VA_ARGS__) != nullptr)
#else
#define START(procedure, ...) BOOST_REQUIRE(rpc_nfs3_##procedure##_async(__VA_ARGS__) == 0)
#endif

namespace test {

using namespace std::chrono_literals;
using Data = std::vector<char>;
constexpr std::size_t mib = 1 << 20;

inline std::string setting(const std::string& name) {
    const char* value = std::getenv(("XPRTRDMA_TEST_" + name).c_str());
    return value != nullptr ? value : "";
}

inline void labctl(const std::string& command) {
    const std::string lab = setting("LOCAL") == "yes" ? "" : "'" XPRTRDMA_LAB "' run ";
    BOOST_CHECK_EQUAL(std::system((lab + "labctl " + command).c_str()), 0);
}

inline Data noise(std::size_t length) {
    Data data(length);
    arc4random_buf(data.data(), length);
    return data;
}

inline std::string fresh_name() {
    return "/libnfs-" + std::to_string(arc4random());
}

inline bool has(const char* text, const char* part) {
    return text != nullptr && std::strstr(text, part) != nullptr;
}

/// The NFS versions that this libnfs can use.
inline std::vector<int> versions() {
    return speaks_nfs4 ? std::vector{3, 4} : std::vector{3};
}

template <typename Function>
Function* optional_function(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

class Context {
public:
    explicit Context(int version = 3) : version_(version) {
        parse("version=" + std::to_string(version) + "&mountport=" + setting("MOUNT_PORT") +
              "&nfsport=" + setting("NFS_PORT") + "&auto-traverse-mounts=0&dircache=0");
        // A server takes a second NFSv4 client of the same name for a restart of the first.
        nfs4_set_client_name(nfs_, fresh_name().c_str());
    }
    Context(const Context&) = delete;
    ~Context() { destroy(); }
    operator nfs_context*() const { return nfs_; }

    void parse(const std::string& arguments) {
        nfs_url* url = nfs_parse_url_dir(nfs_, ("nfs://server/path?" + arguments).c_str());
        BOOST_REQUIRE(url != nullptr);
        nfs_destroy_url(url);
    }
    /// Unless `more` names a port, TCP uses the URL's.
    int attach(const std::string& more = "") {
        const std::string options = setting("OPTIONS") + ",addr=" + setting("SERVER") + ',' + more;
        return xprtrdma_nfs_attach(nfs_, options.c_str());
    }
    int mount(const std::string& below = "") {
        std::string path = setting(version_ == 3 ? "EXPORT" : "V4_PATH");
        path += path.ends_with('/') && !below.empty() ? below.substr(1) : below;
        return nfs_mount(nfs_, setting("TCP_HOST").c_str(), path.c_str());
    }
    /// The file is closed with the context.
    nfsfh* open(const std::string& name, int flags = O_RDWR | O_CREAT) {
        nfsfh* file = nullptr;
        const int result = nfs_open2(nfs_, name.c_str(), flags, 0644, &file);
        BOOST_REQUIRE_MESSAGE(result == 0, nfs_get_error(nfs_));
        return files_.emplace_back(file);
    }
    /// A file with these bytes, which is removed with the context.
    nfsfh* file_of(const Data& data) {
        nfsfh* file = open(scratch.emplace_back(fresh_name()));
        for (std::size_t at = 0; at < data.size();) {
            const auto part = std::span(data).subspan(at, std::min(mib, data.size() - at));
            const int written = write_at(nfs_, file, part, at);
            BOOST_REQUIRE_GT(written, 0);
            at += written;
        }
        return file;
    }
    void destroy(bool tidy = true) {
        if (nfs_ != nullptr && tidy) {
            for (nfsfh* file : files_) {
                nfs_close(nfs_, file);
            }
            for (const std::string& name : scratch) {
                nfs_unlink(nfs_, name.c_str());
            }
        }
        if (nfs_ != nullptr) {
            nfs_destroy_context(std::exchange(nfs_, nullptr));
        }
    }

    [[nodiscard]] rpc_context* rpc() const { return nfs_get_rpc_context(nfs_); }
    [[nodiscard]] std::uint64_t counter(const char* name, int connection = XPRTRDMA_ALL) const {
        std::uint64_t value = 0;
        BOOST_REQUIRE(
            xprtrdma_get_counter(xprtrdma_nfs_transport(nfs_), connection, name, &value) == 0);
        return value;
    }
    [[nodiscard]] xprtrdma_status status() const {
        xprtrdma_status status{};
        status.size = sizeof status;
        BOOST_REQUIRE(xprtrdma_get_status(xprtrdma_nfs_transport(nfs_), XPRTRDMA_ALL, &status) ==
                      0);
        return status;
    }

    /// Runs the event loop until `done()` or for `limit`, and returns how many turns that took.
    template <typename Done>
    int run_at_most(std::chrono::milliseconds limit, Done done) {
        const auto end = std::chrono::steady_clock::now() + limit;
        const auto wait_for = setting("WAIT") == "direct" ? xprtrdma_nfs_poll : poll;
        int turns = 0;
        for (; !done() && std::chrono::steady_clock::now() < end; ++turns) {
            BOOST_REQUIRE_MESSAGE(turn(nfs_, 100, wait_for) == 0, "nfs_service failed");
        }
        return turns;
    }
    /// Runs the event loop until `done()`, which must come about.
    template <typename Done>
    int run(Done done) {
        bool happened = false;
        const int turns = run_at_most(120s, [&] { return happened = done(); });
        BOOST_REQUIRE_MESSAGE(happened, "it never happened");
        return turns;
    }
    int run_for(std::chrono::milliseconds time) {
        return run_at_most(time, [] { return false; });
    }
    int finish(Transfer& transfer) {
        run([&] { return transfer.done; });
        return transfer.result;
    }

    std::vector<std::string> scratch;

private:
    int version_;
    nfs_context* nfs_ = nfs_init_context();
    std::vector<nfsfh*> files_;
};

struct OverTcp : Context {
    explicit OverTcp(const std::string& below = "") { BOOST_REQUIRE_EQUAL(mount(below), 0); }
};

struct OverRdma : Context {
    explicit OverRdma(const std::string& options = "", int version = 3) : Context(version) {
        BOOST_REQUIRE_EQUAL(attach(options), 0);
        const int result = mount();
        BOOST_REQUIRE_MESSAGE(result == 0, nfs_get_error(*this));
        BOOST_REQUIRE_EQUAL(status().strategy, setting("STRATEGY"));
    }
};

inline bool holds(nfs_context* nfs, nfsfh* file, const Data& data) {
    Data read(data.size() + 1);
    std::size_t length = 0;
    for (int count = 1; count > 0; length += count) {
        const std::size_t most = std::min(mib, read.size() - length);
        count = read_at(nfs, file, std::span(read).subspan(length, most), length);
        if (count < 0) {
            throw std::runtime_error("a read failed with " + std::to_string(count));
        }
    }
    read.resize(length);
    return read == data;
}

inline bool round_trip(Context& nfs, std::size_t size = 300001) {
    const Data data = noise(size);
    return holds(nfs, nfs.file_of(data), data);
}

/// libnfs's headers do not define what nfs_get_fh returns.
inline nfs_fh3 handle_of(nfsfh* file) {
    nfs_fh3 handle{};
    std::memcpy(&handle, nfs_get_fh(file), sizeof handle);
    return handle;
}

}  // namespace test
