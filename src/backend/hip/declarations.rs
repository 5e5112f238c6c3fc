//! Holds our declarations against HIP's real headers, and against `hip-sys`.

use std::mem::offset_of;
use std::path::PathBuf;
use std::process::Command;

use super::*;

/// Calls `$check!(ours, theirs)` for each field that we read.
macro_rules! fields {
    ($check:ident) => {
        [
            $check!(name, name),
            $check!(memory_bytes, totalGlobalMem),
            $check!(shared_bytes, sharedMemPerBlock),
            $check!(wave_size, warpSize),
            $check!(max_block, maxThreadsDim),
            $check!(target, gcnArchName),
        ]
    };
}

/// Calls `$check!(ours, theirs)` for each constant.
macro_rules! constants {
    ($check:ident) => {
        [
            $check!(ffi::STREAM_NON_BLOCKING, hipStreamNonBlocking),
            $check!(ffi::EVENT_BLOCKING_SYNC, hipEventBlockingSync),
            $check!(ffi::EVENT_DISABLE_TIMING, hipEventDisableTiming),
            $check!(SCHEDULE_BLOCKING_SYNC, hipDeviceScheduleBlockingSync),
            $check!(ffi::OUT_OF_MEMORY, hipError_t::hipErrorOutOfMemory),
            $check!(ffi::NOT_READY, hipError_t::hipErrorNotReady),
            $check!(ffi::ATTACH_GLOBAL, hipMemAttachGlobal),
            $check!(COPY_BY_ADDRESS, hipMemcpyKind::hipMemcpyDefault),
        ]
    };
}

const PRELUDE: &str = "
#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>
#include <cstddef>
template <size_t... N, class... A> constexpr bool takes(hipError_t (*)(A...)) {
    return ((sizeof(A) == N) && ...);
}
static_assert(sizeof(hipError_t) == sizeof(int));
";

#[test]
fn declarations_match_the_headers() {
    macro_rules! field {
        ($ours:ident, $theirs:ident) => {
            format!(
                "offsetof(hipDeviceProp_t, {}) == {}",
                stringify!($theirs),
                offset_of!(Properties, $ours)
            )
        };
    }
    macro_rules! constant {
        ($ours:expr, $theirs:path) => {
            format!("{} == {}", stringify!($theirs), $ours)
        };
    }
    let mut claims = vec![format!(
        "sizeof(hipDeviceProp_t) == {}",
        size_of::<Properties>()
    )];
    claims.extend(fields!(field));
    claims.extend(constants!(constant));
    for (ours, theirs) in [
        (ffi::CLOCK_KHZ, "ClockRate"),
        (ffi::COOPERATIVE_LAUNCH, "CooperativeLaunch"),
        (ffi::INTEGRATED, "Integrated"),
        (ffi::CACHE_BYTES, "L2CacheSize"),
        (ffi::THREADS_PER_UNIT, "MaxThreadsPerMultiProcessor"),
        (ffi::COMPUTE_UNITS, "MultiprocessorCount"),
    ] {
        claims.push(format!(
            "hipDeviceAttribute{theirs} == {}",
            ours[FIRST_SYMBOL]
        ));
    }
    claims.push(constant!(ffi::CAPTURE_RELAXED, hipStreamCaptureModeRelaxed));
    let tables = [
        CommonCalls::DECLARED,
        HipCalls::DECLARED,
        CooperativeCalls::DECLARED,
    ];
    for (symbol, sizes) in tables.concat() {
        let sizes: Vec<_> = sizes.iter().map(usize::to_string).collect();
        claims.push(format!("takes<{}>({symbol})", sizes.join(", ")));
    }
    let claims: Vec<_> = claims
        .iter()
        .map(|claim| format!("static_assert({claim});\n"))
        .collect();
    let source = tempfile::NamedTempFile::with_suffix(".cpp").unwrap();
    std::fs::write(&source, PRELUDE.to_string() + &claims.concat()).unwrap();

    let rocm = std::env::var_os("HIPKILN_DEPS")
        .map_or(".deps".into(), PathBuf::from)
        .join("rocm");
    let mut compiler = Command::new("c++");
    compiler
        .args(["-std=c++17", "-fsyntax-only", "-isystem"])
        .arg(rocm.join("include"));
    let output = compiler.arg(source.path()).output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

#[cfg(feature = "hip-sys")]
#[test]
fn declarations_match_hip_sys() {
    use hip_sys::hiprt::*;
    macro_rules! field {
        ($ours:ident, $theirs:ident) => {
            assert_eq!(
                offset_of!(Properties, $ours),
                offset_of!(hipDeviceProp_t, $theirs)
            )
        };
    }
    macro_rules! constant {
        ($ours:expr, $theirs:path) => {
            assert_eq!($ours as i64, $theirs as i64)
        };
    }
    assert_eq!(size_of::<Properties>(), size_of::<hipDeviceProp_t>());
    _ = (fields!(field), constants!(constant));
}

#[cfg(feature = "hip-sys")]
#[test]
fn the_linked_library_is_the_one_used() {
    let opened = library::open().unwrap();
    // SAFETY: the symbol's address is only compared.
    let found: *const () = unsafe { *opened.library.get(b"hipInit").unwrap() };
    assert_eq!(found, hip_sys::hiprt::hipInit as *const ());
}
