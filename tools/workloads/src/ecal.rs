//! `hipkiln ecal`.

use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use hipkiln::kernels::ecal::{Ecal, GAIN_SWITCHED, Weights};

use super::files::{self, Outputs};
use super::npy::{self, Array, Shape};
use super::{Placement, two_numbers};
use hipkiln_io::output::print;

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
    weights.gains = args
        .gains
        .map_or(weights.gains, |gains| gains.map(|gain| gain as f32));
    let digis = files::read(&args.digis, read_digis)?;
    let shape = Shape(digis.shape.0[..digis.shape.0.len() - 1].to_vec());
    let ids = args
        .ids
        .as_ref()
        .map(|path| files::read(path, |path| read_ids(path, &shape)));
    let ids = ids.transpose()?;

    let ecal = Ecal::new(&args.placement.open()?, weights)?;
    let hits = ecal.run(bytemuck::cast_slice(&digis.values), ids.as_deref())?;

    let columns = [
        (
            "amplitude.npy",
            "<f4",
            bytemuck::cast_slice(&hits.amplitude),
        ),
        (
            "amplitude_error.npy",
            "<f4",
            bytemuck::cast_slice(&hits.amplitude_error),
        ),
        ("jitter.npy", "<f4", bytemuck::cast_slice(&hits.jitter)),
        ("flags.npy", "<u4", bytemuck::cast_slice(&hits.flags)),
    ];
    let ids = hits
        .ids
        .as_ref()
        .map(|ids| ("ids.npy", "<u4", bytemuck::cast_slice(ids)));
    let mut outputs = Outputs::default();
    for (name, descr, values) in columns.into_iter().chain(ids) {
        let path = args.output.join(name);
        let inputs = [Some(&args.digis), args.ids.as_ref(), args.weights.as_ref()];
        files::check_is_no_input(&path, &inputs)?;
        outputs.add(&path, |out| npy::write(out, descr, &shape, values))?;
    }
    outputs.publish()?;
    let folder = args.output.display();
    let switched = hits
        .flags
        .iter()
        .filter(|&&flags| flags & GAIN_SWITCHED != 0)
        .count();
    Ok(print(format_args!(
        "{} channels, {switched} with a gain switch: {folder}",
        hits.flags.len()
    ))?)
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
    Ok(*bytemuck::from_bytes(bytemuck::cast_slice(&array.values)))
}

fn read_ids(path: &Path, channels: &Shape) -> anyhow::Result<Vec<u32>> {
    let array = npy::read::<u32>(path, |shape| {
        let fits = !shape.0.is_empty() && channels.0.ends_with(&shape.0);
        ensure!(
            fits,
            "its shape is {shape}, but the channels' is {channels}"
        );
        Ok(())
    })?;
    let count = channels.0.iter().product::<u64>() as usize;
    Ok(array.values.into_iter().cycle().take(count).collect())
}
