// open_many: what "libnfs_many -r" does, but by nfs_open, for bench/compare. It makes one READ of
// each file, so the files must be small.

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/time.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <string>
#include <vector>

#include <nfsc/libnfs.h>
#include <xprtrdma/libnfs.h>

namespace {

struct File {
    std::string path;
    std::size_t size = 0;
};

struct Reader {
    File file;
    nfsfh* handle = nullptr;
    std::array<unsigned char, std::size_t{16} * 1024> block{};
};

std::vector<File> unread;
int busy_readers = 0;

void check(bool ok, const char* why) {
    if (!ok) {
        (void)std::fprintf(stderr, "open_many: %s\n", why != nullptr ? why : "libnfs failed");
        std::_Exit(1);
    }
}

void list(nfs_context* nfs, const std::string& path) {
    nfsdir* directory = nullptr;
    const int result = nfs_opendir(nfs, (path + "/").c_str(), &directory);
    check(result == 0, nfs_get_error(nfs));
    while (const nfsdirent* const entry = nfs_readdir(nfs, directory)) {
        if (S_ISREG(entry->mode)) {
            check(entry->size <= sizeof Reader::block, "a file is too large; keep to 16 KiB");
            unread.push_back({path + "/" + entry->name, entry->size});
        } else if (S_ISDIR(entry->mode) && entry->name[0] != '.') {
            list(nfs, path + "/" + entry->name);
        }
    }
    nfs_closedir(nfs, directory);
}

void open_next(nfs_context* nfs, Reader& reader);

void on_close(int result, nfs_context* nfs, void* /*data*/, void* reader) {
    check(result == 0, nfs_get_error(nfs));
    --busy_readers;
    open_next(nfs, *static_cast<Reader*>(reader));
}

void on_read(int count, nfs_context* nfs, void* data, void* context) {
    auto& reader = *static_cast<Reader*>(context);
    check(count >= 0, nfs_get_error(nfs));
#ifdef LIBNFS_API_V2
    data = reader.block.data();
#endif
    const auto* const bytes = static_cast<const unsigned char*>(data);
    std::printf("%ju %d %s\n", std::accumulate(bytes, bytes + count, std::uintmax_t{0}), count,
                reader.file.path.c_str() + 1);
    check(nfs_close_async(nfs, reader.handle, on_close, &reader) == 0, "cannot close a file");
}

void on_open(int result, nfs_context* nfs, void* data, void* context) {
    auto& reader = *static_cast<Reader*>(context);
    check(result == 0, nfs_get_error(nfs));
    reader.handle = static_cast<nfsfh*>(data);
#ifdef LIBNFS_API_V2
    result = nfs_pread_async(nfs, reader.handle, reader.block.data(), reader.file.size, 0, on_read,
                             &reader);
#else
    result = nfs_pread_async(nfs, reader.handle, 0, reader.file.size, on_read, &reader);
#endif
    check(result == 0, "cannot start a READ");
}

void open_next(nfs_context* nfs, Reader& reader) {
    if (!unread.empty()) {
        reader.file = std::move(unread.back());
        unread.pop_back();
        ++busy_readers;
        check(nfs_open_async(nfs, reader.file.path.c_str(), O_RDONLY, on_open, &reader) == 0,
              "cannot start to open a file");
    }
}

}  // namespace

int main(int argc, char** argv) {
    nfs_context* const nfs = nfs_init_context();
    const nfs_url* const url = argc == 2 ? nfs_parse_url_dir(nfs, argv[1]) : nullptr;
    check(url != nullptr, "give one URL, as nfs://SERVER/EXPORT/DIRECTORY");
    check(xprtrdma_nfs_attach(nfs, nullptr) == 0, xprtrdma_last_error());
    const int mounted = nfs_mount(nfs, url->server, url->path);
    check(mounted == 0, nfs_get_error(nfs));
    list(nfs, "");
    std::vector<Reader> readers(32);
    for (Reader& reader : readers) {
        open_next(nfs, reader);
    }
    while (busy_readers > 0) {
        pollfd wait{nfs_get_fd(nfs), static_cast<short>(nfs_which_events(nfs)), 0};
        poll(&wait, 1, 100);
        check(nfs_service(nfs, wait.revents) == 0, "the connection failed");
    }
    nfs_destroy_context(nfs);
    return 0;
}
