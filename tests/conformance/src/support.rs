//! What the cases share.

use std::fmt::Debug;

use hipkiln::{Arguments, Device, ErrorKind, Grid, Kernel, Library, Target};
use hipkiln_object::library::{Archive, Contents};

pub static KERNELS: Library = hipkiln::include_library!("conformance");

pub type Outcome = Result<(), libtest_mimic::Failed>;
pub type Case = (&'static str, fn(&Device) -> Outcome);

/// Lists a file's cases under their names.
macro_rules! cases {
    ($($case:ident),* $(,)?) => {
        pub const CASES: &[$crate::support::Case] = &[$((stringify!($case), $case)),*];
    };
}
pub(crate) use cases;

/// Files of `tests/data` with their names, embedded so that the suite can be copied to a GPU.
macro_rules! files {
    ($folder:literal: $($name:expr),+) => {
        [$(($name, include_bytes!(concat!("../../data/", $folder, "/", $name)) as &[u8])),+]
    };
}
pub(crate) use files;

/// The kernel at `module/name`.
pub fn kernel(device: &Device, path: &str) -> hipkiln::Result<Kernel> {
    let (module, name) = path.split_once('/').unwrap();
    device.load(&KERNELS, module)?.kernel(name)
}

pub fn launch(
    device: &Device,
    path: &str,
    grid: Grid,
    with: impl Arguments,
) -> hipkiln::Result<()> {
    unsafe { kernel(device, path)?.launch(grid, with) }
}

pub fn one_thread() -> Grid {
    Grid::new([1], [1])
}

/// A module's bytes, as the library holds them for `device`.
pub fn code(device: &Device, module: &str) -> Vec<u8> {
    let library = include_bytes!(concat!(env!("OUT_DIR"), "/conformance.hipkiln"));
    code_in(library, device.code_in(&KERNELS).unwrap(), module)
}

pub fn code_in(library: &[u8], target: Target, module: &str) -> Vec<u8> {
    let (Contents { archives, .. }, bytes) = Contents::parse(library).unwrap();
    let at = archives
        .iter()
        .position(|label| label.target == target)
        .unwrap();
    let start: u64 = archives[..at].iter().map(|label| label.len).sum();
    let archive = Archive::parse(&bytes[start as usize..][..archives[at].len as usize]).unwrap();
    archive.module(module).unwrap().unwrap()
}

/// A function of type `F` in the library that drives a GPU, by HIP's name and by CUDA's. hipkiln
/// keeps that library loaded.
pub unsafe fn vendor_function<F: Copy>(device: &Device, [hip, cuda]: [&str; 2]) -> F {
    let (file, name) = match device.runtime_version().unwrap() {
        (major, _) if device.target().amd().is_some() => (format!("libamdhip64.so.{major}"), hip),
        _ => ("libcuda.so.1".into(), cuda),
    };
    let library = unsafe { libloading::Library::new(file) }.unwrap();
    *unsafe { library.get(name.as_bytes()) }.unwrap()
}

/// Asserts an error of this kind, whose message holds all of `words`.
#[track_caller]
pub fn refused<T: Debug>(result: hipkiln::Result<T>, kind: ErrorKind, words: &[&str]) {
    let error = result.unwrap_err();
    let message = error.to_string();
    assert!(
        error.kind() == kind && words.iter().all(|word| message.contains(word)),
        "{error:?}"
    );
}

/// Rounds of the kernel `slow` that take some milliseconds.
pub const SLOW: u32 = 3_000_000;

/// What `slow` makes of `state` in `SLOW` rounds.
pub fn after_slow(state: u32) -> u32 {
    (0..SLOW).fold(state, |value, _| {
        value.wrapping_mul(1664525).wrapping_add(1013904223)
    })
}
