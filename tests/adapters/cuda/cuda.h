/* Declares as much of CUDA's driver API as the example uses, so that it builds without the toolkit.
 */
#ifndef XPRTRDMA_TESTS_ADAPTERS_CUDA_CUDA_H
#define XPRTRDMA_TESTS_ADAPTERS_CUDA_CUDA_H

#include <stddef.h>

typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st* CUcontext;
typedef struct CUstream_st* CUstream;

typedef enum { CUDA_SUCCESS, CUDA_ERROR_INVALID_VALUE } CUresult;
typedef enum {
    CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS,
    CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED
} CUdevice_attribute;
typedef enum { CU_POINTER_ATTRIBUTE_SYNC_MEMOPS } CUpointer_attribute;
typedef enum { CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD } CUmemRangeHandleType;
typedef enum {
    CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX
} CUflushGPUDirectRDMAWritesTarget;
typedef enum { CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER } CUflushGPUDirectRDMAWritesScope;
enum { CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST = 1 };

CUresult cuInit(unsigned flags);
CUresult cuGetErrorString(CUresult result, const char** text);
CUresult cuDeviceGet(CUdevice* device, int ordinal);
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device);
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device);
CUresult cuDevicePrimaryCtxRelease(CUdevice device);
CUresult cuCtxPushCurrent(CUcontext context);
CUresult cuCtxPopCurrent(CUcontext* context);
CUresult cuMemAlloc(CUdeviceptr* address, size_t length);
CUresult cuMemFree(CUdeviceptr address);
CUresult cuPointerSetAttribute(const void* value, CUpointer_attribute which, CUdeviceptr address);
CUresult cuMemGetHandleForAddressRange(void* handle, CUdeviceptr address, size_t length,
                                       CUmemRangeHandleType type, unsigned long long flags);
CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t length, CUstream stream);
CUresult cuStreamSynchronize(CUstream stream);
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t length);
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t length);
CUresult cuFlushGPUDirectRDMAWrites(CUflushGPUDirectRDMAWritesTarget target,
                                    CUflushGPUDirectRDMAWritesScope scope);

#endif
