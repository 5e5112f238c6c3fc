#include <hip/hip_runtime.h>

#include <cstdio>

void add(int *values, int count);
void scale(int *values, int count);

int main()
{
    int values[3] = {1, 2, 3}, *on_device;
    if (hipMalloc(&on_device, sizeof values) != hipSuccess ||
        hipMemcpy(on_device, values, sizeof values, hipMemcpyHostToDevice) != hipSuccess)
        return 1;
    add(on_device, 3);
    scale(on_device, 3);
    if (hipGetLastError() != hipSuccess ||
        hipMemcpy(values, on_device, sizeof values, hipMemcpyDeviceToHost) != hipSuccess)
        return 1;
    std::printf("%d %d %d\n", values[0], values[1], values[2]);
}
