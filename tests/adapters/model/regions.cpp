// Memory regions, of ordinary memory and of a memfd that stands for a dma-buf.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/adapters/model/verbs.hpp"

#undef ibv_reg_mr

namespace adapter {
namespace {

constexpr unsigned dmabuf_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
                                   IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC |
                                   IBV_ACCESS_RELAXED_ORDERING;

ibv_mr* add_region(ibv_pd* pd, void* memory, std::size_t length, std::uint64_t iova,
                   unsigned access, std::span<std::byte> mapping) {
    ibv_mr* mr = REAL(ibv_reg_mr_iova2, "IBVERBS_1.8")(pd, memory, length, iova, access);
    if (mr == nullptr) {
        return nullptr;
    }
    const Lock lock;
    const bool dmabuf = !mapping.empty();
    state().regions[{pd->context->device, mr->lkey}] = {
        {iova, length, access, 0, dmabuf, pd}, static_cast<std::byte*>(memory), mapping};
    adapter_counts& counts = state().counts;
    ++counts.registrations;
    counts.relaxed_registrations += (access & IBV_ACCESS_RELAXED_ORDERING) != 0 ? 1 : 0;
    counts.dmabuf_registrations += dmabuf ? 1 : 0;
    return mr;
}

/// 0, or the errno with which the driver or the kernel refuses.
int check_dmabuf(std::uint64_t offset, std::size_t length, std::uint64_t iova, int fd,
                 unsigned access) {
    const Lock lock;
    if (!state().profile.dmabuf) {
        return EOPNOTSUPP;
    }
    const unsigned allowed =
        dmabuf_access | (state().profile.dmabuf_bind_access ? unsigned{IBV_ACCESS_MW_BIND} : 0);
    const auto page = static_cast<std::uint64_t>(getpagesize());
    if (offset % page != iova % page || (access & ~allowed) != 0) {
        violate(rules::dmabuf_arguments);
        return EINVAL;
    }
    struct stat file {};
    if (fstat(fd, &file) != 0) {
        return errno;
    }
    const auto size = static_cast<std::uint64_t>(file.st_size);
    const bool memfd = fcntl(fd, F_GET_SEALS) >= 0;
    const bool valid = memfd && length > 0 && offset <= size && length <= size - offset;
    return valid ? state().profile.dmabuf_attach_error : EINVAL;
}

}  // namespace

bool Region::holds(std::uint64_t address, std::uint64_t length) const {
    return address >= seen.address && length <= seen.length &&
           address - seen.address <= seen.length - length;
}

Region* find_region(ibv_pd* pd, std::uint32_t key) {
    Region* region = find(state().regions, {pd->context->device, key});
    return region != nullptr && region->seen.domain == pd ? region : nullptr;
}

EXPORTED std::size_t adapter_get_regions(adapter_region* regions, std::size_t room) {
    const Lock lock;
    std::size_t count = 0;
    for (const auto& [key, region] : state().regions) {
        if (count < room) {
            regions[count] = region.seen;
        }
        ++count;
    }
    return count;
}

EXPORTED ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* memory, std::size_t length, std::uint64_t iova,
                                  unsigned access) {
    return add_region(pd, memory, length, iova, access, {});
}

EXPORTED ibv_mr* ibv_reg_mr(ibv_pd* pd, void* memory, std::size_t length, int access) {
    return add_region(pd, memory, length, reinterpret_cast<std::uintptr_t>(memory),
                      static_cast<unsigned>(access), {});
}

// The device reaches the file through a mapping that the application does not know, so `iova` may
// be mapped with no access. Unlike a real dma-buf, it counts against the locked-memory limit.
EXPORTED ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* pd, std::uint64_t offset, std::size_t length,
                                   std::uint64_t iova, int fd, int access) {
    const auto rights = static_cast<unsigned>(access);
    if (const int code = check_dmabuf(offset, length, iova, fd, rights)) {
        return fail_with(code);
    }
    const std::size_t skew = offset % static_cast<std::uint64_t>(getpagesize());
    void* mapped = mmap(nullptr, skew + length, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                        static_cast<off_t>(offset - skew));
    if (mapped == MAP_FAILED) {
        return nullptr;
    }
    const std::span mapping(static_cast<std::byte*>(mapped), skew + length);
    ibv_mr* mr = add_region(pd, &mapping[skew], length, iova, rights, mapping);
    if (mr == nullptr) {
        munmap(mapping.data(), mapping.size());
        return nullptr;
    }
    // libibverbs puts the offset here, and not an address.
    mr->addr = reinterpret_cast<void*>(offset);  // NOLINT(performance-no-int-to-ptr)
    return mr;
}

EXPORTED int ibv_dereg_mr(ibv_mr* mr) {
    // The lock is held throughout, or another thread could be given the same key meanwhile.
    const Lock lock;
    const Key key{mr->context->device, mr->lkey};
    const Region region = state().regions.at(key);
    void* const shown = std::exchange(mr->addr, region.memory);
    if (const int code = REAL(ibv_dereg_mr, "IBVERBS_1.1")(mr)) {
        mr->addr = shown;
        return code;
    }
    if (!region.mapping.empty()) {
        munmap(region.mapping.data(), region.mapping.size());
    }
    state().regions.erase(key);
    ++state().counts.deregistrations;
    return 0;
}

}  // namespace adapter
