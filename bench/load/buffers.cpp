#include "bench/load/buffers.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace rpcbench {

Buffers::Buffers(const Workload& workload) : size_(workload.size) {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    stride_ = std::max<std::size_t>((size_ + page - 1) / page, 1) * page;
    length_ = stride_ * workload.slots();
    if (length_ / page > static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) / 2) {
        throw Failure("{} of buffers is over half of all memory; lower --size or --depth",
                      size_text(length_));
    }
    start_ = mmap(nullptr, length_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start_ == MAP_FAILED) {
        throw Failure("cannot allocate {} of buffers: {}; lower --size or --depth",
                      size_text(length_), std::strerror(errno));
    }
}

Buffers::~Buffers() {
    munmap(start_, length_);
}

void Buffers::register_with(xprtrdma_transport* transport, std::size_t first,
                            std::size_t count) const {
    const int result = xprtrdma_register(transport, (*this)[first].data(), count * stride_);
    if (result == -ENOMEM) {
        throw PinFailure("{}", xprtrdma_last_error());
    }
    if (result < 0) {
        throw Failure("{}", xprtrdma_last_error());
    }
}

}  // namespace rpcbench
