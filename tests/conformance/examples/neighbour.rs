//! Plays another library that was using HIP before hipkiln did, and checks that it is not disturbed.

use std::ffi::c_void;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use hipkiln::{Backend, Device, ErrorKind};
use rustix::time::{ClockId, clock_gettime};

type Handle = *mut c_void;
type Callback = unsafe extern "C" fn(Handle, i32, Handle);

unsafe extern "C" fn tell(_: Handle, _: i32, sender: Handle) {
    // SAFETY: `main` passes a sender that it never drops.
    _ = unsafe { &*sender.cast::<mpsc::Sender<()>>() }.send(());
}

unsafe extern "C" fn dawdle(_: Handle, _: i32, _: Handle) {
    std::thread::sleep(Duration::from_millis(500));
}

fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let name = std::env::args_os()
        .nth(1)
        .expect("usage: neighbour LIBRARY");
    // SAFETY: these are HIP's own functions, with their own types and with live arguments.
    unsafe {
        let hip = Box::leak(Box::new(libloading::Library::new(name)?));
        let new_stream = hip.get::<unsafe extern "C" fn(&mut Handle) -> i32>(b"hipStreamCreate")?;
        let flags = hip.get::<unsafe extern "C" fn(&mut u32) -> i32>(b"hipGetDeviceFlags")?;
        let last_error = hip.get::<unsafe extern "C" fn() -> i32>(b"hipPeekAtLastError")?;
        let call_back = hip.get::<unsafe extern "C" fn(Handle, Callback, Handle, u32) -> i32>(
            b"hipStreamAddCallback",
        )?;
        let (mut theirs, mut before, mut after) = (std::ptr::null_mut(), 0, 0);
        assert_eq!([new_stream(&mut theirs), flags(&mut before)], [0, 0]);

        let device = Device::open(Backend::Hip, 0)?;
        assert_eq!(device.upload(&[1u32, 2])?.to_vec()?, [1, 2]);
        assert_eq!((flags(&mut after), after), (0, before));

        assert_eq!(
            device.zeros::<u8>(1 << 44).unwrap_err().kind(),
            ErrorKind::OutOfMemory
        );
        assert_eq!(last_error(), 0);

        let (sender, called) = mpsc::channel::<()>();
        assert_eq!(
            call_back(theirs, tell, Box::into_raw(Box::new(sender)).cast(), 0),
            0
        );
        called.recv_timeout(Duration::from_secs(60))?;

        // hipkiln still sleeps while it waits.
        let stream = device.new_stream()?;
        assert_eq!(
            call_back(stream.as_raw().unwrap(), dawdle, std::ptr::null_mut(), 0),
            0
        );
        let (start, used) = (Instant::now(), thread_time());
        stream.synchronize()?;
        assert!(thread_time() - used < start.elapsed() / 5);
    }
    println!("undisturbed");
    Ok(())
}
