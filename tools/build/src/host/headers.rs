//! The headers that hipkiln brings, each with its path below the folder that they are unpacked in.

use hipkiln_engine::context::Context;
use hipkiln_engine::error::Result;

/// Before the semicolon stand the files of `include/` that keep their names. After it, each text
/// has a list of the names that it gets.
macro_rules! headers {
    ($($file:literal),* ; $($text:expr => [$($name:literal),* $(,)?]),* $(,)?) => {
        &[
            $(($file, include_str!(concat!("../../include/", $file))),)*
            $($(($name, $text),)*)*
        ]
    };
}

/// The text of headers, by path.
pub type Headers = [(&'static str, &'static str)];

/// They stand in for HIP's on `host` and `sm_NN`.
pub const PORTABLE: &Headers = headers![
    "hip/hip_bf16.h", "hip/hip_fp16.h", "hip/hip_runtime.h",
    "hip/hip_cooperative_groups.h", "hipkiln/group_primitives.h",
    "hipkiln/cuda.h", "hipkiln/cuda_math.h", "hipkiln/float_format.h", "hipkiln/half_type.h",
    "hipkiln/host.h", "hipkiln/host_block.h", "hipkiln/host_launch.h", "hipkiln/host_module.h",
    "hip/hip_bfloat16.h", "hip/hip_complex.h", "hip/hip_math_constants.h",
    "hipkiln/amdgcn.h", "hipkiln/as_clang.h", "hipkiln/atomics.h", "hipkiln/bits.h",
    "hipkiln/cache_hints.h", "hipkiln/conversions.h", "hipkiln/cuda_math_rare.h",
    "hipkiln/left_out.h", "hipkiln/maths.h", "hipkiln/matrix_cores.h", "hipkiln/rocprim.h",
    "hipkiln/rounding.h", "hipkiln/runtime_api.h", "hipkiln/types.h", "hipkiln/waves.h",
    "hipkiln/check/checker.h", "hipkiln/check/findings.h", "hipkiln/check/footprint.h",
    "hipkiln/check/history.h", "hipkiln/check/hooks.h", "hipkiln/check/list.h",
    "hipkiln/check/messages.h", "hipkiln/check/order.h", "hipkiln/check/regions.h",
    "hipkiln/check/run.h", "hipkiln/check/sites.h", "hipkiln/check/spin.h",
    "hipkiln/check/stores.h", "hipkiln/check/undefined.h", "hipkiln/check/watcher.h";
    "#include <hip/hip_runtime.h>\n" => [
        "hip/device_functions.h", "hip/hip_common.h", "hip/hip_vector_types.h",
        "hip/hip_runtime_api.h", "hip/math_functions.h",
    ],
    include_str!("../../include/hipkiln/absent.h") => [
        "hip/amd_detail/amd_hip_common.h", "hip/amd_detail/host_defines.h",
        "hip/channel_descriptor.h", "hip/driver_types.h",
        "hip/hip_deprecated.h", "hip/hip_ext.h",
        "hip/hip_ext_ocp.h", "hip/hip_fp4.h", "hip/hip_fp6.h", "hip/hip_fp8.h",
        "hip/hip_gl_interop.h", "hip/hip_hcc.h",
        "hip/hip_profile.h",
        "hip/hip_texture_types.h", "hip/hiprtc.h", "hip/library_types.h", "hip/linker_types.h",
        "hip/surface_types.h", "hip/texture_types.h",
    ],
];

/// They give CUDA's names to HIP, on every target, and replace the half types of an AMD target.
pub const CUDA_SPELLINGS: &Headers = headers![
    "hip/hip_cooperative_groups.h", "hipkiln/group_primitives.h",
    "hip/hip_bf16.h", "hip/hip_fp16.h", "hipkiln/float_format.h", "hipkiln/half_type.h",
    "hipkiln/cache_hints.h", "hipkiln/cuda_runtime_names.h", "hipkiln/rounding.h";
    "#include <hip/hip_cooperative_groups.h>\n" => ["cooperative_groups.h"],
    include_str!("../../include/spellings/cooperative_groups/reduce.h") => ["cooperative_groups/reduce.h"],
    "#include <cooperative_groups/reduce.h>\n" => ["cooperative_groups/scan.h"],
    include_str!("../../include/spellings/cuda/std/limits") => ["cuda/std/limits"],
    include_str!("../../include/spellings/cuda_bf16.h") => ["cuda_bf16.h"],
    include_str!("../../include/spellings/cuda_fp16.h") => ["cuda_fp16.h"],
    include_str!("../../include/spellings/cuda_fp8.h") => ["cuda_fp8.h"],
    include_str!("../../include/spellings/cuda_runtime.h") => ["cuda_runtime.h"],
    "#include <cuda_runtime.h>\n" => [
        "cuda.h", "cuda_runtime_api.h", "device_launch_parameters.h", "vector_types.h",
    ],
];

/// Returns a folder that holds these headers for the length of the build.
pub fn unpack(context: &Context, headers: &Headers) -> Result<String> {
    let folder = context.state.unpack(headers, &context.scratch)?;
    // Seen now, a header that was only just written is not taken for one being edited.
    for (name, _) in headers {
        context.inputs.files.digest(&format!("{folder}/{name}"));
    }
    Ok(folder)
}
