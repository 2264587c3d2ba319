// xprtrdma_register_dmabuf against nfsd. The model takes a memfd for a dma-buf, and the addresses
// that name it are mapped with no access, so any touch by the library ends the process.

#include <infiniband/verbs.h>
#include <sys/mman.h>

#include "base/descriptor.hpp"
#include "tests/adapters/model/control.h"
#include "tests/nfsd/server.hpp"
// After <rpc/rpc.h>, which it needs.
#include <rpc/rpcsec_gss.h>

using namespace test;

namespace {

constexpr std::array strategies{"strategy=frwr", "strategy=fmr", "strategy=prereg",
                                "strategy=bounce"};
constexpr char filler = '\x5a';

/// The registered range begins inside a page of the dma-buf, and not in its first.
class Gpu {
public:
    static constexpr std::size_t size = 200 * kib;
    static constexpr std::size_t offset = 8 * kib + 24;

    Gpu() { store(0, Data(size, filler)); }
    ~Gpu() {
        munmap(mapping_, offset + size);
        close(fd_);
    }

    /// The library gets a descriptor that is closed at once, so it has to keep its own.
    int register_with(xprtrdma_transport* transport) const {
        const int lent = dup(fd_);
        const int code = xprtrdma_register_dmabuf(transport, start(), size, lent, offset);
        close(lent);
        return code;
    }
    [[nodiscard]] int fd() const { return fd_; }
    [[nodiscard]] char* start() const { return mapping_ + offset; }
    [[nodiscard]] std::span<char> part(std::size_t at, std::size_t length) const {
        return {start() + at, length};
    }

    // What the GPU itself would do.
    void store(std::size_t at, const Data& data) const {
        BOOST_REQUIRE_EQUAL(pwrite(fd_, data.data(), data.size(), offset + at), data.size());
    }
    [[nodiscard]] Data load(std::size_t at, std::size_t length) const {
        Data data(length);
        BOOST_REQUIRE_EQUAL(pread(fd_, data.data(), length, offset + at), length);
        return data;
    }
    /// An xprtrdma_copy_fn, whose context is a Gpu.
    static int copy(void* context, void* to, const void* from, std::size_t length) {
        const Gpu& self = *static_cast<Gpu*>(context);
        const off_t at = static_cast<char*>(to) - self.mapping_;
        return pwrite(self.fd_, from, length, at) == static_cast<ssize_t>(length) ? 0 : 1;
    }

private:
    int fd_ = memfd_create("gpu", MFD_CLOEXEC);
    char* mapping_ = static_cast<char*>(
        mmap(nullptr, offset + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
};

struct Ended {
    int error = -1;
    std::size_t placed = 0;
};

struct WithGpu {
    WithGpu() { adapter_reset(nullptr); }

    void connect_and_register(const std::string& options = "") {
        client = connect(options);
        transport = clnt_rdma_transport(client.get());
        BOOST_REQUIRE_MESSAGE(gpu.register_with(transport) == 0, xprtrdma_last_error());
    }

    /// Writes a new file from the GPU, and reads it back to another place there. The READ asks for
    /// `beyond` more bytes than the file has.
    void round_trip(std::size_t length, std::size_t beyond = 0) {
        BOOST_TEST_CONTEXT(length << " bytes, and " << beyond << " more asked for") {
            const std::string name = std::to_string(++files);
            const Handle file = scratch.create(name);
            const Data data = pattern(length, files);
            gpu.store(3, data);
            write(client.get(), file, 0, gpu.part(3, length));
            BOOST_REQUIRE(scratch.own_copy(name, file) == data);

            constexpr std::size_t at = 100 * kib + 1;
            gpu.store(at - 1, Data(length + beyond + 2, filler));
            BOOST_REQUIRE_EQUAL(read(client.get(), file, 0, gpu.part(at, length + beyond)).count,
                                length);
            BOOST_CHECK(gpu.load(at, length) == data);
            BOOST_CHECK(gpu.load(at - 1, 1) == Data{filler});
            BOOST_CHECK(gpu.load(at + length + beyond, 1) == Data{filler});
        }
    }

    /// An NFSv3 READ, COMMIT or WRITE, up to where a WRITE's data begins.
    Data head_of(std::uint32_t procedure, const Handle& file, std::uint32_t count) const {
        return encoded([&](XDR* xdr) {
            return put(xdr, {xprtrdma_next_xid(transport), CALL, 2, NFS_PROGRAM, 3, procedure}) &&
                   put(xdr, {AUTH_SYS, 20, 0, 0, 0, 0, 0, AUTH_NONE, 0}) &&
                   put_opaque(xdr, file.bytes) && put(xdr, {0, 0, count}) &&
                   (procedure != NFSPROC3_WRITE || put(xdr, {FILE_SYNC, count}));
        });
    }

    int submit(const std::vector<iovec>& message, const std::vector<iovec>& destination = {}) {
        ended = {};
        const auto done = [](void* context, const xprtrdma_reply* reply) {
            *static_cast<Ended*>(context) = {reply->error, reply->placed};
        };
        const xprtrdma_call call{sizeof call,
                                 message.data(),
                                 message.size(),
                                 destination.data(),
                                 destination.size(),
                                 60'000,
                                 0,
                                 done,
                                 &ended};
        return xprtrdma_submit(transport, &call);
    }
    int finish() const {
        while (ended.error == -1) {
            BOOST_REQUIRE_GE(xprtrdma_process(transport, -1), 0);
        }
        return ended.error;
    }
    [[nodiscard]] iovec in_gpu(std::size_t at, std::size_t length) const {
        return {gpu.start() + at, length};
    }

    Scratch scratch;
    Gpu gpu;
    Ended ended;
    Clnt client;
    xprtrdma_transport* transport = nullptr;
    std::size_t files = 0;
};

void check_error_says(const char* words) {
    BOOST_CHECK_MESSAGE(contains(xprtrdma_last_error(), words), xprtrdma_last_error());
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(dmabuf, WithGpu)

BOOST_AUTO_TEST_CASE(a_client_moves_odd_lengths_and_short_reads_in_chunks_with_every_strategy) {
    for (const std::string strategy : strategies) {
        for (const char* pad : {"", ",pad"}) {
            connect_and_register(strategy + pad);
            for (const std::size_t length : {1, 2, 3, 4, 4097, 65539}) {
                round_trip(length);
            }
            round_trip(5, 8000);
            BOOST_CHECK_EQUAL(counter(transport, "read_chunks"), 7U);
            BOOST_CHECK_EQUAL(counter(transport, "write_chunks"), 7U);
            BOOST_CHECK_EQUAL(counter(transport, "copied_bytes"), 0U);
            BOOST_CHECK_EQUAL(counter(transport, "connections_lost"), 0U);
            BOOST_CHECK_EQUAL(xprtrdma_deregister(transport, gpu.start()), 0);
        }
    }
}

BOOST_AUTO_TEST_CASE(submitted_calls_take_it_in_pieces_and_mixed_with_host_memory) {
    const Data data = pattern(9001, 1);
    Data host(data.begin() + 5000, data.end());
    host.resize(4004);
    for (const char* strategy : strategies) {
        const Transport plain = open_transport(strategy);
        BOOST_REQUIRE_EQUAL(gpu.register_with(transport = plain.get()), 0);
        const Handle file = scratch.create(strategy);
        gpu.store(0, data);
        Data head = head_of(NFSPROC3_WRITE, file, 9001);
        BOOST_REQUIRE_EQUAL(submit({{head.data(), head.size()},
                                    in_gpu(0, 4999),
                                    in_gpu(4999, 1),
                                    {host.data(), host.size()}}),
                            0);
        BOOST_CHECK_EQUAL(xprtrdma_deregister(transport, gpu.start()), -EBUSY);
        BOOST_REQUIRE_EQUAL(finish(), 0);
        BOOST_CHECK(scratch.own_copy(strategy, file) == data);

        head = head_of(NFSPROC3_READ, file, 10000);
        gpu.store(20000, Data(20000, filler));
        BOOST_REQUIRE_EQUAL(
            submit({{head.data(), head.size()}}, {in_gpu(30001, 4000), in_gpu(20000, 6000)}), 0);
        BOOST_REQUIRE_EQUAL(finish(), 0);
        BOOST_CHECK_EQUAL(ended.placed, 9001U);
        BOOST_CHECK(gpu.load(30001, 4000) == Data(data.begin(), data.begin() + 4000));
        BOOST_CHECK(gpu.load(20000, 5001) == Data(data.begin() + 4000, data.end()));
        BOOST_CHECK_EQUAL(counter(transport, "copied_bytes"), 0U);
    }
}

BOOST_AUTO_TEST_CASE(it_survives_a_reconnect_and_the_loss_of_its_device) {
    for (const char* strategy : strategies) {
        connect_and_register(strategy);
        round_trip(5001);
        for (const int event : {IBV_EVENT_QP_FATAL, IBV_EVENT_DEVICE_FATAL}) {
            const Change change(transport);
            adapter_fail_queue_pairs(event);
            round_trip(5001);
            BOOST_CHECK_EQUAL(change["reconnects"], 1U);
            BOOST_CHECK_EQUAL(change["device_removals"], event == IBV_EVENT_DEVICE_FATAL ? 1U : 0U);
        }
    }
}

BOOST_AUTO_TEST_CASE(prereg_registers_it_once_and_the_others_for_each_call) {
    for (const std::string strategy : strategies) {
        adapter_reset(nullptr);
        connect_and_register(strategy);
        round_trip(5001);
        BOOST_CHECK_EQUAL(adapter_get_counts().dmabuf_registrations,
                          strategy == "strategy=prereg" ? 1U : 3U);
    }
}

BOOST_AUTO_TEST_CASE(a_submitted_call_with_anything_else_in_it_is_refused) {
    connect_and_register();
    const Handle file = scratch.create("file");
    Data head = head_of(NFSPROC3_WRITE, file, 8);
    const iovec whole{head.data(), head.size()};
    const std::vector<std::vector<iovec>> messages{{in_gpu(0, 200)},
                                                   {{head.data(), head.size() - 4}, in_gpu(0, 12)},
                                                   {whole, in_gpu(0, 12)},
                                                   {whole, {head.data(), 8}, in_gpu(0, 4)}};
    for (const std::vector<iovec>& message : messages) {
        BOOST_CHECK_EQUAL(submit(message), -EINVAL);
        check_error_says("without a copy");
    }
    BOOST_CHECK_EQUAL(submit({whole, in_gpu(Gpu::size - 4, 8)}), -EINVAL);
    check_error_says("cross the edge");

    head = head_of(NFSPROC3_COMMIT, file, 8);
    BOOST_CHECK_EQUAL(submit({{head.data(), head.size()}}, {in_gpu(0, 8)}), -EINVAL);
    check_error_says("cannot fill the destination");

    head = head_of(NFSPROC3_READ, file, 17);
    std::vector<iovec> scattered;
    for (std::size_t i = 0; i < 17; ++i) {
        scattered.push_back(in_gpu(2 * i, 1));
    }
    BOOST_REQUIRE_EQUAL(submit({{head.data(), head.size()}}, scattered), 0);
    BOOST_CHECK_EQUAL(finish(), EINVAL);
    round_trip(5);
}

BOOST_AUTO_TEST_CASE(a_client_refuses_to_encode_or_decode_through_it) {
    connect_and_register();
    const Handle file = scratch.create("file");
    write(client.get(), file, 0, pattern(100, 1));

    nfs_fh3 handle_in_gpu{{8, gpu.start()}};
    BOOST_CHECK_EQUAL(call(client.get(), NFSPROC3_GETATTR,
                           [&](XDR* xdr) { return xdr_nfs_fh3(xdr, &handle_in_gpu); }, {}),
                      RPC_CANTENCODEARGS);
    check_error_says("dma-buf");

    // The result points at the dma-buf but is not placed there, and then the other way round.
    Data host(100);
    READ3args arguments{file.get(), 0, 100};
    for (const bool placed : {false, true}) {
        READ3res result{};
        result.READ3res_u.resok.data.data_val = placed ? host.data() : gpu.start();
        clnt_rdma_set_destination(client.get(), gpu.start(), placed ? 100 : 0);
        BOOST_CHECK_EQUAL(nfsproc3_read_3(&arguments, &result, client.get()), RPC_CANTDECODERES);
        check_error_says("clnt_rdma_set_destination");
    }
    round_trip(5);
}

BOOST_AUTO_TEST_CASE(krb5_can_use_it_and_krb5i_and_krb5p_say_why_they_cannot) {
    labctl("kerberos-up");
    const Handle file = scratch.create("file");
    for (const auto service :
         {rpcsec_gss_svc_none, rpcsec_gss_svc_integrity, rpcsec_gss_svc_privacy}) {
        connect_and_register();
        std::string principal = "nfs@srv.lab.test";
        std::string mechanism = "kerberos_v5";
        auth_destroy(client->cl_auth);
        client->cl_auth = authnone_create();
        AUTH* auth = rpc_gss_seccreate(client.get(), principal.data(), mechanism.data(), service,
                                       nullptr, nullptr, nullptr);
        BOOST_REQUIRE(auth != nullptr);
        client->cl_auth = auth;
        if (service == rpcsec_gss_svc_none) {
            round_trip(5001);
            continue;
        }
        WRITE3args out{file.get(), 0, 600, FILE_SYNC, {600, gpu.start()}};
        WRITE3res written{};
        BOOST_CHECK_EQUAL(nfsproc3_write_3(&out, &written, client.get()), RPC_CANTENCODEARGS);
        check_error_says("krb5p");
        READ3args in{file.get(), 0, 600};
        READ3res got{};
        got.READ3res_u.resok.data.data_val = gpu.start();
        clnt_rdma_set_destination(client.get(), gpu.start(), 600);
        BOOST_CHECK_EQUAL(nfsproc3_read_3(&in, &got, client.get()), RPC_CANTSEND);
        check_error_says("krb5p");
    }
}

BOOST_AUTO_TEST_CASE(registering_says_what_is_wrong_and_keeps_no_descriptor) {
    client = connect();
    transport = clnt_rdma_transport(client.get());
    const std::ptrdiff_t descriptors = open_descriptors();
    const auto attempt = [&](std::size_t length, int fd, std::uint64_t offset) {
        return xprtrdma_register_dmabuf(transport, gpu.start(), length, fd, offset);
    };
    BOOST_CHECK_EQUAL(attempt(0, gpu.fd(), Gpu::offset), -EINVAL);
    BOOST_CHECK_EQUAL(attempt(Gpu::size, -1, Gpu::offset), -EBADF);
    BOOST_CHECK_EQUAL(attempt(Gpu::size, gpu.fd(), 0), -EINVAL);
    check_error_says("equally far into a page");
    BOOST_CHECK_EQUAL(attempt(2 * Gpu::size, gpu.fd(), Gpu::offset), -EINVAL);
    check_error_says("holds that range");
    BOOST_REQUIRE_EQUAL(gpu.register_with(transport), 0);
    BOOST_CHECK_EQUAL(gpu.register_with(transport), -EEXIST);
    BOOST_REQUIRE_EQUAL(xprtrdma_deregister(transport, gpu.start()), 0);
    BOOST_CHECK_EQUAL(open_descriptors(), descriptors);
}

BOOST_AUTO_TEST_CASE(a_device_or_a_provider_that_takes_none_says_so) {
    adapter_profile_in_force()->dmabuf = false;
    for (const Transport& other :
         {open_transport(), open_transport("provider=iwarp", "10.0.2.15")}) {
        BOOST_CHECK_EQUAL(gpu.register_with(other.get()), -EOPNOTSUPP);
        check_error_says("use a device whose driver takes dma-bufs");
    }
}

BOOST_AUTO_TEST_CASE(a_refusal_by_the_gpus_driver_is_named) {
    adapter_profile_in_force()->dmabuf_attach_error = 524;
    BOOST_CHECK_EQUAL(gpu.register_with(open_transport().get()), -EOPNOTSUPP);
    check_error_says("errno 524, ENOTSUPP");
    check_error_says("PCIe switch");
}

BOOST_AUTO_TEST_CASE(a_gpus_pointer_is_refused_as_the_hosts_memory_with_every_strategy) {
    for (const char* strategy : strategies) {
        const Transport plain = open_transport(strategy);
        BOOST_CHECK_EQUAL(xprtrdma_register(plain.get(), gpu.start(), Gpu::size), -EFAULT);
        check_error_says("xprtrdma_register_dmabuf");
        BOOST_CHECK_EQUAL(gpu.register_with(plain.get()), 0);
    }
}

BOOST_AUTO_TEST_CASE(only_an_adapter_that_pages_on_demand_asks_for_rnr_retries) {
    for (const std::string adapter : {"mlx5", "irdma"}) {
        adapter_reset(adapter.c_str());
        open_transport();
        BOOST_CHECK_EQUAL(adapter_get_counts().rnr_retries, adapter == "mlx5" ? 6U : 0U);
    }
}

BOOST_AUTO_TEST_CASE(a_copy_function_is_only_for_the_start_of_a_registered_dmabuf) {
    connect_and_register();
    Data host(100);
    BOOST_REQUIRE_EQUAL(xprtrdma_register(transport, host.data(), host.size()), 0);
    for (char* address : {host.data(), gpu.start() + 1}) {
        BOOST_CHECK_EQUAL(xprtrdma_set_dmabuf_copy(transport, address, Gpu::copy, &gpu), -ENOENT);
        check_error_says("no registered dma-buf starts there");
    }
    BOOST_CHECK_EQUAL(xprtrdma_deregister(transport, host.data()), 0);
}

BOOST_AUTO_TEST_CASE(the_example_fills_its_part_of_an_inherited_descriptor_and_no_more) {
    const Data data = pattern(Gpu::size, 9);
    write(connect().get(), scratch.create("file"), 0, data);
    const xprtrdma::Descriptor inherited(dup(gpu.fd()));
    const auto run = [&](std::size_t at, std::size_t length) {
        return shell(XPRTRDMA_BINARY_DIR "/bin/dmabuf_read " + setting("SERVER") + ' ' +
                     scratch.path("file") + ' ' + std::to_string(inherited.get()) + ' ' +
                     std::to_string(Gpu::offset + at) + ' ' + std::to_string(length) +
                     " 2>&1; echo status $?");
    };
    constexpr std::size_t at = 5001;
    constexpr std::size_t length = 70'001;
    BOOST_CHECK(contains(run(at, Gpu::size), "LENGTH must be a number from 1 to 199799"));
    BOOST_CHECK_EQUAL(run(at, length), "70001 bytes read\nstatus 0\n");
    Data expected(Gpu::size, filler);
    std::copy_n(data.begin(), length, expected.begin() + at);
    BOOST_CHECK(gpu.load(0, Gpu::size) == expected);
}

BOOST_AUTO_TEST_CASE(the_cuda_example_gives_back_the_file_through_a_stand_in_for_the_driver) {
    const Data data = pattern(mib + 5, 10);
    const Handle file = scratch.create("file");
    const Clnt writer = connect();
    write(writer.get(), file, 0, std::span(data).first(mib));
    write(writer.get(), file, mib, std::span(data).subspan(mib));
    for (const std::size_t length : {mib + 5000, std::size_t{4097}}) {
        const std::string copy =
            shell(XPRTRDMA_BINARY_DIR "/bin/cuda_read_stand_in " + setting("SERVER") + ' ' +
                  scratch.path("file") + ' ' + std::to_string(length));
        BOOST_CHECK(copy == std::string(data.data(), std::min(length, data.size())));
    }
}

BOOST_AUTO_TEST_SUITE_END()

// This runs against NFS-Ganesha. A GETATTR of the owner calls for a Reply chunk, and Ganesha then
// puts a READ's data there and leaves the Write chunk empty.
BOOST_FIXTURE_TEST_CASE(data_inside_ganeshas_reply_reaches_a_dmabuf_by_the_copy_function, WithGpu) {
    enum : std::uint32_t { getattr = 9, lookup = 15, putrootfh = 24, read = 25, owner = 1 << 4 };
    constexpr std::uint32_t length = 70'000;
    const Data data = pattern(length, 11);
    write(connect().get(), scratch.create("file"), 0, data);
    const std::array<std::string, 3> path{setting("V4_PATH").substr(1), scratch.name(), "file"};

    const auto arguments = [&](XDR* xdr) {
        const auto put_lookup = [&](const std::string& name) {
            return put(xdr, {lookup}) && put_opaque(xdr, name);
        };
        return put(xdr, {0, 0, 6, putrootfh}) && std::ranges::all_of(path, put_lookup) &&
               put(xdr, {getattr, 2, 0, owner, read, 0, 0, 0, 0, 0, 0, length});
    };
    const auto results = [&](XDR* xdr) {
        char* place = gpu.start() + 3;
        u_int count = 0;
        return expect(xdr, {0, 0, 6, putrootfh, 0, lookup, 0, lookup, 0, lookup, 0}) &&
               expect(xdr, {getattr, 0, 2, 0, owner}) && skip(xdr, get(xdr)) &&
               expect(xdr, {read, 0}) && skip(xdr, 4) && xdr_bytes(xdr, &place, &count, length) &&
               count == length;
    };
    const auto read_to_gpu = [&] {
        clnt_rdma_set_destination(client.get(), gpu.start() + 3, length);
        return call(client.get(), 1, arguments, results);
    };
    for (const char* strategy : strategies) {
        gpu.store(0, Data(Gpu::size, filler));
        client = connect(strategy, 4);
        transport = clnt_rdma_transport(client.get());
        BOOST_REQUIRE_EQUAL(gpu.register_with(transport), 0);
        BOOST_CHECK_EQUAL(read_to_gpu(), RPC_CANTRECV);
        check_error_says("xprtrdma_set_dmabuf_copy");

        BOOST_REQUIRE_EQUAL(xprtrdma_set_dmabuf_copy(transport, gpu.start(), Gpu::copy, &gpu), 0);
        BOOST_CHECK_MESSAGE(read_to_gpu() == RPC_SUCCESS, xprtrdma_last_error());
        Data expected(Gpu::size, filler);
        std::ranges::copy(data, expected.begin() + 3);
        BOOST_CHECK(gpu.load(0, Gpu::size) == expected);
        BOOST_CHECK_EQUAL(counter(transport, "copied_bytes"), length);
    }
}
