# What CMake needs of a ROCm install to enable HIP: here, the headers in ROCM_PATH and the
# runtime in LIBRARY_PATH.
if(NOT TARGET hip-lang::device)
  add_library(hip-lang::device INTERFACE IMPORTED)
  target_include_directories(hip-lang::device SYSTEM INTERFACE "$ENV{ROCM_PATH}/include")
  target_link_libraries(hip-lang::device INTERFACE amdhip64)
endif()
set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET hip-lang::device)
