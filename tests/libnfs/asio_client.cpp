// usage: asio_client URL
// A stock libnfs program under Boost.Asio, which waits by an edge-triggered epoll.

#include <poll.h>
#include <sys/time.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <cstdint>
#include <cstdio>

#include <nfsc/libnfs.h>

namespace asio = boost::asio;

int main(int /*argc*/, char** argv) try {
    nfs_context* const nfs = nfs_init_context();
    const nfs_url* const url = nfs_parse_url_dir(nfs, argv[1]);
    if (url == nullptr || nfs_mount(nfs, url->server, url->path) != 0) {
        return std::puts(nfs_get_error(nfs)), 1;
    }
    asio::io_context loop;
    asio::posix::stream_descriptor socket(loop, nfs_get_fd(nfs));
    int answered = 0;
    const nfs_cb count = [](int status, nfs_context*, void*, void* counter) {
        *static_cast<int*>(counter) += status == 0 ? 1 : 0;
    };
    for (int call = 1; call <= 50; ++call) {
        nfs_stat64_async(nfs, "/", count, &answered);
        for (int turns = 0; answered < call; ++turns) {
            const bool writes = (nfs_which_events(nfs) & POLLOUT) != 0;
            socket.async_wait(writes ? socket.wait_write : socket.wait_read,
                              [&](const auto&) { nfs_service(nfs, writes ? POLLOUT : POLLIN); });
            loop.restart();
            if (turns == 1000 || loop.run_for(std::chrono::minutes(1)) == 0) {
                return std::printf("call %d was never answered\n", call), 1;
            }
        }
    }
    std::printf("%d calls answered\n", answered);
} catch (const std::exception& error) {
    return std::puts(error.what()), 1;
}
