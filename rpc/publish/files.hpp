#pragma once

// This process's file of figures. It is made on demand, grows by one Figures for each transport
// that finds none free, and is removed when the process exits or the library is unloaded.
//
// Figures are kept in private memory, and snapshots of them are written to the file. Mapping it
// would be cheaper, but whoever shortened the file would then kill the process with SIGBUS.

#include <memory>
#include <string>

#include "base/immovable.hpp"
#include "base/log.hpp"
#include "rpc/publish/figures.hpp"

namespace xprtrdma::publish {

class FiguresFile;

/// The sole use of one Figures and of its place in the file. One thread uses it at a time.
class Lease : Immovable {
public:
    /// Figures for this server that nothing else is using. If there is no room for them, it logs
    /// why and returns null: the calls matter more than their figures.
    static std::unique_ptr<Lease> take(const std::string& server, Carrier carrier,
                                       const Log& log) noexcept;

    /// Under a ForkLock. Throws Error.
    Lease(std::shared_ptr<FiguresFile> file, const std::string& server, Carrier carrier);
    /// Writes a last snapshot. So does the process's exit, if that comes first.
    ~Lease();

    [[nodiscard]] Figures& figures() const noexcept { return figures_; }
    /// Does nothing if the file cannot take it.
    void write_snapshot() const noexcept;

private:
    const std::shared_ptr<FiguresFile> file_;
    const std::size_t index_;
    Figures& figures_;
};

}  // namespace xprtrdma::publish
