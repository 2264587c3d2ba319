#include "tests/nfsd/server.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <random>

#include "base/address.hpp"
#include "bench/nfs/rpcbind.hpp"

namespace test {
namespace {

Clnt over_tcp(std::uint16_t port, rpcprog_t program, bool reserved_port = false) {
    const auto address = xprtrdma::resolve(setting("TCP_HOST"), port).front();
    const netbuf peer{address.size(), address.size(), const_cast<sockaddr*>(address.get())};
    const int fd = socket(address.family(), SOCK_STREAM, 0);
    if (reserved_port) {
        // Only root gets one, and only some servers insist on it.
        bindresvport_sa(fd, nullptr);
    }
    CLIENT* client = clnt_vc_create(fd, &peer, program, 3, 0, 0);
    BOOST_REQUIRE_MESSAGE(client != nullptr, clnt_spcreateerror("TCP"));
    clnt_control(client, CLSET_FD_CLOSE, nullptr);
    client->cl_auth = authunix_create_default();
    return Clnt(client);
}

/// Port 0 asks rpcbind.
Clnt over_tcp(const std::string& port, rpcprog_t program) {
    if (std::stoi(port) != 0) {
        return over_tcp(static_cast<std::uint16_t>(std::stoi(port)), program);
    }
    const auto found =
        rpcbench::ask_rpcbind(over_tcp(PMAPPORT, PMAPPROG).get(), program, 3, {60, 0});
    BOOST_REQUIRE_MESSAGE(found.status == RPC_SUCCESS, "rpcbind: " << clnt_sperrno(found.status));
    return over_tcp(found.port, program, true);
}

template <typename Result>
void release(bool_t (*routine)(XDR*, Result*), Result& result) {
    xdr_free(as_xdrproc(routine), &result);
}

Handle handle_of(const post_op_fh3& made) {
    BOOST_REQUIRE(made.handle_follows);
    const auto& data = made.post_op_fh3_u.handle.data;
    return {{data.data_val, data.data_val + data.data_len}};
}

diropargs3 entry(const Handle& directory, const std::string& name) {
    return {directory.get(), const_cast<char*>(name.c_str())};
}

sattr3 with_mode(unsigned mode) {
    sattr3 attributes{};
    attributes.mode = {TRUE, {mode}};
    return attributes;
}

}  // namespace

std::string setting(const std::string& name) {
    const char* value = std::getenv(("XPRTRDMA_TEST_" + name).c_str());
    BOOST_REQUIRE_MESSAGE(value != nullptr, name << " is not set; use tests/nfsd/run");
    return value;
}

bool server_is_linux() {
    return setting("LINUX") == "yes";
}

// Other threads use this, so it throws rather than use Boost.Test's macros.
std::string shell(const std::string& command) {
    FILE* pipe = popen(command.c_str(), "re");
    std::string output;
    for (int c = 0; pipe != nullptr && (c = fgetc(pipe)) != EOF;) {
        output += static_cast<char>(c);
    }
    if (pipe == nullptr || pclose(pipe) != 0) {
        throw std::runtime_error(command + " failed: " + output);
    }
    return output;
}

std::string labctl(const std::string& command) {
    const bool inside = std::filesystem::exists("/run/lab");
    // The daemons that it starts outlive the test, and must not keep the adapter model loaded.
    return shell((inside ? "env -u LD_PRELOAD labctl " : "'" XPRTRDMA_LAB "' run labctl ") +
                 command);
}

Mend::~Mend() {
    try {
        labctl(command);
    } catch (const std::exception& error) {
        BOOST_ERROR(error.what());
    }
}

Clnt connect(const std::string& options, rpcvers_t version) {
    const std::string all = setting("OPTIONS") + "," + options;
    CLIENT* client = clnt_rdma_create(setting("SERVER").c_str(), NFS_PROGRAM, version, all.c_str());
    BOOST_REQUIRE_MESSAGE(client != nullptr, xprtrdma_last_error());
    client->cl_auth = authunix_create_default();
    return Clnt(client);
}

Transport open_transport(const std::string& options, const std::string& host) {
    Transport transport(xprtrdma_open(host.c_str(), (setting("OPTIONS") + "," + options).c_str()));
    BOOST_REQUIRE_MESSAGE(transport, xprtrdma_last_error());
    return transport;
}

Scratch::Scratch(const std::string& exported)
    : exported_(exported),
      local_(setting("LOCAL") == "yes"),
      name_("xprtrdma-test-" + std::to_string(std::random_device()())),
      tcp_(over_tcp(setting("NFS_PORT"), NFS_PROGRAM)) {
    char* path = exported_.data();
    mountres3 mounted{};
    BOOST_REQUIRE_EQUAL(
        mountproc3_mnt_3(&path, &mounted, over_tcp(setting("MOUNT_PORT"), MOUNT_PROGRAM).get()),
        RPC_SUCCESS);
    BOOST_REQUIRE_EQUAL(mounted.fhs_status, MNT3_OK);
    const fhandle3& root = mounted.mountres3_u.mountinfo.fhandle;
    root_ = {{root.fhandle3_val, root.fhandle3_val + root.fhandle3_len}};
    release(xdr_mountres3, mounted);

    MKDIR3args arguments{entry(root_, name_), with_mode(0777)};
    MKDIR3res made{};
    BOOST_REQUIRE_EQUAL(nfsproc3_mkdir_3(&arguments, &made, tcp_.get()), RPC_SUCCESS);
    BOOST_REQUIRE_EQUAL(made.status, NFS3_OK);
    directory_ = handle_of(made.MKDIR3res_u.resok.obj);
    release(xdr_MKDIR3res, made);
}

Scratch::~Scratch() {
    if (local_) {
        std::error_code ignored;
        std::filesystem::remove_all(path(""), ignored);
        return;
    }
    for (const std::string& file : files_) {
        REMOVE3args arguments{entry(directory_, file)};
        REMOVE3res result{};
        nfsproc3_remove_3(&arguments, &result, tcp_.get());
    }
    RMDIR3args arguments{entry(root_, name_)};
    RMDIR3res result{};
    nfsproc3_rmdir_3(&arguments, &result, tcp_.get());
}

Handle Scratch::create(const std::string& file) {
    CREATE3args arguments{entry(directory_, file), {GUARDED, {with_mode(0666)}}};
    CREATE3res made{};
    BOOST_REQUIRE_EQUAL(nfsproc3_create_3(&arguments, &made, tcp_.get()), RPC_SUCCESS);
    BOOST_REQUIRE_EQUAL(made.status, NFS3_OK);
    adopt(file);
    Handle handle = handle_of(made.CREATE3res_u.resok.obj);
    release(xdr_CREATE3res, made);
    return handle;
}

void Scratch::populate(const std::vector<std::string>& files) {
    for (const std::string& file : files) {
        if (local_) {
            BOOST_REQUIRE_EQUAL(mknod(path(file).c_str(), S_IFREG | 0666, 0), 0);
        } else {
            create(file);
        }
    }
}

Data Scratch::own_copy(const std::string& file, const Handle& handle) {
    Data whole;
    if (local_) {
        whole.resize(std::filesystem::file_size(path(file)));
        std::ifstream(path(file)).read(whole.data(), static_cast<std::streamsize>(whole.size()));
        return whole;
    }
    for (ReadResult got{0, false}; !got.eof;) {
        const std::size_t size = whole.size();
        whole.resize(size + 64 * kib);
        got = read(tcp_.get(), handle, size, std::span(whole).subspan(size), false);
        whole.resize(size + got.count);
    }
    return whole;
}

std::size_t largest_transfer(CLIENT* client, const Handle& directory, std::size_t most) {
    FSINFO3args arguments{directory.get()};
    FSINFO3res result{};
    BOOST_REQUIRE_MESSAGE(nfsproc3_fsinfo_3(&arguments, &result, client) == RPC_SUCCESS,
                          clnt_sperror(client, xprtrdma_last_error()));
    BOOST_REQUIRE_EQUAL(result.status, NFS3_OK);
    const FSINFO3resok& limits = result.FSINFO3res_u.resok;
    return std::min<std::size_t>({limits.rtmax, limits.wtmax, most});
}

void write(CLIENT* client, const Handle& file, std::uint64_t offset, std::span<const char> data) {
    const auto size = static_cast<u_int>(data.size());
    WRITE3args arguments{
        file.get(), offset, size, FILE_SYNC, {size, const_cast<char*>(data.data())}};
    WRITE3res result{};
    BOOST_REQUIRE_MESSAGE(nfsproc3_write_3(&arguments, &result, client) == RPC_SUCCESS,
                          clnt_sperror(client, xprtrdma_last_error()));
    BOOST_REQUIRE_EQUAL(result.status, NFS3_OK);
    BOOST_REQUIRE_EQUAL(result.WRITE3res_u.resok.count, size);
}

ReadResult read(CLIENT* client, const Handle& file, std::uint64_t offset, std::span<char> into,
                bool placed) {
    READ3args arguments{file.get(), offset, static_cast<u_int>(into.size())};
    READ3res result{};
    READ3resok& ok = result.READ3res_u.resok;
    if (placed) {
        BOOST_REQUIRE_EQUAL(clnt_rdma_set_destination(client, into.data(), into.size()), 0);
        ok.data.data_val = into.data();
    }
    BOOST_REQUIRE_MESSAGE(nfsproc3_read_3(&arguments, &result, client) == RPC_SUCCESS,
                          clnt_sperror(client, xprtrdma_last_error()));
    BOOST_REQUIRE_EQUAL(result.status, NFS3_OK);
    BOOST_REQUIRE_EQUAL(ok.count, ok.data.data_len);
    BOOST_REQUIRE_LE(ok.count, into.size());
    const ReadResult got{ok.count, ok.eof != 0};
    if (!placed) {
        std::copy_n(ok.data.data_val, ok.count, into.data());
        release(xdr_READ3res, result);
    }
    return got;
}

}  // namespace test
