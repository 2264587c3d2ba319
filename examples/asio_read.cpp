// Fetches a file from Linux's NFS server with several READs in flight, each made by a coroutine of
// Boost.Asio. Transport turns the non-blocking interface into an asynchronous operation of Asio's.
//
//     asio_read HOST /EXPORT/FILE COPY [OPTIONS]

// Boost 1.74 does not know that Clang has coroutines, and uses std::exchange without its header.
#define BOOST_ASIO_HAS_CO_AWAIT 1
#include <utility>

#include <unistd.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <cstdio>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <system_error>
#include <tuple>
#include <vector>

#include <xprtrdma/xprtrdma.h>

#include "find_file.h"
#include "nfs3.h"

namespace asio = boost::asio;

namespace {

/// What is kept of a reply once the library's callback has returned.
struct Reply {
    /// The procedure's results, without the bytes that are in the call's destination.
    std::vector<char> results;
    std::size_t placed = 0;
};

/// Owns a transport, and runs it on an io_context that has one thread. Destroying it cancels its
/// calls, so declare it after the io_context and after any memory that it uses.
class Transport {
public:
    Transport(asio::io_context& io, const char* host, const char* options)
        : transport_(xprtrdma_open(host, options), xprtrdma_close), ready_(io) {
        check(transport_ ? 0 : -1);
        // Asio closes the descriptor that it is given.
        ready_.assign(dup(check(xprtrdma_fd(transport_.get()))));
    }
    Transport(const Transport&) = delete;
    Transport& operator=(const Transport&) = delete;
    // The callbacks that closing runs use the other members.
    ~Transport() { transport_.reset(); }

    /// It stays registered until the transport is destroyed.
    void register_memory(std::span<char> memory) {
        check(xprtrdma_register(transport_.get(), memory.data(), memory.size()));
    }
    std::uint32_t next_xid() { return xprtrdma_next_xid(transport_.get()); }

    /// Both buffers are the library's until the operation completes. With asio::use_awaitable, it
    /// gives a Reply or throws.
    template <typename Token>
    auto async_call(std::span<char> message, std::span<char> destination, Token&& token) {
        const auto start = [this, message, destination](auto handler) {
            this->submit(message, destination, std::move(handler));
        };
        return asio::async_initiate<Token, void(std::exception_ptr, Reply)>(start, token);
    }

private:
    template <typename Handler>
    struct Pending {
        Transport& owner;
        Handler handler;

        /// The handler is posted, so that it neither runs nor throws inside the library.
        void complete(const std::exception_ptr& error, Reply reply) {
            const auto executor =
                asio::get_associated_executor(handler, owner.ready_.get_executor());
            asio::post(executor,
                       [run = std::move(handler), error, kept = std::move(reply)]() mutable {
                           run(error, std::move(kept));
                       });
        }

        static void on_reply(void* context, const xprtrdma_reply* reply) noexcept {
            const std::unique_ptr<Pending> self(static_cast<Pending*>(context));
            --self->owner.unfinished_;
            if (reply->error != 0 || reply->results == 0) {
                return self->complete(failure(reply->error_text), {});
            }
            const auto* message = static_cast<const char*>(reply->message);
            self->complete({},
                           {{message + reply->results, message + reply->length}, reply->placed});
        }
    };

    template <typename Handler>
    void submit(std::span<char> message, std::span<char> destination, Handler handler) {
        std::unique_ptr<Pending<Handler>> pending(new Pending<Handler>{*this, std::move(handler)});
        const iovec out{message.data(), message.size()};
        const iovec in{destination.data(), destination.size()};
        const xprtrdma_call call{.size = sizeof call,
                                 .message = &out,
                                 .message_count = 1,
                                 .destination = &in,
                                 .destination_count = 1,
                                 .timeout_ms = 60 * 1000,
                                 .flags = 0,
                                 .done = Pending<Handler>::on_reply,
                                 .context = pending.get()};
        if (xprtrdma_submit(transport_.get(), &call) < 0) {
            return pending->complete(failure(xprtrdma_last_error()), {});
        }
        std::ignore = pending.release();  // on_reply owns it now.
        ++unfinished_;
        watch();
    }

    /// It waits only while a call is unfinished, so io_context::run returns after the last.
    void watch() {
        if (unfinished_ == 0 || std::exchange(watching_, true)) {
            return;
        }
        ready_.async_wait(asio::posix::stream_descriptor::wait_read, [this](const auto& error) {
            // The wait is aborted only when this object has been destroyed.
            if (error != asio::error::operation_aborted) {
                watching_ = false;
                check(xprtrdma_process(transport_.get(), 0));
                watch();
            }
        });
    }

    static std::exception_ptr failure(const char* text) {
        return std::make_exception_ptr(std::runtime_error(text));
    }
    static int check(int status) {
        if (status < 0) {
            throw std::runtime_error(xprtrdma_last_error());
        }
        return status;
    }

    std::unique_ptr<xprtrdma_transport, void (*)(xprtrdma_transport*)> transport_;
    asio::posix::stream_descriptor ready_;
    std::size_t unfinished_ = 0;
    bool watching_ = false;
};

constexpr std::size_t depth = 8;
constexpr std::size_t block_size = std::size_t{128} * 1024;

/// What the coroutines share.
struct Download {
    Transport& transport;
    AUTH* auth;
    nfs_fh3 file;
    int copy;
    /// Where the first block that no coroutine has taken begins.
    offset3 next_block = 0;
    std::uint64_t bytes_read = 0;
};

std::vector<char> encode_read(Download& download, offset3 offset, std::size_t count) {
    rpc_msg header{};
    header.rm_xid = download.transport.next_xid();
    header.rm_direction = CALL;
    header.rm_call = {RPC_MSG_VERSION,        NFS_PROGRAM,           NFS_V3, NFSPROC3_READ,
                      download.auth->ah_cred, download.auth->ah_verf};
    READ3args arguments{download.file, offset, static_cast<count3>(count)};
    std::vector<char> message(1024);
    XDR xdr;
    xdrmem_create(&xdr, message.data(), static_cast<u_int>(message.size()), XDR_ENCODE);
    if (!xdr_callmsg(&xdr, &header) || !xdr_READ3args(&xdr, &arguments)) {
        throw std::runtime_error("cannot encode a READ");
    }
    message.resize(xdr_getpos(&xdr));
    return message;
}

/// The data is not in the results, so only what precedes it is decoded.
READ3resok decode_read(Reply& reply) {
    XDR xdr;
    xdrmem_create(&xdr, reply.results.data(), static_cast<u_int>(reply.results.size()), XDR_DECODE);
    nfsstat3 status = NFS3_OK;
    READ3resok result{};
    if (!xdr_nfsstat3(&xdr, &status) || status != NFS3_OK ||
        !xdr_post_op_attr(&xdr, &result.file_attributes) || !xdr_count3(&xdr, &result.count) ||
        !xdr_bool(&xdr, &result.eof) || result.count != reply.placed ||
        (result.count == 0 && !result.eof)) {
        throw std::runtime_error("READ failed, or its reply makes no sense (NFS status " +
                                 std::to_string(status) + ")");
    }
    return result;
}

/// A short write sets no errno, and means that the disk is full.
void check_written(bool written) {
    if (!written) {
        throw std::system_error(errno != 0 ? errno : ENOSPC, std::generic_category(),
                                "cannot write the copy");
    }
}

/// Takes one block after another, until the file ends. A block can need several READs.
asio::awaitable<void> fetch_blocks(Download& download, std::span<char> buffer) {
    for (;;) {
        offset3 offset = download.next_block;
        const offset3 end = download.next_block += buffer.size();
        while (offset < end) {
            std::vector<char> message = encode_read(download, offset, end - offset);
            Reply reply =
                co_await download.transport.async_call(message, buffer, asio::use_awaitable);
            const READ3resok result = decode_read(reply);
            errno = 0;
            check_written(pwrite(download.copy, buffer.data(), result.count,
                                 static_cast<off_t>(offset)) == static_cast<ssize_t>(result.count));
            offset += result.count;
            download.bytes_read += result.count;
            if (result.eof) {
                co_return;
            }
        }
    }
}

struct Destroy {
    void operator()(AUTH* auth) const { auth_destroy(auth); }
    void operator()(std::FILE* file) const { std::fclose(file); }
};

}  // namespace

int main(int argc, char** argv) try {
    if (argc < 4 || argc > 5) {
        errx(2, "usage: asio_read HOST /EXPORT/FILE COPY [OPTIONS]");
    }
    // After an exception, these are destroyed from the last to the first. So the server has lost
    // its access to the buffers, and to the coroutines' messages, before those are freed.
    std::vector buffers(depth, std::vector<char>(block_size));
    asio::io_context io;
    Transport transport(io, argv[1], argv[4]);

    const std::unique_ptr<AUTH, Destroy> auth(authunix_create_default());
    if (!auth) {
        throw std::runtime_error(clnt_spcreateerror("cannot make credentials"));
    }
    const nfs_fh3 file = find_file(argv[1], argv[2], auth.get());
    const std::unique_ptr<std::FILE, Destroy> copy(std::fopen(argv[3], "wx"));
    if (!copy) {
        throw std::system_error(errno, std::generic_category(), "cannot create the copy");
    }

    Download download{transport, auth.get(), file, fileno(copy.get())};
    for (std::vector<char>& buffer : buffers) {
        transport.register_memory(buffer);
        asio::co_spawn(io, fetch_blocks(download, buffer), [](const std::exception_ptr& error) {
            if (error) {
                std::rethrow_exception(error);
            }
        });
    }
    io.run();
    check_written(fsync(download.copy) == 0);
    std::printf("%llu bytes read\n", static_cast<unsigned long long>(download.bytes_read));
    return 0;
} catch (const std::exception& error) {
    warnx("%s", error.what());
    return 1;
}
