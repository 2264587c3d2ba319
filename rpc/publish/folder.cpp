#include "rpc/publish/folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cstdlib>

namespace xprtrdma::publish {
namespace {

bool lock_records(const Descriptor& entry, short type) noexcept {
    struct flock whole {};
    whole.l_type = type;
    return fcntl(entry.get(), F_SETLK, &whole) == 0;
}

bool has_name(const Descriptor& entry) noexcept {
    struct stat status {};
    return fstat(entry.get(), &status) == 0 && status.st_nlink > 0;
}

}  // namespace

std::filesystem::path shared_folder() {
    const char* const named = secure_getenv(folder_variable);
    return std::filesystem::absolute(named != nullptr && *named != '\0' ? named : "/dev/shm");
}

std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder,
                                              std::string_view prefix) {
    std::vector<std::filesystem::path> found;
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
        if (entry.path().filename().native().starts_with(prefix)) {
            found.push_back(entry.path());
        }
    }
    return found;
}

Descriptor open_entry(const std::filesystem::path& path) noexcept {
    return Descriptor(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
}

bool claim_file(const Descriptor& file) noexcept {
    return lock_records(file, F_WRLCK) && has_name(file);
}

bool claim_folder(const Descriptor& folder) noexcept {
    return flock(folder.get(), LOCK_EX | LOCK_NB) == 0 && has_name(folder);
}

bool abandoned(const Descriptor& entry) noexcept {
    return lock_records(entry, F_RDLCK) && flock(entry.get(), LOCK_SH | LOCK_NB) == 0;
}

void sweep() {
    for (const std::string_view prefix : {file_prefix, launcher_prefix}) {
        for (const std::filesystem::path& path : entries_of(shared_folder(), prefix)) {
            const Descriptor entry = open_entry(path);
            struct stat status {};
            if (entry && fstat(entry.get(), &status) == 0 && status.st_uid == geteuid() &&
                abandoned(entry)) {
                std::error_code ignored;
                std::filesystem::remove_all(path, ignored);
            }
        }
    }
}

}  // namespace xprtrdma::publish
