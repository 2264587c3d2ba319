// bare_verbs: NFSv3 READ or stable WRITE at depth 1 with no library, as the limit that
// bench/compare holds the library to. Only the scratch file is made through the library.

#include <endian.h>

#include <algorithm>

#include <nfs3.h>

#include "bench/bare/connection.hpp"
#include "bench/load/pattern.hpp"
#include "bench/nfs/mount.hpp"
#include "bench/nfs/nfs.hpp"
#include "bench/nfs/scratch.hpp"
#include "bench/support/text.hpp"

namespace rpcbench::bare {
namespace {

class Loop {
public:
    Loop(const Endpoint& server, TestFile file, std::uint32_t size, bool windows)
        : file_(std::move(file)),
          connection_(server, windows),
          size_(size),
          pages_(size / 4096 + 1) {
        if (windows) {
            region_.reset(ibv_reg_mr(connection_.pd(), pages_.data(), size,
                                     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND));
            require(region_ != nullptr, "register memory");
            window_.reset(ibv_alloc_mw(connection_.pd(), IBV_MW_TYPE_2));
            require(window_ != nullptr, "allocate a memory window");
        }
    }

    [[nodiscard]] std::span<char> data() { return {pages_.front().bytes.data(), size_}; }

    /// Alternates between two blocks, as rpcbench does.
    void run(Op op, std::uint64_t count) {
        encode(op);
        const std::span<std::uint32_t> words = connection_.message();
        const unsigned access = op == Op::read ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ;
        for (std::uint64_t turn = 0; turn < count; ++turn) {
            words[0] = words[header_words] = ++xid_;
            words[offset_at_ + 1] = htobe32(turn % 2 == 0 ? 0 : size_);
            check(op, window_ ? call_with_window(access) : call_with_region(access));
        }
    }

private:
    /// Encodes the call, with a Read or a Write chunk of one segment (RFC 8166 §4.2).
    static constexpr std::size_t header_words = 13;
    static constexpr std::size_t key_at = 6;

    struct alignas(4096) Page {
        std::array<char, 4096> bytes;
    };

    void encode(Op op) {
        const std::span<std::uint32_t> words = connection_.message();
        XDR xdr{};
        xdrmem_create(&xdr, reinterpret_cast<char*>(&words[header_words]),
                      VerbsConnection::inline_size - 4 * header_words, XDR_ENCODE);
        rpc_msg call{};
        call.rm_call.cb_prog = NFS_PROGRAM;
        call.rm_call.cb_vers = NFS_V3;
        rpcproc_t procedure = op == Op::read ? NFSPROC3_READ : NFSPROC3_WRITE;
        const auto auth = credentials_for(Scheme::nfs);
        READ3args extent{
            {{static_cast<u_int>(file_.handle.size()), file_.handle.data()}}, 0, size_};
        bool good = xdr_callhdr(&xdr, &call) && xdr_uint32_t(&xdr, &procedure) &&
                    AUTH_MARSHALL(auth.get(), &xdr) && xdr_READ3args(&xdr, &extent);
        offset_at_ = header_words + xdr_getpos(&xdr) / 4 - 3;
        if (op == Op::write) {
            stable_how stable = FILE_SYNC;
            good = good && xdr_stable_how(&xdr, &stable) && xdr_count3(&xdr, &extent.count);
        }
        require(good, "encode the call");
        const std::uint32_t end = xdr_getpos(&xdr);
        length_ = 4 * header_words + end;

        const auto address = reinterpret_cast<std::uintptr_t>(pages_.data());
        const auto high = static_cast<std::uint32_t>(std::uint64_t{address} >> 32);
        const auto low = static_cast<std::uint32_t>(address);
        using Header = std::array<std::uint32_t, header_words>;
        const Header header = op == Op::read
                                  ? Header{0, 1, 1, 0, 0, 1, 1, 0, size_, high, low, 0, 0}
                                  : Header{0, 1, 1, 0, 1, end, 0, size_, high, low, 0, 0, 0};
        std::ranges::transform(header, words.begin(), htonl);
        key_ = &words[op == Op::read ? key_at + 1 : key_at];
    }

    VerbsConnection::Reply call_with_window(unsigned access) {
        const std::uint32_t key = ibv_inc_rkey(window_->rkey);
        ibv_send_wr bind{};
        bind.opcode = IBV_WR_BIND_MW;
        bind.bind_mw = {
            window_.get(),
            key,
            {region_.get(), reinterpret_cast<std::uintptr_t>(pages_.data()), size_, access}};
        *key_ = htobe32(key);
        const VerbsConnection::Reply reply = connection_.call(length_, &bind);
        window_->rkey = key;
        if (!reply.invalidated) {
            connection_.invalidate(key);
        }
        return reply;
    }

    VerbsConnection::Reply call_with_region(unsigned access) {
        const unsigned local = access == IBV_ACCESS_REMOTE_WRITE ? IBV_ACCESS_LOCAL_WRITE : 0;
        const VerbsPtr<ibv_mr> region(
            ibv_reg_mr(connection_.pd(), pages_.data(), size_, access | local));
        require(region != nullptr, "register memory");
        *key_ = htobe32(region->rkey);
        return connection_.call(length_, nullptr);
    }

    /// A successful READ or WRITE has its count at a fixed distance from the end of the reply (RFC
    /// 1813 §3.3.6, §3.3.7). An error reply has no count there.
    void check(Op op, const VerbsConnection::Reply& reply) const {
        const std::span<const std::uint32_t> words = reply.words;
        if (words.size() < header_words || words[0] != xid_ ||
            be32toh(words[words.size() - (op == Op::read ? 3 : 4)]) != size_) {
            throw Failure("a {} failed or was short; try rpcbench check", name_of(op));
        }
    }

    TestFile file_;
    VerbsConnection connection_;
    std::uint32_t size_;
    std::vector<Page> pages_;
    VerbsPtr<ibv_mr> region_;
    VerbsPtr<ibv_mw> window_;
    std::uint32_t xid_ = static_cast<std::uint32_t>(random_word());
    std::uint32_t* key_ = nullptr;
    std::size_t offset_at_ = 0;
    std::size_t length_ = 0;
};

void measure(const std::vector<std::string_view>& words) {
    const auto size = words.size() == 5 ? parse_quantity(words[3]) : std::nullopt;
    const auto count = words.size() == 5 ? parse_quantity(words[4]) : std::nullopt;
    if (!size || !count || *size < 1 || *size > largest_size || *count < 1 || *count > 1e9 ||
        (words[1] != "frwr" && words[1] != "fmr") || (words[2] != "read" && words[2] != "write")) {
        throw UsageError("usage: bare_verbs nfs://HOST/DIR frwr|fmr read|write BYTES CALLS");
    }
    const Target target = Target::parse(words[0]);
    ScratchFile scratch(target, target.options);
    const nfs::Export exported = nfs::mount(target, target.server);
    nfs::require_auth_sys(target, exported.flavours);
    const TestFile file =
        scratch.create(connect_client(target, target.options).get(), exported.handle);
    Loop loop({target.server.host, target.url_port}, file, static_cast<std::uint32_t>(*size),
              words[1] == "frwr");

    // The warm-up shows that the loop moves the right bytes.
    const Pattern pattern(random_word(), 0);
    pattern.fill(loop.data());
    loop.run(Op::write, 2);
    std::ranges::fill(loop.data(), 0);
    loop.run(Op::read, *size <= 64 * kib ? 32 : 1);
    if (pattern.mismatch(loop.data()) != loop.data().size()) {
        throw Failure("the server returned other bytes than were written");
    }

    const auto start = Clock::now();
    loop.run(words[2] == "read" ? Op::read : Op::write, static_cast<std::uint64_t>(*count));
    const std::chrono::duration<double> elapsed = Clock::now() - start;
    print_line(fmt::format(R"({{"ops_per_s":{}}})", *count / elapsed.count()));
}

}  // namespace
}  // namespace rpcbench::bare

int main(int count, char** words) {
    try {
        rpcbench::bare::measure({words + 1, words + count});
        return 0;
    } catch (const std::exception& failure) {
        rpcbench::print_note(failure.what());
        return 1;
    }
}
