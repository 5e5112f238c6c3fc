//! `hipkiln ecal`.

use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use bytemuck::cast_slice;
use hipkiln::kernels::ecal::{Ecal, GAIN_SWITCHED, Hits, Weights};
use hipkiln_io::output::print;

use crate::files::{self, Outputs};
use crate::npy::{self, Array, Shape};
use crate::options::{Placement, two_numbers};

#[derive(clap::Args)]
pub struct Args {
    /// Packed samples: integers of shape (n, 16) or (events, n, 16)
    #[arg(value_name = "DIGIS.npy")]
    digis: PathBuf,
    /// The folder for amplitude.npy, amplitude_error.npy, jitter.npy and flags.npy
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Floating-point numbers of shape (2, 16): the amplitude's weights, then the time's
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// What a count is multiplied by, for gain ids 0 and 1 [default: 10,1]
    #[arg(long, value_name = "G0,G1", value_parser = two_numbers)]
    gains: Option<[f64; 2]>,
    /// Detector ids, for each channel or for those of one event. They go to ids.npy
    #[arg(long, value_name = "FILE")]
    ids: Option<PathBuf>,
    #[command(flatten)]
    placement: Placement,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut weights = Weights::default();
    if let Some(path) = &args.weights {
        [weights.amplitude, weights.time] = files::read(path, read_weights)?;
    }
    if let Some(gains) = args.gains {
        weights.gains = gains.map(|gain| gain as f32);
    }
    let digis = files::read(&args.digis, read_digis)?;
    // The last axis is that of a channel's samples.
    let mut channels = digis.shape;
    channels.0.pop();
    let ids = match &args.ids {
        Some(path) => Some(files::read(path, |path| read_ids(path, &channels))?),
        None => None,
    };

    let ecal = Ecal::new(&args.placement.open()?, weights)?;
    let hits = ecal.run(cast_slice(&digis.values), ids.as_deref())?;
    write_hits(&args, &hits, &channels)?;

    let switched = hits.flags.iter().filter(|&&it| it & GAIN_SWITCHED != 0);
    print(format_args!(
        "{} channels, {} with a gain switch: {}",
        hits.flags.len(),
        switched.count(),
        args.output.display()
    ))?;
    Ok(())
}

fn write_hits(args: &Args, hits: &Hits, shape: &Shape) -> anyhow::Result<()> {
    let inputs = [Some(&args.digis), args.ids.as_ref(), args.weights.as_ref()];
    let mut outputs = Outputs::default();
    let mut add = |name: &str, descr: &str, values: &[u8]| {
        let path = args.output.join(name);
        files::check_is_no_input(&path, &inputs)?;
        outputs.add(&path, |out| npy::write(out, descr, shape, values))
    };
    add("amplitude.npy", "<f4", cast_slice(&hits.amplitude))?;
    add(
        "amplitude_error.npy",
        "<f4",
        cast_slice(&hits.amplitude_error),
    )?;
    add("jitter.npy", "<f4", cast_slice(&hits.jitter))?;
    add("flags.npy", "<u4", cast_slice(&hits.flags))?;
    if let Some(ids) = &hits.ids {
        add("ids.npy", "<u4", cast_slice(ids))?;
    }
    outputs.publish()
}

fn read_digis(path: &Path) -> anyhow::Result<Array<u16>> {
    npy::read(path, |shape| match shape.0[..] {
        [_, 16] | [_, _, 16] => Ok(()),
        _ => bail!("its shape is {shape}, but must be (n, 16) or (events, n, 16)"),
    })
}

fn read_weights(path: &Path) -> anyhow::Result<[[f32; 16]; 2]> {
    let array = npy::read::<f32>(path, |shape| {
        ensure!(
            shape.0 == [2, 16],
            "its shape is {shape}, but must be (2, 16)"
        );
        Ok(())
    })?;
    Ok(*bytemuck::from_bytes(cast_slice(&array.values)))
}

/// The ids of one event are repeated for all.
fn read_ids(path: &Path, channels: &Shape) -> anyhow::Result<Vec<u32>> {
    let array = npy::read::<u32>(path, |shape| {
        let fits = !shape.0.is_empty() && channels.0.ends_with(&shape.0);
        ensure!(
            fits,
            "its shape is {shape}, but the channels' is {channels}"
        );
        Ok(())
    })?;
    let count = channels.count() as usize;
    Ok(array.values.into_iter().cycle().take(count).collect())
}
