//! A [`Driver`] for both vendors' GPUs.

use std::ffi::{CString, c_int};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use hipkiln_object::Kernel;

use super::ffi::{self, Common, Failure, Status};
use super::{Driver, Function, Instance, Launch, Pattern, Place, Raw};
use crate::backend::checker::Party;
use crate::error::fail;
use crate::{Error, ErrorKind, Result, lock};

const LONGEST_NAP: Duration = Duration::from_millis(2);

/// Where HIP and CUDA differ, for one device.
pub(super) trait Vendor: Send + Sync {
    fn common(&self) -> &Common;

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

    /// Launches a kernel so that all its blocks run at once.
    unsafe fn launch_cooperative(&self, _stream: Raw, _launch: &Launch) -> Result<()> {
        fail!(
            Invalid,
            "it can synchronise its whole grid, which hipkiln offers only on AMD GPUs"
        )
    }

    /// Completes the limits that the code object does not state.
    unsafe fn prepare(&self, function: &mut Function) -> Status;

    fn error(&self, Failure { call, code }: Failure) -> Error {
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
    fn run(&self, calls: impl FnOnce(&Common) -> Status) -> Result<()> {
        self.vendor
            .enter(|| calls(self.vendor.common()))
            .map_err(|failure| self.vendor.error(failure))
    }

    /// Runs calls that store a handle.
    fn make(&self, calls: impl FnOnce(&Common, &mut Raw) -> Status) -> Result<Raw> {
        let mut made = Raw::NULL;
        self.run(|api| calls(api, &mut made)).map(|()| made)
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

    fn allocate(&self, place: Place, bytes: usize) -> Result<Raw> {
        // SAFETY: these calls only write the pointer that they are given.
        self.make(|api, memory| unsafe {
            match place {
                Place::Device => api.allocate(memory, bytes),
                Place::Pinned => api.pin(memory, bytes, 0),
            }
        })
    }

    unsafe fn free(&self, place: Place, memory: Raw) -> Result<()> {
        // SAFETY: the memory was allocated in this place.
        self.run(|api| unsafe {
            match place {
                Place::Device => api.free(memory),
                Place::Pinned => api.unpin(memory),
            }
        })
    }

    fn free_bytes(&self) -> Result<u64> {
        let mut free = 0;
        // SAFETY: the call only writes the two numbers.
        self.run(|api| unsafe { api.memory(&mut free, &mut 0) })
            .map(|()| free as u64)
    }

    fn new_stream(&self, is_urgent: bool) -> Result<Raw> {
        // The oldest come first, as HIP spread those over its hardware queues.
        let is_free = |kept: &&mut KeptStream| !kept.is_in_use && kept.is_urgent == is_urgent;
        if let Some(kept) = lock(&self.streams).iter_mut().find(is_free) {
            kept.is_in_use = true;
            return Ok(kept.raw);
        }
        let (flags, priority) = (ffi::STREAM_NON_BLOCKING, if is_urgent { -1 } else { 0 });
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
        if let Some(kept) = lock(&self.streams)
            .iter_mut()
            .find(|kept| kept.raw == stream)
        {
            kept.is_in_use = false;
            return Ok(());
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

    unsafe fn launch(&self, stream: Raw, launch: &Launch, _: Option<Party>) -> Result<()> {
        let Launch {
            function, shape, ..
        } = *launch;
        if function.is_cooperative {
            // SAFETY: the contract is the same.
            return unsafe { self.vendor.launch_cooperative(stream, launch) };
        }
        let ([x, y, z], [u, v, w], shared) = (shape.grid, shape.block, shape.shared_bytes);
        // SAFETY: there is one value of the right size for each argument, copied during the call.
        self.run(|api| unsafe {
            api.launch(
                function.raw,
                x,
                y,
                z,
                u,
                v,
                w,
                shared,
                stream,
                launch.list(),
                Raw::NULL,
            )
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

    unsafe fn end_capture(&self, stream: Raw) -> Result<Instance> {
        let (mut graph, mut executable) = (Raw::NULL, Raw::NULL);
        // SAFETY: the stream is live.
        if let Err(error) = self.run(|api| unsafe { api.end_capture(stream, &mut graph) }) {
            // HIP leaves the stream of a spoilt capture invalid for good, so it is not kept.
            lock(&self.streams).retain(|kept| kept.raw != stream);
            return Err(error);
        }
        // SAFETY: nothing else knows the new graph.
        self.run(|api| unsafe {
            api.instantiate(&mut executable, graph, 0)
                .inspect_err(|_| _ = api.drop_graph(graph))
        })?;
        Ok(Instance { graph, executable })
    }

    unsafe fn launch_graph(&self, stream: Raw, instance: &Instance) -> Result<()> {
        // SAFETY: the stream and the graph are live, and so is all that the graph uses.
        self.run(|api| unsafe { api.launch_graph(instance.executable, stream) })
    }

    unsafe fn drop_graph(&self, instance: &Instance) -> Result<()> {
        // SAFETY: the graph is live and idle.
        self.run(|api| unsafe {
            api.drop_executable(instance.executable)
                .and(api.drop_graph(instance.graph))
        })
    }

    unsafe fn record(&self, stream: Raw, timed: bool) -> Result<Raw> {
        let flags = ffi::EVENT_BLOCKING_SYNC | if timed { 0 } else { ffi::EVENT_DISABLE_TIMING };
        // SAFETY: the stream is live, and nothing else knows the new event.
        self.make(|api, event| unsafe {
            api.new_event(event, flags)?;
            api.record(*event, stream)
                .inspect_err(|_| _ = api.drop_event(*event))
        })
    }

    unsafe fn drop_event(&self, event: Raw) -> Result<()> {
        // SAFETY: the event is live. Both drivers keep one that a stream still needs.
        self.run(|api| unsafe { api.drop_event(event) })
    }

    unsafe fn is_done(&self, event: Raw) -> Result<bool> {
        // SAFETY: the event is live.
        match self
            .vendor
            .enter(|| unsafe { self.vendor.common().query(event) })
        {
            Ok(()) => Ok(true),
            Err(Failure {
                code: ffi::NOT_READY,
                ..
            }) => Ok(false),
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
        let (name, mut function) = (c_string(&kernel.name)?, Function::new(Raw::NULL, kernel));
        // SAFETY: the module is live, and its device is current.
        self.run(|api| unsafe {
            api.function(&mut function.raw, module, name.as_ptr())?;
            self.vendor.prepare(&mut function)
        })?;
        Ok(function)
    }

    unsafe fn global(&self, module: Raw, name: &str) -> Result<Raw> {
        let name = c_string(name)?;
        // SAFETY: the module is live, and its device is current.
        self.make(|api, address| unsafe { api.global(address, &mut 0, module, name.as_ptr()) })
    }
}
