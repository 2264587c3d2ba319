/*
 * A stand-in for CUDA's driver, with one allocation and one export, for the adapter model. It is as
 * unhelpful as the API allows. The allocation begins inside a page, and the processor cannot touch
 * it. Asynchronous work runs only when it is waited for. The adapter's writes are seen only after a
 * flush.
 */
#include <cuda.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

enum { ALIGNMENT = 512 };

struct range {
    CUdeviceptr start;
    size_t length;
};

static struct range allocation;
static struct range exported;
/* The exported bytes as the adapter sees them, which is a memfd, and as the GPU does. */
static unsigned char* of_adapter;
static unsigned char* of_gpu;
static struct range pending_memset;
static unsigned char pending_value;
static int contexts_pushed;

static CUresult succeed_if(bool valid) {
    return valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static bool may_use(struct range range, CUdeviceptr address, size_t length) {
    return contexts_pushed > 0 && address >= range.start &&
           address + length <= range.start + range.length;
}

CUresult cuInit(unsigned flags) {
    return succeed_if(flags == 0);
}

CUresult cuGetErrorString(CUresult result, const char** text) {
    *text = "invalid argument";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
    *device = ordinal;
    return succeed_if(ordinal == 0);
}

/* It exports dma-bufs, and the host can flush. */
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
    *value = 1;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
    *context = (CUcontext)&contexts_pushed;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    ++contexts_pushed;
    return succeed_if(context == (CUcontext)&contexts_pushed);
}

CUresult cuCtxPopCurrent(CUcontext* context) {
    *context = (CUcontext)&contexts_pushed;
    return succeed_if(contexts_pushed-- > 0);
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t length) {
    void* pages = mmap(NULL, ALIGNMENT + length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *address = (CUdeviceptr)pages + ALIGNMENT;
    allocation = (struct range){*address, length};
    return succeed_if(pages != MAP_FAILED && contexts_pushed > 0);
}

CUresult cuMemFree(CUdeviceptr address) {
    return succeed_if(address == allocation.start);
}

CUresult cuPointerSetAttribute(const void* value, CUpointer_attribute which, CUdeviceptr address) {
    return succeed_if(may_use(allocation, address, 1));
}

CUresult cuMemGetHandleForAddressRange(void* handle, CUdeviceptr address, size_t length,
                                       CUmemRangeHandleType type, unsigned long long flags) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const int fd = *(int*)handle = memfd_create("gpu", MFD_CLOEXEC);
    if (!may_use(allocation, address, length) || address % page != 0 || length % page != 0 ||
        ftruncate(fd, (off_t)length) != 0) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    exported = (struct range){address, length};
    of_adapter = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    of_gpu = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return succeed_if(of_adapter != MAP_FAILED && of_gpu != MAP_FAILED);
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t length, CUstream stream) {
    if (!may_use(exported, address, length)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    pending_memset = (struct range){address, length};
    pending_value = value;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    if (pending_memset.length > 0) {
        const size_t offset = pending_memset.start - exported.start;
        memset(of_adapter + offset, pending_value, pending_memset.length);
        memset(of_gpu + offset, pending_value, pending_memset.length);
        pending_memset.length = 0;
    }
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t length) {
    if (!may_use(exported, to, length)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    cuStreamSynchronize(NULL);
    memcpy(of_adapter + (to - exported.start), from, length);
    memcpy(of_gpu + (to - exported.start), from, length);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t length) {
    if (!may_use(exported, from, length)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    cuStreamSynchronize(NULL);
    memcpy(to, of_gpu + (from - exported.start), length);
    return CUDA_SUCCESS;
}

CUresult cuFlushGPUDirectRDMAWrites(CUflushGPUDirectRDMAWritesTarget target,
                                    CUflushGPUDirectRDMAWritesScope scope) {
    memcpy(of_gpu, of_adapter, exported.length);
    return CUDA_SUCCESS;
}

/* NOLINTEND(misc-unused-parameters) */
