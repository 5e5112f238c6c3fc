# An ordinary HIP project that knows nothing of hipkiln. It builds every source beside this file.
cmake_minimum_required(VERSION 3.28)
set(CMAKE_HIP_COMPILER_ROCM_ROOT "${CMAKE_CURRENT_SOURCE_DIR}/rocm")
project(example HIP)

file(GLOB sources *.hip)
add_executable(example ${sources})
