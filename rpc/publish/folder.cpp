#include "rpc/publish/folder.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <cstdlib>
#include <cstring>

#include "rpc/publish/figures.hpp"

namespace xprtrdma::publish {
namespace {

namespace fs = std::filesystem;

/// A symbolic link to the folder's name. Unlike a file's contents, it needs no free space.
constexpr const char* folder_mark = "made-by-xprtrdma-run";

bool is_marked_file(const fs::path& path, const Descriptor& file) {
    std::array<char, offsetof(Figures, name) + sizeof(Figures::name) + 1> start{};
    return pread(file.get(), start.data(), start.size() - 1, 0) > 0 &&
           std::memcmp(start.data(), Figures::our_magic.data(), Figures::our_magic.size()) == 0 &&
           path.filename() == &start[offsetof(Figures, name)];
}

bool is_marked_folder(const fs::path& path) {
    std::error_code ignored;
    return fs::read_symlink(path / folder_mark, ignored) == path.filename();
}

}  // namespace

fs::path shared_folder() {
    const char* const named = secure_getenv(folder_variable);
    const fs::path folder = named != nullptr && *named != '\0' ? named : "/dev/shm";
    std::error_code ignored;
    return fs::current_path(ignored) / folder;
}

std::vector<fs::path> entries_of(const fs::path& folder, std::string_view prefix) {
    std::vector<fs::path> found;
    std::error_code ignored;
    for (fs::directory_iterator entry(folder, ignored), end; entry != end;
         entry.increment(ignored)) {
        if (entry->path().filename().native().starts_with(prefix)) {
            found.push_back(entry->path());
        }
    }
    return found;
}

Descriptor open_entry(const fs::path& path) noexcept {
    // Merely opening a pipe or a device has effects.
    struct stat status {};
    if (lstat(path.c_str(), &status) != 0 ||
        !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))) {
        return {};
    }
    return Descriptor(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
}

bool claim_file(const Descriptor& file) noexcept {
    struct flock whole {};
    whole.l_type = F_WRLCK;
    return fcntl(file.get(), F_SETLK, &whole) == 0;
}

bool claim_folder(const fs::path& path, const Descriptor& folder) {
    // A folder cannot have a record lock for writing.
    return flock(folder.get(), LOCK_EX | LOCK_NB) == 0 &&
           symlinkat(path.filename().c_str(), folder.get(), folder_mark) == 0;
}

bool abandoned(const Descriptor& entry) noexcept {
    struct flock whole {};
    whole.l_type = F_RDLCK;
    return fcntl(entry.get(), F_GETLK, &whole) == 0 && whole.l_type == F_UNLCK &&
           flock(entry.get(), LOCK_SH | LOCK_NB) == 0;
}

void remove_entry(const fs::path& path, const Descriptor& entry) {
    struct stat named {};
    struct stat opened {};
    if (lstat(path.c_str(), &named) == 0 && fstat(entry.get(), &opened) == 0 &&
        same_file(named, opened)) {
        std::error_code ignored;
        fs::remove_all(path, ignored);
    }
}

void sweep() {
    for (const std::string_view prefix : {file_prefix, launcher_prefix}) {
        for (const fs::path& path : entries_of(shared_folder(), prefix)) {
            const Descriptor entry = open_entry(path);
            struct stat status {};
            if (fstat(entry.get(), &status) == 0 && status.st_uid == geteuid() &&
                (prefix == file_prefix ? is_marked_file(path, entry) : is_marked_folder(path)) &&
                abandoned(entry)) {
                remove_entry(path, entry);
            }
        }
    }
}

}  // namespace xprtrdma::publish
