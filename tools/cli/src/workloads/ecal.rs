//! `hipkiln ecal`.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use hipkiln::kernels::ecal::{Ecal, GAIN_SWITCHED, Weights};

use super::Placement;
use super::npy::{self, Array, Shape};
use crate::output::print;

#[derive(clap::Args)]
pub struct Args {
    /// Packed samples: integers of shape (n, 16) or (events, n, 16)
    #[arg(value_name = "DIGIS.npy")]
    digis: PathBuf,
    /// The folder for amplitude.npy, jitter.npy and flags.npy
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Floating-point numbers of shape (2, 16): the amplitude's weights, then the time's
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// What a count is multiplied by, for gain ids 0 and 1 [default: 10,1]
    #[arg(long, value_name = "G0,G1", value_parser = parse_gains)]
    gains: Option<[f32; 2]>,
    #[command(flatten)]
    placement: Placement,
}

fn parse_gains(text: &str) -> Result<[f32; 2], &'static str> {
    let number = |text: &str| text.trim().parse().ok().filter(|gain: &f32| gain.is_finite());
    let gains = text.split_once(',').and_then(|(low, high)| Some([number(low)?, number(high)?]));
    gains.ok_or("give two finite numbers, such as 10,1")
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let cannot_read = |path: &Path| format!("cannot read {}", path.display());
    let mut weights = Weights::default();
    if let Some(path) = &args.weights {
        [weights.amplitude, weights.time] =
            read_weights(path).with_context(|| cannot_read(path))?;
    }
    weights.gains = args.gains.unwrap_or(weights.gains);
    let digis = read_digis(&args.digis).with_context(|| cannot_read(&args.digis))?;

    let hits =
        Ecal::new(&args.placement.open()?, weights)?.run(bytemuck::cast_slice(&digis.values))?;

    let shape = Shape(digis.shape.0[..digis.shape.0.len() - 1].to_vec());
    let files = [
        ("amplitude.npy", "<f4", bytemuck::cast_slice(&hits.amplitude)),
        ("jitter.npy", "<f4", bytemuck::cast_slice(&hits.jitter)),
        ("flags.npy", "<u4", bytemuck::cast_slice(&hits.flags)),
    ];
    let folder = args.output.display();
    npy::write_all(&args.output, &shape, &files)
        .with_context(|| format!("cannot write to {folder}"))?;
    let switched = hits.flags.iter().filter(|&&flags| flags & GAIN_SWITCHED != 0).count();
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
        ensure!(shape.0 == [2, 16], "its shape is {shape}, but must be (2, 16)");
        Ok(())
    })?;
    Ok(*bytemuck::from_bytes(bytemuck::cast_slice(&array.values)))
}
