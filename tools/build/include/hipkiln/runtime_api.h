// The common part of HIP's runtime, so that a file can hold launch code beside its kernels. That
// code is compiled and never run, and nothing defines these functions: a kernel that calls one
// does not link.
#pragma once

#define HIP_KERNEL_NAME(...) __VA_ARGS__
#define HIP_SYMBOL(name) name
#define hipLaunchKernelGGL(kernel, ...) HIPKILN_LAUNCH((kernel), __VA_ARGS__)
#define HIPKILN_LAUNCH(kernel, grid, block, bytes, stream, ...) kernel<<<(grid), (block), (bytes), (stream)>>>(__VA_ARGS__)

typedef struct ihipStream_t *hipStream_t;
typedef struct ihipEvent_t *hipEvent_t;
typedef struct ihipGraph *hipGraph_t;
typedef struct hipGraphNode *hipGraphNode_t;
typedef struct hipGraphExec *hipGraphExec_t;
typedef struct __hip_texture *hipTextureObject_t;
typedef struct __hip_surface *hipSurfaceObject_t;
typedef void *hipDeviceptr_t;
typedef int hipDevice_t;

// A kernel can see these numbers, so they are HIP's.
enum hipError_t {
    hipSuccess = 0,
    hipErrorInvalidValue = 1,
    hipErrorOutOfMemory = 2,
    hipErrorMemoryAllocation = 2,
    hipErrorNotInitialized = 3,
    hipErrorInvalidConfiguration = 9,
    hipErrorNoDevice = 100,
    hipErrorInvalidDevice = 101,
    hipErrorInvalidHandle = 400,
    hipErrorNotReady = 600,
    hipErrorAssert = 710,
    hipErrorLaunchFailure = 719,
    hipErrorNotSupported = 801,
    hipErrorUnknown = 999,
};
enum hipMemcpyKind {
    hipMemcpyHostToHost,
    hipMemcpyHostToDevice,
    hipMemcpyDeviceToHost,
    hipMemcpyDeviceToDevice,
    hipMemcpyDefault,
};
enum hipFuncCache_t { hipFuncCachePreferNone, hipFuncCachePreferShared, hipFuncCachePreferL1, hipFuncCachePreferEqual };
enum hipFuncAttribute { hipFuncAttributeMaxDynamicSharedMemorySize = 8, hipFuncAttributePreferredSharedMemoryCarveout };
enum hipLimit_t { hipLimitStackSize, hipLimitPrintfFifoSize, hipLimitMallocHeapSize };
enum hipStreamCaptureMode { hipStreamCaptureModeGlobal, hipStreamCaptureModeThreadLocal, hipStreamCaptureModeRelaxed };
enum hipMemoryAdvise {
    hipMemAdviseSetReadMostly = 1,
    hipMemAdviseSetPreferredLocation = 3,
    hipMemAdviseSetAccessedBy = 5,
    hipMemAdviseSetCoarseGrain = 100,
};

#define hipStreamPerThread ((hipStream_t)2)
#define hipStreamDefault 0
#define hipStreamNonBlocking 1
#define hipEventDefault 0
#define hipEventBlockingSync 1
#define hipEventDisableTiming 2
#define hipHostMallocDefault 0
#define hipHostMallocPortable 1
#define hipHostMallocMapped 2
#define hipHostMallocWriteCombined 4
#define hipHostRegisterDefault 0
#define hipHostRegisterPortable 1
#define hipHostRegisterMapped 2
#define hipMemAttachGlobal 1
#define hipDeviceScheduleBlockingSync 4
#define hipDeviceMapHost 8
#define hipCpuDeviceId (-1)

// The numbers and the layout of these two differ between HIP's releases.
enum hipDeviceAttribute_t {
    hipDeviceAttributeClockRate,
    hipDeviceAttributeComputeCapabilityMajor,
    hipDeviceAttributeComputeCapabilityMinor,
    hipDeviceAttributeConcurrentManagedAccess,
    hipDeviceAttributeCooperativeLaunch,
    hipDeviceAttributeL2CacheSize,
    hipDeviceAttributeManagedMemory,
    hipDeviceAttributeMaxBlockDimX,
    hipDeviceAttributeMaxGridDimX,
    hipDeviceAttributeMaxSharedMemoryPerBlock,
    hipDeviceAttributeMaxSharedMemoryPerMultiprocessor,
    hipDeviceAttributeMaxThreadsPerBlock,
    hipDeviceAttributeMaxThreadsPerMultiProcessor,
    hipDeviceAttributeMemoryBusWidth,
    hipDeviceAttributeMemoryClockRate,
    hipDeviceAttributeMultiprocessorCount,
    hipDeviceAttributeWallClockRate,
    hipDeviceAttributeWarpSize,
};
struct hipDeviceProp_t {
    char name[256], gcnArchName[256];
    size_t totalGlobalMem, totalConstMem, sharedMemPerBlock, sharedMemPerBlockOptin, sharedMemPerMultiprocessor;
    size_t maxSharedMemoryPerMultiProcessor, memPitch, textureAlignment;
    // With CUDA's spellings or rocPRIM, a macro gives it the second name.
    union {
        int warpSize, __hipkiln_warp_size;
    };
    int major, minor, regsPerBlock, multiProcessorCount, maxThreadsPerMultiProcessor;
    int maxThreadsPerBlock, maxThreadsDim[3], maxGridSize[3];
    int clockRate, memoryClockRate, memoryBusWidth, l2CacheSize, pciBusID, pciDeviceID, pciDomainID;
    int canMapHostMemory, computeMode, concurrentKernels, concurrentManagedAccess, cooperativeLaunch;
    int ECCEnabled, integrated, managedMemory, asicRevision, gcnArch;
};

extern "C" {

const char *hipGetErrorName(hipError_t);
const char *hipGetErrorString(hipError_t);
hipError_t hipInit(unsigned);
hipError_t hipGetLastError();
hipError_t hipPeekAtLastError();
hipError_t hipRuntimeGetVersion(int *);
hipError_t hipDriverGetVersion(int *);

hipError_t hipGetDeviceCount(int *);
hipError_t hipGetDevice(int *);
hipError_t hipSetDevice(int);
hipError_t hipSetDeviceFlags(unsigned);
hipError_t hipDeviceGetName(char *, int, hipDevice_t);
hipError_t hipDeviceReset();
hipError_t hipDeviceSynchronize();
hipError_t hipGetDeviceProperties(hipDeviceProp_t *, int);
hipError_t hipDeviceGetAttribute(int *, hipDeviceAttribute_t, int);
hipError_t hipDeviceSetCacheConfig(hipFuncCache_t);
hipError_t hipDeviceGetLimit(size_t *, hipLimit_t);
hipError_t hipDeviceSetLimit(hipLimit_t, size_t);
hipError_t hipDeviceCanAccessPeer(int *, int, int);
hipError_t hipDeviceEnablePeerAccess(int, unsigned);
hipError_t hipDeviceDisablePeerAccess(int);

hipError_t hipMalloc(void **, size_t);
hipError_t hipMallocAsync(void **, size_t, hipStream_t);
hipError_t hipMallocManaged(void **, size_t, unsigned = 1);
hipError_t hipMallocPitch(void **, size_t *, size_t, size_t);
hipError_t hipHostMalloc(void **, size_t, unsigned = 0);
hipError_t hipFree(void *);
hipError_t hipFreeAsync(void *, hipStream_t);
hipError_t hipHostFree(void *);
hipError_t hipHostAlloc(void **, size_t, unsigned);
hipError_t hipMallocHost(void **, size_t);
hipError_t hipFreeHost(void *);
hipError_t hipHostRegister(void *, size_t, unsigned);
hipError_t hipHostUnregister(void *);
hipError_t hipHostGetDevicePointer(void **, void *, unsigned);
hipError_t hipMemGetInfo(size_t *, size_t *);
hipError_t hipMemPrefetchAsync(const void *, size_t, int, hipStream_t = 0);
hipError_t hipMemAdvise(const void *, size_t, hipMemoryAdvise, int);

hipError_t hipMemcpy(void *, const void *, size_t, hipMemcpyKind);
hipError_t hipMemcpyAsync(void *, const void *, size_t, hipMemcpyKind, hipStream_t = 0);
hipError_t hipMemcpyWithStream(void *, const void *, size_t, hipMemcpyKind, hipStream_t);
hipError_t hipMemcpy2D(void *, size_t, const void *, size_t, size_t, size_t, hipMemcpyKind);
hipError_t hipMemcpy2DAsync(void *, size_t, const void *, size_t, size_t, size_t, hipMemcpyKind, hipStream_t = 0);
hipError_t hipMemcpyHtoD(hipDeviceptr_t, const void *, size_t);
hipError_t hipMemcpyDtoH(void *, hipDeviceptr_t, size_t);
hipError_t hipMemcpyDtoD(hipDeviceptr_t, hipDeviceptr_t, size_t);
hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t, const void *, size_t, hipStream_t);
hipError_t hipMemcpyDtoHAsync(void *, hipDeviceptr_t, size_t, hipStream_t);
hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t, hipDeviceptr_t, size_t, hipStream_t);
hipError_t hipMemcpyPeerAsync(void *, int, const void *, int, size_t, hipStream_t = 0);
hipError_t hipMemcpyPeer(void *, int, const void *, int, size_t);
hipError_t hipMemset(void *, int, size_t);
hipError_t hipMemsetAsync(void *, int, size_t, hipStream_t = 0);
hipError_t hipMemsetD8(hipDeviceptr_t, unsigned char, size_t);
hipError_t hipMemsetD16(hipDeviceptr_t, unsigned short, size_t);
hipError_t hipMemsetD32(hipDeviceptr_t, int, size_t);
hipError_t hipMemset2D(void *, size_t, int, size_t, size_t);

hipError_t hipStreamCreate(hipStream_t *);
hipError_t hipStreamCreateWithFlags(hipStream_t *, unsigned);
hipError_t hipStreamCreateWithPriority(hipStream_t *, unsigned, int);
hipError_t hipStreamDestroy(hipStream_t);
int hipGetStreamDeviceId(hipStream_t);
hipError_t hipStreamQuery(hipStream_t);
hipError_t hipStreamSynchronize(hipStream_t);
hipError_t hipStreamWaitEvent(hipStream_t, hipEvent_t, unsigned = 0);
hipError_t hipEventCreate(hipEvent_t *);
hipError_t hipEventCreateWithFlags(hipEvent_t *, unsigned);
hipError_t hipEventDestroy(hipEvent_t);
hipError_t hipEventRecord(hipEvent_t, hipStream_t = 0);
hipError_t hipEventQuery(hipEvent_t);
hipError_t hipEventSynchronize(hipEvent_t);
hipError_t hipEventElapsedTime(float *, hipEvent_t, hipEvent_t);

hipError_t hipStreamBeginCapture(hipStream_t, hipStreamCaptureMode);
hipError_t hipStreamEndCapture(hipStream_t, hipGraph_t *);
hipError_t hipGraphInstantiate(hipGraphExec_t *, hipGraph_t, hipGraphNode_t *, char *, size_t);
hipError_t hipGraphLaunch(hipGraphExec_t, hipStream_t);
hipError_t hipGraphExecDestroy(hipGraphExec_t);
hipError_t hipGraphDestroy(hipGraph_t);

hipError_t hipLaunchKernel(const void *, dim3, dim3, void **, size_t = 0, hipStream_t = 0);
hipError_t hipFuncSetAttribute(const void *, hipFuncAttribute, int);
hipError_t hipFuncSetCacheConfig(const void *, hipFuncCache_t);
hipError_t hipLaunchCooperativeKernel(const void *, dim3, dim3, void **, unsigned, hipStream_t);

// What `<<<` stands for: on `host` the first, and in clang's CUDA one of the others.
int __hipPushCallConfiguration(dim3, dim3, size_t = 0, hipStream_t = 0);
#ifdef __CUDA__
int __cudaPushCallConfiguration(dim3, dim3, size_t = 0, hipStream_t = 0);
int cudaConfigureCall(dim3, dim3, size_t = 0, hipStream_t = 0);
#endif

} // extern "C"

// These take a pointer, a variable or a kernel of any type. A local type needs them to have a body.
#define HIPKILN_TYPED(...) template <class _Tp> hipError_t __VA_ARGS__ { return hipGetLastError(); }
HIPKILN_TYPED(hipMalloc(_Tp **, size_t))
HIPKILN_TYPED(hipMallocManaged(_Tp **, size_t, unsigned = 1))
HIPKILN_TYPED(hipMallocPitch(_Tp **, size_t *, size_t, size_t))
HIPKILN_TYPED(hipHostMalloc(_Tp **, size_t, unsigned = 0))
HIPKILN_TYPED(hipMallocAsync(_Tp **, size_t, hipStream_t))
HIPKILN_TYPED(hipGetSymbolAddress(void **, const _Tp &))
HIPKILN_TYPED(hipMemcpyToSymbol(const _Tp &, const void *, size_t, size_t = 0, hipMemcpyKind = hipMemcpyHostToDevice))
HIPKILN_TYPED(hipMemcpyFromSymbol(void *, const _Tp &, size_t, size_t = 0, hipMemcpyKind = hipMemcpyDeviceToHost))
HIPKILN_TYPED(hipMemcpyToSymbolAsync(const _Tp &, const void *, size_t, size_t, hipMemcpyKind, hipStream_t = 0))
HIPKILN_TYPED(hipMemcpyFromSymbolAsync(void *, const _Tp &, size_t, size_t, hipMemcpyKind, hipStream_t = 0))
HIPKILN_TYPED(hipLaunchCooperativeKernel(_Tp, dim3, dim3, void **, unsigned, hipStream_t))
HIPKILN_TYPED(hipOccupancyMaxActiveBlocksPerMultiprocessor(int *, _Tp, int, size_t))
HIPKILN_TYPED(hipOccupancyMaxPotentialBlockSize(int *, int *, _Tp, size_t = 0, int = 0))
#undef HIPKILN_TYPED
