#pragma once

// Where figures are kept, and how those of dead processes are told and removed.
//
// The owner of a file, or of a launcher's folder, holds a lock on it, which ends when that process
// does. So nothing depends on process ids, which are reused and differ between containers.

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

/// These take the owner's lock on what has just been made. False if a sweep has removed it first.
/// A file's is a record lock, which no child inherits. A folder cannot have one, so it gets
/// flock's.
bool claim_file(const Descriptor& file) noexcept;
bool claim_folder(const Descriptor& folder) noexcept;
/// Whether an entry has no owner. If so, none can claim it until `entry` is closed.
bool abandoned(const Descriptor& entry) noexcept;

/// Removes what this user's dead processes have left in the shared folder.
void sweep();

}  // namespace xprtrdma::publish
