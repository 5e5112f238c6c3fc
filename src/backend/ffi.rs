//! The raw calls. HIP's module API mirrors CUDA's driver API, so most are declared once.

use std::ffi::{OsStr, c_char, c_int, c_uint};

use libloading::Library;

use super::properties::Properties;
use super::raw::Raw;

/// A call that did not return success.
#[derive(Clone, Copy, Debug)]
pub(super) struct Failure {
    pub call: &'static str,
    /// A plain integer, since newer runtimes have more codes.
    pub code: c_int,
}

pub(super) type Status = Result<(), Failure>;

/// Which of a function's symbols a table loads.
pub(super) const FIRST_SYMBOL: usize = 0;
pub(super) const SECOND_SYMBOL: usize = 1;

/// Declares a table of C functions. Where there are two symbols, they are HIP's and CUDA's.
macro_rules! functions {
    ($table:ident { $($name:ident($($arg:ident: $type:ty),*) = $($symbol:ident)|+;)* }) => {
        pub(super) struct $table {
            $($name: (&'static str, unsafe extern "C" fn($($type),*) -> std::ffi::c_int),)*
        }

        #[allow(clippy::too_many_arguments)]
        impl $table {
            /// Each function's first symbol, and its parameters' sizes.
            #[cfg(test)]
            #[allow(dead_code)]
            pub(super) const DECLARED: &[(&str, &[usize])] =
                &[$(([$(stringify!($symbol)),+][0], &[$(size_of::<$type>()),*])),*];

            /// `library` must be the vendor's, and must never be closed.
            pub(super) unsafe fn load(
                library: &libloading::Library,
                which: usize,
            ) -> std::result::Result<$table, libloading::Error> {
                Ok($table {$($name: {
                    let symbol = [$(stringify!($symbol)),+][which];
                    // SAFETY: the vendor's library defines the symbol with this type.
                    (symbol, unsafe { *library.get(symbol.as_bytes())? })
                },)*})
            }

            $(#[inline]
            pub(super) unsafe fn $name(&self, $($arg: $type),*) -> $crate::backend::ffi::Status {
                // SAFETY: the caller keeps the C function's contract.
                match unsafe { (self.$name.1)($($arg),*) } {
                    0 => Ok(()),
                    code => Err($crate::backend::ffi::Failure { call: self.$name.0, code }),
                }
            })*
        }
    };
}
pub(super) use functions;

pub(super) const OUT_OF_MEMORY: c_int = 2;
pub(super) const NOT_READY: c_int = 600;
pub(super) const STREAM_NON_BLOCKING: c_uint = 1;
/// The other modes forbid allocation during a capture, one of them on every thread.
pub(super) const CAPTURE_RELAXED: c_int = 2;
pub(super) const EVENT_BLOCKING_SYNC: c_uint = 1;
pub(super) const EVENT_DISABLE_TIMING: c_uint = 2;
/// Managed memory that any stream may use.
pub(super) const ATTACH_GLOBAL: c_uint = 1;

// A device's attributes, by HIP's number and by CUDA's.
pub(super) const CLOCK_KHZ: [c_int; 2] = [5, 13];
pub(super) const COOPERATIVE_LAUNCH: [c_int; 2] = [10, 95];
pub(super) const INTEGRATED: [c_int; 2] = [16, 18];
pub(super) const CACHE_BYTES: [c_int; 2] = [19, 38];
pub(super) const THREADS_PER_UNIT: [c_int; 2] = [57, 39];
pub(super) const COMPUTE_UNITS: [c_int; 2] = [63, 16];

functions!(CommonCalls {
    init(flags: c_uint) = hipInit | cuInit;
    device_count(count: &mut c_int) = hipGetDeviceCount | cuDeviceGetCount;
    version(version: &mut c_int) = hipRuntimeGetVersion | cuDriverGetVersion;
    attribute(value: &mut u32, which: c_int, device: c_int)
        = hipDeviceGetAttribute | cuDeviceGetAttribute;
    pci_address(text: *mut u8, len: c_int, device: c_int)
        = hipDeviceGetPCIBusId | cuDeviceGetPCIBusId;
    allocate(memory: &mut Raw, bytes: usize) = hipMalloc | cuMemAlloc_v2;
    free(memory: Raw) = hipFree | cuMemFree_v2;
    memory(free: &mut usize, total: &mut usize) = hipMemGetInfo | cuMemGetInfo_v2;
    pin(memory: &mut Raw, bytes: usize, flags: c_uint) = hipHostMalloc | cuMemHostAlloc;
    unpin(memory: Raw) = hipHostFree | cuMemFreeHost;
    manage(memory: &mut Raw, bytes: usize, flags: c_uint) = hipMallocManaged | cuMemAllocManaged;
    fill_bytes(to: Raw, byte: u8, count: usize, stream: Raw) = hipMemsetD8Async | cuMemsetD8Async;
    fill_words(to: Raw, word: u32, count: usize, stream: Raw)
        = hipMemsetD32Async | cuMemsetD32Async;
    new_stream(stream: &mut Raw, flags: c_uint, priority: c_int)
        = hipStreamCreateWithPriority | cuStreamCreateWithPriority;
    drop_stream(stream: Raw) = hipStreamDestroy | cuStreamDestroy_v2;
    drain(stream: Raw) = hipStreamSynchronize | cuStreamSynchronize;
    order_after(stream: Raw, event: Raw, flags: c_uint) = hipStreamWaitEvent | cuStreamWaitEvent;
    begin_capture(stream: Raw, mode: c_int) = hipStreamBeginCapture | cuStreamBeginCapture_v2;
    end_capture(stream: Raw, graph: &mut Raw) = hipStreamEndCapture | cuStreamEndCapture;
    instantiate(executable: &mut Raw, graph: Raw, flags: u64)
        = hipGraphInstantiateWithFlags | cuGraphInstantiateWithFlags;
    launch_graph(executable: Raw, stream: Raw) = hipGraphLaunch | cuGraphLaunch;
    drop_executable(executable: Raw) = hipGraphExecDestroy | cuGraphExecDestroy;
    drop_graph(graph: Raw) = hipGraphDestroy | cuGraphDestroy;
    new_event(event: &mut Raw, flags: c_uint) = hipEventCreateWithFlags | cuEventCreate;
    drop_event(event: Raw) = hipEventDestroy | cuEventDestroy_v2;
    record(event: Raw, stream: Raw) = hipEventRecord | cuEventRecord;
    query(event: Raw) = hipEventQuery | cuEventQuery;
    wait(event: Raw) = hipEventSynchronize | cuEventSynchronize;
    elapsed(ms: &mut f32, start: Raw, end: Raw) = hipEventElapsedTime | cuEventElapsedTime;
    load_module(module: &mut Raw, code: *const u8) = hipModuleLoadData | cuModuleLoadData;
    unload_module(module: Raw) = hipModuleUnload | cuModuleUnload;
    function(function: &mut Raw, module: Raw, name: *const c_char)
        = hipModuleGetFunction | cuModuleGetFunction;
    global(address: &mut Raw, bytes: &mut usize, module: Raw, name: *const c_char)
        = hipModuleGetGlobal | cuModuleGetGlobal_v2;
    occupancy(blocks: &mut u32, function: Raw, threads: c_int, shared_bytes: usize)
        = hipModuleOccupancyMaxActiveBlocksPerMultiprocessor
        | cuOccupancyMaxActiveBlocksPerMultiprocessor;
    launch(
        function: Raw,
        grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint,
        shared_bytes: c_uint, stream: Raw, values: *const Raw, extra: Raw
    ) = hipModuleLaunchKernel | cuLaunchKernel;
});

// HIP 5.2 lacks it.
functions!(CooperativeCalls {
    launch(
        function: Raw,
        grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint,
        shared_bytes: c_uint, stream: Raw, values: *const Raw
    ) = hipModuleLaunchCooperativeKernel | cuLaunchCooperativeKernel;
});

impl CommonCalls {
    /// One of a device's attributes.
    pub(super) fn get(&self, which: c_int, device: c_int) -> Result<u32, Failure> {
        let mut value = 0;
        // SAFETY: the call only writes the value.
        unsafe { self.attribute(&mut value, which, device)? };
        Ok(value)
    }

    /// `vendor` is the number of the symbols that this table has loaded.
    pub(super) fn properties(&self, vendor: usize, device: c_int) -> Result<Properties, Failure> {
        let get = |which: [c_int; 2]| self.get(which[vendor], device);
        let mut address = [0; 32];
        // SAFETY: the call writes no more than that length.
        let status =
            unsafe { self.pci_address(address.as_mut_ptr(), address.len() as c_int, device) };
        Ok(Properties {
            compute_units: get(COMPUTE_UNITS)?,
            // A GPU that will not tell one of these can still be used.
            threads_per_unit: get(THREADS_PER_UNIT).ok(),
            clock_khz: get(CLOCK_KHZ).ok(),
            cache_bytes: get(CACHE_BYTES).ok(),
            pci_address: status.ok().map(|()| text(&address).to_ascii_lowercase()),
            is_integrated: get(INTEGRATED)? != 0,
            has_cooperative_launch: get(COOPERATIVE_LAUNCH)? != 0,
            has_managed_memory: true,
        })
    }

    /// Starts the driver, and counts its devices.
    pub(super) fn start(&self) -> Result<c_int, Failure> {
        let mut count = 0;
        // SAFETY: these calls only write the count.
        unsafe {
            self.init(0)?;
            self.device_count(&mut count)?;
        }
        Ok(count)
    }
}

/// Opens a vendor's library for good: its threads and exit handlers outlive any owner.
pub(super) fn open(name: impl AsRef<OsStr>) -> Result<&'static Library, libloading::Error> {
    // SAFETY: the library is a GPU runtime, whose initialisers are made to run at any time.
    let library = unsafe { Library::new(name)? };
    Ok(Box::leak(Box::new(library)))
}

/// The text in a C string's buffer.
pub(super) fn text(buffer: &[u8]) -> String {
    let before_nul = buffer.split(|&byte| byte == 0).next().unwrap_or(buffer);
    String::from_utf8_lossy(before_nul).into()
}
