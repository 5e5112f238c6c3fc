//! As much of hipRTC as it takes to turn a source into a code object.

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::PathBuf;
use std::ptr::{null, null_mut};

use libloading::Library;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

type Program = *mut c_void;
type Text = *const c_char;
type Create =
    unsafe extern "C" fn(&mut Program, Text, Text, c_int, *const Text, *const Text) -> c_int;
type Compile = unsafe extern "C" fn(Program, c_int, *const Text) -> c_int;
type GetSize = unsafe extern "C" fn(Program, &mut usize) -> c_int;
type GetBytes = unsafe extern "C" fn(Program, *mut u8) -> c_int;
type Destroy = unsafe extern "C" fn(&mut Program) -> c_int;

/// Gives the code object, or else the compiler's messages as the error.
pub fn compile(source: &str, option: &str) -> Result<Vec<u8>> {
    let (source, option) = (CString::new(source)?, CString::new(option)?);
    let library = open()?;
    // SAFETY: these are hipRTC's functions with their own types, and the strings outlive the calls.
    unsafe {
        let create = library.get::<Create>(b"hiprtcCreateProgram")?;
        let compile = library.get::<Compile>(b"hiprtcCompileProgram")?;
        let destroy = library.get::<Destroy>(b"hiprtcDestroyProgram")?;
        let mut program = null_mut();
        let name = c"source.hip".as_ptr();
        check(create(
            &mut program,
            source.as_ptr(),
            name,
            0,
            null(),
            null(),
        ))?;
        let is_compiled = compile(program, 1, &option.as_ptr()) == 0;
        let part = if is_compiled { "Code" } else { "ProgramLog" };
        let output = get(library, program, part);
        check(destroy(&mut program))?;
        if is_compiled {
            return output;
        }
        Err(String::from_utf8_lossy(&output?)
            .trim_end_matches('\0')
            .into())
    }
}

/// The library stays open, as the compiler in it does not expect to be unloaded.
fn open() -> Result<&'static Library> {
    let rocm = std::env::var_os("ROCM_PATH").unwrap_or("/opt/rocm".into());
    let path = PathBuf::from(rocm).join("lib/libhiprtc.so");
    // SAFETY: it is AMD's library, whose initialisers may run at any time.
    match unsafe { Library::new(path) } {
        Ok(library) => Ok(Box::leak(Box::new(library))),
        Err(cause) => Err(format!("{cause}: set ROCM_PATH to a ROCm with hipRTC").into()),
    }
}

/// Copies a part of a program, which must be live.
unsafe fn get(library: &Library, program: Program, part: &str) -> Result<Vec<u8>> {
    // SAFETY: the second call writes as many bytes as the first has named.
    unsafe {
        let get_size = library.get::<GetSize>(format!("hiprtcGet{part}Size").as_bytes())?;
        let get_bytes = library.get::<GetBytes>(format!("hiprtcGet{part}").as_bytes())?;
        let mut size = 0;
        check(get_size(program, &mut size))?;
        let mut bytes = vec![0; size];
        check(get_bytes(program, bytes.as_mut_ptr()))?;
        Ok(bytes)
    }
}

fn check(status: c_int) -> Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(format!("hipRTC failed with error {status}").into()),
    }
}
