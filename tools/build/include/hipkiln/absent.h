// Stands in for each of HIP's headers that `host` and `sm_NN` lack. Without it, a ROCm on the
// system's include path would be read, and would blame something else.
#error "hipkiln has this HIP header only for AMD targets, and not for `host` or `sm_NN`. Include it under #ifdef __AMDGPU__, or build this source for gfx* only"
