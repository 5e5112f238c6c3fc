//! A [`Driver`] for both vendors' GPUs.

use std::ffi::{CString, c_int};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use hipkiln_object::Kernel;

use super::checker::Caller;
use super::driver::{Driver, GraphInstance, MemoryKind, Pattern};
use super::ffi::{self, CommonCalls, CooperativeCalls, Failure, Status};
use super::launch::{Function, Launch};
use super::raw::Raw;
use crate::error::{Error, ErrorKind, Result};
use crate::sync::lock;

const LONGEST_NAP: Duration = Duration::from_millis(2);

/// Where HIP and CUDA differ, for one device.
pub(super) trait Vendor: Send + Sync {
    fn common(&self) -> &CommonCalls;
    fn cooperative(&self) -> Option<&CooperativeCalls>;

    /// Runs `calls` with this device current. Other libraries on the thread get theirs back.
    fn enter(&self, calls: impl FnOnce() -> Status) -> Status;

    /// Whether a wait for an event leaves the core to others. If not, it spins.
    fn sleeps_in_waits(&self) -> bool {
        true
    }

    /// The name of an error code.
    fn name_of(&self, code: c_int) -> String;

    /// Copies between any two kinds of memory.
    unsafe fn copy(&self, stream: Raw, from: Raw, to: Raw, bytes: usize) -> Status;

    /// Completes the limits that the code object does not state.
    unsafe fn prepare(&self, function: &mut Function) -> Status;

    fn error(&self, failure: Failure) -> Error {
        let Failure { call, code } = failure;
        let kind = if code == ffi::OUT_OF_MEMORY {
            ErrorKind::OutOfMemory
        } else {
            ErrorKind::Driver
        };
        kind.error(format_args!(
            "{call} failed with {} ({code})",
            self.name_of(code)
        ))
    }
}

pub(super) struct Gpu<V> {
    vendor: V,
    /// Streams are used again rather than destroyed: HIP would wait for all the streams that share
    /// a hardware queue with one, and a dropped buffer may be the last to hold it.
    streams: Mutex<Vec<KeptStream>>,
}

struct KeptStream {
    raw: Raw,
    is_urgent: bool,
    is_in_use: bool,
}

impl<V: Vendor> Gpu<V> {
    pub(super) fn new(vendor: V) -> Gpu<V> {
        Gpu {
            vendor,
            streams: Mutex::default(),
        }
    }

    #[inline]
    fn run(&self, calls: impl FnOnce(&CommonCalls) -> Status) -> Result<()> {
        self.vendor
            .enter(|| calls(self.vendor.common()))
            .map_err(|failure| self.vendor.error(failure))
    }

    /// Runs calls that store a handle.
    fn make(&self, calls: impl FnOnce(&CommonCalls, &mut Raw) -> Status) -> Result<Raw> {
        let mut made = Raw::NULL;
        self.run(|api| calls(api, &mut made))?;
        Ok(made)
    }
}

fn c_string(name: &str) -> Result<CString> {
    CString::new(name).map_err(|_| ErrorKind::BadCode.error("a name in the module holds a NUL"))
}

// Each block below passes on handles and memory that `Driver`'s contract makes valid.
impl<V: Vendor> Driver for Gpu<V> {
    fn enter(&self, calls: &mut dyn FnMut()) -> Result<()> {
        self.run(|_| {
            calls();
            Ok(())
        })
    }

    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<Raw> {
        // SAFETY: these calls only write the pointer that they are given.
        self.make(|api, memory| unsafe {
            match kind {
                MemoryKind::Device => api.allocate(memory, bytes),
                MemoryKind::Pinned => api.pin(memory, bytes, 0),
                MemoryKind::Managed => api.manage(memory, bytes, ffi::ATTACH_GLOBAL),
            }
        })
    }

    unsafe fn free(&self, kind: MemoryKind, memory: Raw) -> Result<()> {
        // SAFETY: the memory was allocated as this kind.
        self.run(|api| unsafe {
            match kind {
                MemoryKind::Device | MemoryKind::Managed => api.free(memory),
                MemoryKind::Pinned => api.unpin(memory),
            }
        })
    }

    fn free_bytes(&self) -> Result<u64> {
        let mut free = 0;
        // SAFETY: the call only writes the two numbers.
        self.run(|api| unsafe { api.memory(&mut free, &mut 0) })?;
        Ok(free as u64)
    }

    fn new_stream(&self, is_urgent: bool) -> Result<Raw> {
        // The oldest come first, as HIP spread those over its hardware queues.
        for kept in lock(&self.streams).iter_mut() {
            if !kept.is_in_use && kept.is_urgent == is_urgent {
                kept.is_in_use = true;
                return Ok(kept.raw);
            }
        }
        let flags = ffi::STREAM_NON_BLOCKING;
        let priority = if is_urgent { -1 } else { 0 };
        // SAFETY: the call only writes the handle.
        let raw = self.make(|api, stream| unsafe { api.new_stream(stream, flags, priority) })?;
        lock(&self.streams).push(KeptStream {
            raw,
            is_urgent,
            is_in_use: true,
        });
        Ok(raw)
    }

    unsafe fn drop_stream(&self, stream: Raw) -> Result<()> {
        for kept in lock(&self.streams).iter_mut() {
            if kept.raw == stream {
                kept.is_in_use = false;
                return Ok(());
            }
        }
        // SAFETY: the stream is live, and nothing else holds it.
        self.run(|api| unsafe { api.drop_stream(stream) })
    }

    unsafe fn drain(&self, stream: Raw) -> Result<()> {
        // SAFETY: the stream is live.
        self.run(|api| unsafe { api.drain(stream) })
    }

    unsafe fn copy(&self, stream: Raw, from: Raw, to: Raw, bytes: usize) -> Result<()> {
        // SAFETY: both ranges outlive the copy.
        self.run(|_| unsafe { self.vendor.copy(stream, from, to, bytes) })
    }

    unsafe fn fill(&self, stream: Raw, to: Raw, bytes: usize, pattern: Pattern) -> Result<()> {
        // SAFETY: the range outlives the fill.
        self.run(|api| unsafe {
            match pattern {
                Pattern::Byte(byte) => api.fill_bytes(to, byte, bytes, stream),
                Pattern::Word(word) => api.fill_words(to, word, bytes / 4, stream),
            }
        })
    }

    unsafe fn launch(&self, stream: Raw, launch: &Launch, _: Option<Caller>) -> Result<()> {
        let function = launch.function.raw;
        let [x, y, z] = launch.shape.grid;
        let [u, v, w] = launch.shape.block;
        let shared = launch.shape.shared_bytes;
        let values = launch.values_ptr();
        let extra = Raw::NULL;
        // SAFETY: there is one value of the right size for each argument, copied during the call.
        self.run(|api| unsafe {
            if !launch.function.is_cooperative {
                return api.launch(function, x, y, z, u, v, w, shared, stream, values, extra);
            }
            let api = self
                .vendor
                .cooperative()
                .expect("the device has cooperative launches");
            api.launch(function, x, y, z, u, v, w, shared, stream, values)
        })
    }

    unsafe fn order_after(&self, stream: Raw, event: Raw) -> Result<()> {
        // SAFETY: both handles are live.
        self.run(|api| unsafe { api.order_after(stream, event, 0) })
    }

    unsafe fn begin_capture(&self, stream: Raw) -> Result<()> {
        // SAFETY: the stream is live.
        self.run(|api| unsafe { api.begin_capture(stream, ffi::CAPTURE_RELAXED) })
    }

    unsafe fn end_capture(&self, stream: Raw) -> Result<GraphInstance> {
        let mut graph = Raw::NULL;
        // SAFETY: the stream is live.
        if let Err(error) = self.run(|api| unsafe { api.end_capture(stream, &mut graph) }) {
            // HIP leaves the stream of a spoilt capture invalid for good, so it is not kept.
            lock(&self.streams).retain(|kept| kept.raw != stream);
            return Err(error);
        }
        // SAFETY: nothing else knows the new graph.
        let executable = self.make(|api, executable| unsafe {
            let status = api.instantiate(executable, graph, 0);
            if status.is_err() {
                _ = api.drop_graph(graph);
            }
            status
        })?;
        Ok(GraphInstance { graph, executable })
    }

    unsafe fn launch_graph(&self, stream: Raw, instance: &GraphInstance) -> Result<()> {
        // SAFETY: the stream and the graph are live, and so is all that the graph uses.
        self.run(|api| unsafe { api.launch_graph(instance.executable, stream) })
    }

    unsafe fn drop_graph(&self, instance: &GraphInstance) -> Result<()> {
        // SAFETY: the graph is live and idle.
        self.run(|api| unsafe {
            let status = api.drop_executable(instance.executable);
            status.and(api.drop_graph(instance.graph))
        })
    }

    unsafe fn record(&self, stream: Raw, timed: bool) -> Result<Raw> {
        let mut flags = ffi::EVENT_BLOCKING_SYNC;
        if !timed {
            flags |= ffi::EVENT_DISABLE_TIMING;
        }
        // SAFETY: the stream is live, and nothing else knows the new event.
        self.make(|api, event| unsafe {
            api.new_event(event, flags)?;
            let status = api.record(*event, stream);
            if status.is_err() {
                _ = api.drop_event(*event);
            }
            status
        })
    }

    unsafe fn drop_event(&self, event: Raw) -> Result<()> {
        // SAFETY: the event is live. Both drivers keep one that a stream still needs.
        self.run(|api| unsafe { api.drop_event(event) })
    }

    unsafe fn is_done(&self, event: Raw) -> Result<bool> {
        let api = self.vendor.common();
        // SAFETY: the event is live.
        match self.vendor.enter(|| unsafe { api.query(event) }) {
            Ok(()) => Ok(true),
            Err(failure) if failure.code == ffi::NOT_READY => Ok(false),
            Err(failure) => Err(self.vendor.error(failure)),
        }
    }

    unsafe fn sleep_until(&self, event: Raw) -> Result<()> {
        if self.vendor.sleeps_in_waits() {
            // SAFETY: the event is live.
            return self.run(|api| unsafe { api.wait(event) });
        }
        // The naps grow with the wait, so none makes it much more than an eighth longer.
        let start = Instant::now();
        // SAFETY: the event is live.
        while !unsafe { self.is_done(event)? } {
            std::thread::sleep((start.elapsed() / 8).min(LONGEST_NAP));
        }
        Ok(())
    }

    unsafe fn seconds_between(&self, start: Raw, end: Raw) -> Result<f64> {
        let mut milliseconds = 0.0;
        // SAFETY: both events are live.
        self.run(|api| unsafe { api.elapsed(&mut milliseconds, start, end) })?;
        Ok(f64::from(milliseconds) / 1e3)
    }

    unsafe fn load(&self, code: &[u8]) -> Result<Raw> {
        // SAFETY: the code is whole, and suits the device and the runtime.
        self.make(|api, module| unsafe { api.load_module(module, code.as_ptr()) })
    }

    unsafe fn unload(&self, module: Raw) -> Result<()> {
        // SAFETY: the module is live and idle.
        self.run(|api| unsafe { api.unload_module(module) })
    }

    unsafe fn function(&self, module: Raw, kernel: &Kernel) -> Result<Function> {
        let name = c_string(&kernel.name)?;
        let mut function = Function::new(Raw::NULL, kernel);
        // SAFETY: the module is live, and its device is current.
        self.run(|api| unsafe {
            api.function(&mut function.raw, module, name.as_ptr())?;
            self.vendor.prepare(&mut function)
        })?;
        Ok(function)
    }

    unsafe fn blocks_per_unit(
        &self,
        function: &Function,
        threads: u32,
        shared_bytes: u32,
    ) -> Result<u32> {
        let mut blocks = 0;
        // SAFETY: the function is live, and its device is current.
        self.run(|api| unsafe {
            api.occupancy(
                &mut blocks,
                function.raw,
                threads as c_int,
                shared_bytes as usize,
            )
        })?;
        Ok(blocks)
    }

    unsafe fn global(&self, module: Raw, name: &str) -> Result<Raw> {
        let name = c_string(name)?;
        // SAFETY: the module is live, and its device is current.
        self.make(|api, address| unsafe { api.global(address, &mut 0, module, name.as_ptr()) })
    }
}
