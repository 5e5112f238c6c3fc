//! Times one workload on the best device, and prints JSON. `tools/bench/workloads` runs it.
//!
//! Arguments: `ecal CHANNELS`, `hamming LIST` or `scale-fit REFLECTIONS CELL…`. The first and
//! the last file hold raw values, and the crystal is hexagonal.

use std::error::Error;
use std::time::Instant;

use hipkiln::kernels::LIBRARY;
use hipkiln::kernels::ecal::{Channel, DeviceHits, Ecal, Weights};
use hipkiln::kernels::hamming::{Cutoff, DeviceSequences, Hamming, Sequences};
use hipkiln::kernels::scale_fit::{Crystal, GridOptions, ScaleFit, Symmetry};
use hipkiln::{Device, Pod};
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const EVENT: usize = 61_200;
const EVENTS: usize = 1000;

fn main() -> Result<()> {
    let device = Device::best(&LIBRARY)?;
    device.warm_up(&LIBRARY)?;
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let mut figures = match &arguments[..] {
        [name, file] if name == "ecal" => ecal(&device, &values(file)?)?,
        [name, file] if name == "hamming" => hamming(&device, &std::fs::read_to_string(file)?)?,
        [name, file, cell @ ..] if name == "scale-fit" => scale_fit(&device, file, cell)?,
        _ => return Err("run tools/bench/workloads".into()),
    };
    figures["device"] = device.to_string().into();
    println!("{figures}");
    Ok(())
}

fn values<T: Pod>(file: &str) -> Result<Vec<T>> {
    Ok(std::fs::read(file)?
        .chunks(size_of::<T>())
        .map(bytemuck::pod_read_unaligned)
        .collect())
}

/// The seconds of each run, up to 3 s in all, and the last result. Dropping one is not timed.
fn time<T>(runs: usize, mut work: impl FnMut() -> hipkiln::Result<T>) -> Result<(Vec<f64>, T)> {
    let mut seconds = Vec::new();
    loop {
        let start = Instant::now();
        let result = work()?;
        seconds.push(start.elapsed().as_secs_f64());
        if seconds.len() == runs || seconds.iter().sum::<f64>() > 3.0 {
            return Ok((seconds, result));
        }
    }
}

fn ecal(device: &Device, sample: &[Channel]) -> Result<Value> {
    let event: Vec<_> = sample.iter().copied().cycle().take(EVENT).collect();
    let (ecal, stream, all) = (
        Ecal::new(device, Weights::default())?,
        device.stream()?,
        event.repeat(EVENTS),
    );
    let (channels, mut hits) = (device.upload(&all)?, DeviceHits::new(device, all.len())?);
    let mut twin = device.zeros::<Channel>(all.len())?;
    let (mut kernel, mut copy) = (Vec::new(), Vec::new());
    for _ in 0..11 {
        let start = stream.record()?;
        stream.copy(&channels, &mut twin)?;
        let between = stream.record()?;
        ecal.run_on(&stream, &channels, None, &mut hits)?;
        kernel.push(stream.record()?.since(&between)?.as_secs_f64());
        copy.push(between.since(&start)?.as_secs_f64());
    }
    drop(twin);
    let (one_event, _) = time(101, || ecal.run(&event, None))?;
    let (with_copies, found) = time(5, || ecal.run(&all, None))?;
    assert!(found.amplitude == hits.amplitude.to_vec()?);
    let sum: f64 = found.amplitude.into_iter().map(f64::from).sum();
    Ok(json!({
        "kernel": kernel, "copy": copy, "one_event": one_event, "with_copies": with_copies, "sum": sum,
    }))
}

fn hamming(device: &Device, list: &str) -> Result<Value> {
    let hamming = Hamming::new(device, Cutoff::Mismatches(2))?;
    let mut strings: Vec<_> = list.lines().map(String::from).collect();
    let (unique, _) = time(5, || {
        hamming.run(&Sequences::from_iter(&strings).unique(), None)
    })?;
    strings.sort();
    // Laid out in memory as if they had been read in this order.
    let strings = strings.clone();
    let (sorted, matrix) = time(5, || hamming.run(&Sequences::from_iter(&strings), None))?;

    let sequences = Sequences::from_iter(&strings);
    let (bytes, offsets) = (
        device.upload(sequences.bytes())?,
        device.upload(sequences.offsets())?,
    );
    let rows = DeviceSequences::new(&bytes, &offsets);
    let (resident, _) = time(5, || hamming.run_on_device(rows, None))?;
    let entries = matrix.indices.iter().zip(&matrix.data);
    let sum: u64 = entries
        .map(|(&column, &value)| u64::from(column) * u64::from(value))
        .sum();
    Ok(json!({
        "sorted": sorted, "unique": unique, "resident": resident, "entries": matrix.data.len(), "sum": sum,
    }))
}

fn scale_fit(device: &Device, file: &str, cell: &[String]) -> Result<Value> {
    let cell: Vec<f64> = cell.iter().flat_map(|side| side.parse()).collect();
    let crystal = Crystal::new(cell[..].try_into()?, Symmetry::Hexagonal)?;
    let (reflections, mut options) = (values(file)?, GridOptions::default());
    let (whole, _) = time(11, || {
        ScaleFit::new(device, &crystal, &reflections)?.grid(options)
    })?;
    let mut scale = ScaleFit::new(device, &crystal, &reflections)?;
    let (resident, grid) = time(11, || scale.grid(options))?;
    options.robust = true;
    let (robust, _) = time(5, || scale.grid(options))?;
    let fits = grid.coarse.iter().chain(&grid.fine);
    let table: Vec<_> = fits
        .map(|fit| [fit.solvent.k_sol, fit.solvent.b_sol, fit.r])
        .collect();
    Ok(json!({ "whole": whole, "resident": resident, "robust": robust, "table": table }))
}
