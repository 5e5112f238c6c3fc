// Loads and stores with each hint for the caches, on types of every alignment.
#include <cuda_bf16.h>

// Copies 240 bytes, with each load and each store in turn.
template <class T> __device__ void copy(const char *from, char *to)
{
    const T *in = (const T *)from;
    T *out = (T *)to;
    for (unsigned i = threadIdx.x; i < 240 / sizeof(T); i += blockDim.x) {
        switch (i % 5) {
        case 0: __stwb(out + i, __ldca(in + i)); break;
        case 1: __stcs(out + i, __ldcs(in + i)); break;
        case 2: __stcg(out + i, __ldcg(in + i)); break;
        case 3: __stwt(out + i, __ldcv(in + i)); break;
        case 4: __stcs(out + i, __ldlu(in + i)); break;
        }
    }
}

extern "C" __global__ void copy_with_hints(const char *in, char *out)
{
    copy<char>(in, out);
    copy<__nv_bfloat16>(in + 240, out + 240);
    copy<float>(in + 480, out + 480);
    copy<uchar4>(in + 720, out + 720);
    copy<long long>(in + 960, out + 960);
    copy<int4>(in + 1200, out + 1200);
}
