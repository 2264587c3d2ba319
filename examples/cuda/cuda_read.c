/*
 * Reads up to LENGTH bytes of a file from Linux's NFS server into the memory of the first NVIDIA
 * GPU. To show what arrived, it then copies them back and writes them to its standard output.
 *
 *     cuda_read HOST /EXPORT/FILE LENGTH [OPTIONS] >COPY
 *
 * It needs CUDA 11.7 or later, and NVIDIA's open kernel modules. It has not run on a GPU, but only
 * against a stand-in for the driver.
 */
#include <cuda.h>
#include <stdio.h>
#include <unistd.h>

#include "read_to_dmabuf.h"

#define CHECK(call) check_cuda(call, #call)

static void check_cuda(CUresult result, const char* call) {
    if (result != CUDA_SUCCESS) {
        const char* text = NULL;
        cuGetErrorString(result, &text);
        errx(1, "%s: %s", call, text != NULL ? text : "unknown error");
    }
}

static int attribute(CUdevice device, CUdevice_attribute which) {
    int value = 0;
    CHECK(cuDeviceGetAttribute(&value, which, device));
    return value;
}

/* For data that a server sends inside its reply. Any thread that uses the CLIENT may run this. */
static int copy_to_gpu(void* context, void* to, const void* from, size_t length) {
    CUresult result = cuCtxPushCurrent(context);
    if (result == CUDA_SUCCESS) {
        result = cuMemcpyHtoD((CUdeviceptr)to, from, length);
        CUcontext popped = NULL;
        cuCtxPopCurrent(&popped);
    }
    return (int)result;
}

/* Makes what the adapter wrote visible to the GPU, even to a kernel that is already running. */
static void flush_adapter_writes(CUdevice device) {
    if ((attribute(device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS) &
         CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST) != 0) {
        CHECK(cuFlushGPUDirectRDMAWrites(CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX,
                                         CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER));
    }
}

static void print_from_gpu(CUdeviceptr memory, size_t length) {
    static char block[BLOCK];
    for (size_t done = 0; done < length; done += BLOCK) {
        const size_t size = length - done < BLOCK ? length - done : BLOCK;
        CHECK(cuMemcpyDtoH(block, memory + done, size));
        if (fwrite(block, 1, size, stdout) != size || fflush(stdout) != 0) {
            err(1, "cannot write the copy");
        }
    }
}

int main(int argc, char** argv) {
    if (argc < 4 || argc > 5) {
        errx(2, "usage: cuda_read HOST /EXPORT/FILE LENGTH [OPTIONS] >COPY");
    }
    const size_t length = number("LENGTH", argv[3], 1, SIZE_MAX / 2);
    CUdevice device = 0;
    CUcontext context = NULL;
    CHECK(cuInit(0));
    CHECK(cuDeviceGet(&device, 0));
    if (attribute(device, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED) == 0) {
        errx(1, "this GPU exports no dma-buf; check that NVIDIA's open kernel modules drive it");
    }
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxPushCurrent(context));

    /* CUDA exports whole pages of the host's size, but an allocation may begin inside one. */
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t exported = (length + page - 1) / page * page;
    CUdeviceptr allocation = 0;
    CHECK(cuMemAlloc(&allocation, exported + page));
    const CUdeviceptr memory = (allocation + page - 1) / page * page;
    /* Without this, cuMemcpyHtoD may return before its bytes have reached the GPU. */
    const unsigned on = 1;
    CHECK(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, allocation));
    int dmabuf = -1;
    CHECK(cuMemGetHandleForAddressRange(&dmabuf, memory, exported,
                                        CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0));

    CLIENT* client = connect_to_nfs(argv[1], argv[4]);
    struct xprtrdma_transport* transport = clnt_rdma_transport(client);
    char* const address = (char*)memory; /* NOLINT(performance-no-int-to-ptr) */
    if (xprtrdma_register_dmabuf(transport, address, length, dmabuf, 0) < 0 ||
        xprtrdma_set_dmabuf_copy(transport, address, copy_to_gpu, context) < 0) {
        errx(1, "%s", xprtrdma_last_error());
    }
    close(dmabuf);
    const nfs_fh3 file = find_file(argv[1], argv[2], client->cl_auth);

    /* The adapter waits for no stream, so earlier work on this memory has to end before a call. */
    CHECK(cuMemsetD8Async(memory, 0, length, NULL));
    CHECK(cuStreamSynchronize(NULL));
    const size_t done = read_to_dmabuf(client, file, address, length);
    flush_adapter_writes(device);
    print_from_gpu(memory, done);

    /* This deregisters the memory, which must come before it is freed. */
    auth_destroy(client->cl_auth);
    clnt_destroy(client);
    CHECK(cuMemFree(allocation));
    CHECK(cuDevicePrimaryCtxRelease(device));
    return 0;
}
