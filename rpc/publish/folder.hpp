#pragma once

// Where figures are kept, and how those of dead processes are told and removed.
//
// The owner of a file, or of a launcher's folder, holds a lock on it, which ends when that process
// does. So nothing depends on process ids, which are reused and differ between containers.
//
// A name alone does not prove that an entry is ours. Once its owner has the lock, it writes the
// entry's name into the entry, and nothing without that mark is removed.

#include <sys/stat.h>

#include <filesystem>
#include <string_view>
#include <vector>

#include "base/descriptor.hpp"

namespace xprtrdma::publish {

/// How the names of figures' files and of launchers' folders begin.
constexpr std::string_view file_prefix = "xprtrdma-stat.";
constexpr std::string_view launcher_prefix = "xprtrdma-run.";

constexpr const char* folder_variable = "XPRTRDMA_STAT_DIR";

/// /dev/shm, unless that variable names another.
std::filesystem::path shared_folder();

/// What `folder` holds under this prefix; nothing if it cannot be read.
std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder,
                                              std::string_view prefix);

/// Opens what anyone may have put there, without following a link or waiting for a pipe.
Descriptor open_entry(const std::filesystem::path& path) noexcept;

/// Takes the owner's lock on a new file. It is a record lock, which no child inherits.
bool claim_file(const Descriptor& file) noexcept;
/// Takes the owner's lock on a launcher's new folder, and then marks the folder as ours.
bool claim_folder(const std::filesystem::path& path, const Descriptor& folder);
/// Whether no process holds the owner's lock.
bool abandoned(const Descriptor& entry) noexcept;

inline bool same_file(const struct stat& one, const struct stat& other) noexcept {
    return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

/// Removes `path`, with all that it holds, if it still names `entry`.
void remove_entry(const std::filesystem::path& path, const Descriptor& entry);
/// Removes what this user's dead processes have left in the shared folder.
void sweep();

}  // namespace xprtrdma::publish
