//! Takes channels from ordinary memory through a device, and the hits back.

use std::sync::Mutex;
use std::thread;

use super::{ALIGNMENT, Channel, Ecal, Hits};
use crate::kernels::mapped::Window;
use crate::{Backend, Buffer, Device, Pinned, Pod, Result, Stream, lock};

/// Channels in a batch: 5.5 MiB on the device, and as much pinned.
const BATCH: usize = 1 << 17;
/// One thread cannot fill pinned memory as fast as a GPU reads it.
const MOST_LANES: usize = 8;

/// A stream with memory of its own, so that it never waits for another.
#[derive(Debug)]
pub(super) struct Lane {
    stream: Stream,
    channels: Staged<Channel>,
    amplitude: Staged<f32>,
    jitter: Staged<f32>,
    flags: Staged<u32>,
}

#[derive(Debug)]
struct Staged<T> {
    device: Buffer<T>,
    host: Pinned<T>,
}

struct Batch<'a> {
    channels: &'a [Channel],
    amplitude: &'a mut [f32],
    amplitude_error: &'a mut [f32],
    jitter: &'a mut [f32],
    flags: &'a mut [u32],
}

/// Fills `hits`, which is as long as `channels`, but for the ids.
pub(super) fn run(ecal: &Ecal, channels: &[Channel], hits: &mut Hits) -> Result<()> {
    let Hits {
        amplitude,
        amplitude_error,
        jitter,
        flags,
        ..
    } = hits;
    if ecal.device.backend() == Backend::Host && channels.as_ptr().addr() % ALIGNMENT == 0 {
        return in_place(
            ecal,
            Batch {
                channels,
                amplitude,
                amplitude_error,
                jitter,
                flags,
            },
        );
    }
    let mut columns = (
        amplitude.chunks_mut(BATCH),
        amplitude_error.chunks_mut(BATCH),
        jitter.chunks_mut(BATCH),
        flags.chunks_mut(BATCH),
    );
    let batches = Mutex::new(channels.chunks(BATCH).map_while(|channels| {
        let (amplitude, amplitude_error) = (columns.0.next()?, columns.1.next()?);
        let (jitter, flags) = (columns.2.next()?, columns.3.next()?);
        Some(Batch {
            channels,
            amplitude,
            amplitude_error,
            jitter,
            flags,
        })
    }));
    let work = || {
        let idle = lock(&ecal.idle).pop();
        let mut lane = idle.map_or_else(|| Lane::new(&ecal.device), Ok)?;
        std::iter::from_fn(|| lock(&batches).next()).try_for_each(|batch| lane.run(ecal, batch))?;
        lock(&ecal.idle).push(lane);
        Ok(())
    };
    thread::scope(|scope| {
        let lanes = channels.len().div_ceil(BATCH).min(MOST_LANES);
        // If a thread cannot start, the others do its share.
        let others = (1..lanes).flat_map(|_| thread::Builder::new().spawn_scoped(scope, work));
        let others: Vec<_> = others.collect();
        let ours = if lanes > 0 { work() } else { Ok(()) };
        let ended = others.into_iter().map(|other| other.join());
        ended.fold(ours, |all, one| {
            all.and(one.unwrap_or_else(|it| std::panic::resume_unwind(it)))
        })
    })
}

fn in_place(ecal: &Ecal, all: Batch) -> Result<()> {
    let device = &ecal.device;
    let channels = Window::reading(device, all.channels)?;
    let mut amplitude = Window::writing(device, all.amplitude)?;
    let mut jitter = Window::writing(device, all.jitter)?;
    let mut flags = Window::writing(device, all.flags)?;
    let outputs = (&mut amplitude.buffer, &mut jitter.buffer, &mut flags.buffer);
    ecal.launch(&device.stream()?, (&channels.buffer).into(), outputs)?;
    all.amplitude_error.fill(1.0);
    amplitude.finish().and(jitter.finish()).and(flags.finish())
}

impl Lane {
    fn new(device: &Device) -> Result<Lane> {
        Ok(Lane {
            stream: device.new_stream()?,
            channels: Staged::new(device)?,
            amplitude: Staged::new(device)?,
            jitter: Staged::new(device)?,
            flags: Staged::new(device)?,
        })
    }

    fn run(&mut self, ecal: &Ecal, batch: Batch) -> Result<()> {
        let (
            Lane {
                stream,
                channels,
                amplitude,
                jitter,
                flags,
            },
            len,
        ) = (self, batch.channels.len());
        channels.host.write()?[..len].copy_from_slice(batch.channels);
        stream.copy(
            channels.host.slice(..len)?,
            channels.device.slice_mut(..len)?,
        )?;
        let outputs = (&mut amplitude.device, &mut jitter.device, &mut flags.device);
        ecal.launch(stream, channels.device.slice(..len)?, outputs)?;
        amplitude.download(stream, len)?;
        jitter.download(stream, len)?;
        flags.download(stream, len)?;
        batch.amplitude_error.fill(1.0);
        batch
            .amplitude
            .copy_from_slice(&amplitude.host.read()?[..len]);
        batch.jitter.copy_from_slice(&jitter.host.read()?[..len]);
        batch.flags.copy_from_slice(&flags.host.read()?[..len]);
        Ok(())
    }
}

impl<T: Pod> Staged<T> {
    fn new(device: &Device) -> Result<Staged<T>> {
        Ok(Staged {
            device: device.zeros(BATCH)?,
            host: device.pinned(BATCH)?,
        })
    }

    fn download(&mut self, stream: &Stream, len: usize) -> Result<()> {
        stream.copy(self.device.slice(..len)?, self.host.slice_mut(..len)?)
    }
}
