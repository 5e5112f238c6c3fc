//! Takes channels from ordinary memory through a device, and the hits back.

use std::sync::Mutex;
use std::thread;

use super::{ALIGNMENT, Channel, Ecal, Hits, Outputs};
use crate::kernels::mapped::Mapped;
use crate::sync::{lock, resume_panic};
use crate::{Backend, Buffer, Device, Pinned, Pod, Result, Stream};

/// Channels in a batch: 5.5 MiB on the device, and as much pinned.
const BATCH: usize = 1 << 17;
/// One thread cannot fill pinned memory as fast as a GPU reads it.
const MOST_PIPELINES: usize = 8;

/// A stream with memory of its own, so that it never waits for another.
#[derive(Debug)]
pub(super) struct Pipeline {
    stream: Stream,
    channels: Staged<Channel>,
    amplitude: Staged<f32>,
    jitter: Staged<f32>,
    flags: Staged<u32>,
}

/// A buffer, and the pinned memory through which it is copied.
#[derive(Debug)]
struct Staged<T> {
    device: Buffer<T>,
    host: Pinned<T>,
}

/// Some channels, and the places for their results.
struct Batch<'a> {
    channels: &'a [Channel],
    amplitude: &'a mut [f32],
    amplitude_error: &'a mut [f32],
    jitter: &'a mut [f32],
    flags: &'a mut [u32],
}

/// Fills `hits`, which is as long as `channels`, but for the ids.
pub(super) fn run(ecal: &Ecal, channels: &[Channel], hits: &mut Hits) -> Result<()> {
    let all = Batch {
        channels,
        amplitude: &mut hits.amplitude,
        amplitude_error: &mut hits.amplitude_error,
        jitter: &mut hits.jitter,
        flags: &mut hits.flags,
    };
    if ecal.device.backend() == Backend::Host && channels.as_ptr().addr() % ALIGNMENT == 0 {
        return in_place(ecal, all);
    }
    if channels.is_empty() {
        return Ok(());
    }
    let pipelines = channels.len().div_ceil(BATCH).min(MOST_PIPELINES);
    let left = Mutex::new(all);
    let work = || work_through(ecal, &left);
    thread::scope(|scope| {
        let mut helpers = Vec::new();
        for _ in 1..pipelines {
            // If a thread cannot start, the others do its share.
            if let Ok(helper) = thread::Builder::new().spawn_scoped(scope, work) {
                helpers.push(helper);
            }
        }
        let mut result = work();
        for helper in helpers {
            result = result.and(resume_panic(helper.join()));
        }
        result
    })
}

/// Runs batches of what is left on one pipeline, until nothing is.
fn work_through(ecal: &Ecal, left: &Mutex<Batch>) -> Result<()> {
    let idle = lock(&ecal.idle).pop();
    let mut pipeline = match idle {
        Some(pipeline) => pipeline,
        None => Pipeline::new(&ecal.device)?,
    };
    loop {
        let batch = lock(left).split_off_first();
        if batch.channels.is_empty() {
            break;
        }
        pipeline.run(ecal, batch)?;
    }
    lock(&ecal.idle).push(pipeline);
    Ok(())
}

fn in_place(ecal: &Ecal, all: Batch) -> Result<()> {
    let device = &ecal.device;
    let channels = Mapped::reading(device, all.channels)?;
    let mut amplitude = Mapped::writing(device, all.amplitude)?;
    let mut jitter = Mapped::writing(device, all.jitter)?;
    let mut flags = Mapped::writing(device, all.flags)?;
    let outputs = Outputs {
        amplitude: &mut amplitude.buffer,
        jitter: &mut jitter.buffer,
        flags: &mut flags.buffer,
    };
    ecal.launch(&device.stream()?, (&channels.buffer).into(), outputs)?;
    all.amplitude_error.fill(1.0);
    amplitude.finish()?;
    jitter.finish()?;
    flags.finish()
}

impl<'a> Batch<'a> {
    /// Takes as many of the first channels as a pipeline has room for.
    fn split_off_first(&mut self) -> Batch<'a> {
        let len = self.channels.len().min(BATCH);
        let (channels, rest) = self.channels.split_at(len);
        self.channels = rest;
        Batch {
            channels,
            amplitude: split_off(&mut self.amplitude, len),
            amplitude_error: split_off(&mut self.amplitude_error, len),
            jitter: split_off(&mut self.jitter, len),
            flags: split_off(&mut self.flags, len),
        }
    }
}

fn split_off<'a, T>(values: &mut &'a mut [T], len: usize) -> &'a mut [T] {
    let (first, rest) = std::mem::take(values).split_at_mut(len);
    *values = rest;
    first
}

impl Pipeline {
    fn new(device: &Device) -> Result<Pipeline> {
        Ok(Pipeline {
            stream: device.new_stream()?,
            channels: Staged::new(device)?,
            amplitude: Staged::new(device)?,
            jitter: Staged::new(device)?,
            flags: Staged::new(device)?,
        })
    }

    fn run(&mut self, ecal: &Ecal, batch: Batch) -> Result<()> {
        let stream = &self.stream;
        let len = batch.channels.len();
        self.channels.upload(stream, batch.channels)?;
        let outputs = Outputs {
            amplitude: &mut self.amplitude.device,
            jitter: &mut self.jitter.device,
            flags: &mut self.flags.device,
        };
        ecal.launch(stream, self.channels.device.slice(..len)?, outputs)?;
        self.amplitude.download(stream, len)?;
        self.jitter.download(stream, len)?;
        self.flags.download(stream, len)?;
        batch.amplitude_error.fill(1.0);
        self.amplitude.read_into(batch.amplitude)?;
        self.jitter.read_into(batch.jitter)?;
        self.flags.read_into(batch.flags)
    }
}

impl<T: Pod> Staged<T> {
    fn new(device: &Device) -> Result<Staged<T>> {
        Ok(Staged {
            device: device.zeros(BATCH)?,
            host: device.pinned(BATCH)?,
        })
    }

    fn upload(&mut self, stream: &Stream, values: &[T]) -> Result<()> {
        let len = values.len();
        self.host.write()?[..len].copy_from_slice(values);
        stream.copy(self.host.slice(..len)?, self.device.slice_mut(..len)?)
    }

    fn download(&mut self, stream: &Stream, len: usize) -> Result<()> {
        stream.copy(self.device.slice(..len)?, self.host.slice_mut(..len)?)
    }

    /// Waits for the download, and copies it out.
    fn read_into(&self, values: &mut [T]) -> Result<()> {
        values.copy_from_slice(&self.host.read()?[..values.len()]);
        Ok(())
    }
}
