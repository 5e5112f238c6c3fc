//! What the user chose to keep, and which files that leaves out.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use hipkiln_engine::Error;
use hipkiln_object::{Processor, Target};

use super::shapes::{self, Shapes};
use crate::logic::format::file::{Header, Kind};
use crate::logic::format::types::DataType;

/// The choices beside the list of targets, which each command takes in its own way.
#[derive(Default, clap::Args)]
pub struct Choices {
    /// Keep the logic that this GPU uses
    #[arg(long, value_name = "MODEL", ignore_case = true)]
    gpu: Option<Gpu>,
    /// Keep the logic for this count of compute units, and the plain logic
    #[arg(long, value_name = "N", conflicts_with = "gpu")]
    compute_units: Option<NonZeroU32>,
    /// Keep these types of inputs: bf16, f16, f32, f64, f8, f6, f4, i8, c32 or c64
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = str::parse::<DataType>)]
    types: Vec<DataType>,
    /// Leave out what the library's ranked search never returns
    #[arg(long)]
    ranked_only: bool,
    /// Keep the kernels that the calls in this log of hipBLASLt or rocBLAS use; may be repeated
    #[arg(long, value_name = "LOG")]
    shapes: Vec<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Gpu {
    Mi50,
    Mi60,
    Mi100,
    Mi210,
    Mi250,
    Mi250x,
    Mi300a,
    Mi300x,
    Mi308x,
    Mi325x,
    Mi350x,
    Mi355x,
}

impl Gpu {
    fn name(self) -> String {
        let value = self.to_possible_value().expect("no model is skipped");
        value.get_name().into()
    }

    /// The processor and compute units of one device. An MI250 or MI250X is two devices.
    fn device(self) -> (&'static str, u32) {
        match self {
            Gpu::Mi50 => ("gfx906", 60),
            Gpu::Mi60 => ("gfx906", 64),
            Gpu::Mi100 => ("gfx908", 120),
            Gpu::Mi210 | Gpu::Mi250 => ("gfx90a", 104),
            Gpu::Mi250x => ("gfx90a", 110),
            Gpu::Mi300a => ("gfx942", 228),
            Gpu::Mi300x | Gpu::Mi325x => ("gfx942", 304),
            Gpu::Mi308x => ("gfx942", 80),
            Gpu::Mi350x | Gpu::Mi355x => ("gfx950", 256),
        }
    }
}

/// The choices, checked, and with their logs read.
pub struct Selection {
    /// Empty for all.
    pub(crate) processors: BTreeSet<String>,
    gpu: Option<Gpu>,
    pub(crate) compute_units: Option<u32>,
    /// Empty for all.
    pub(crate) types: BTreeSet<DataType>,
    pub(crate) ranked_only: bool,
    pub(crate) logs: Vec<(PathBuf, shapes::Lines)>,
    pub(crate) shapes: Shapes,
}

/// The first choice that leaves a file out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dropped {
    Processor,
    ComputeUnits,
    Type,
    Unranked,
}

impl Choices {
    /// Whether the user has made none.
    pub fn is_empty(&self) -> bool {
        let names_gpu = self.gpu.is_some() || self.compute_units.is_some();
        !names_gpu && self.types.is_empty() && !self.ranked_only && self.shapes.is_empty()
    }

    /// The same choices as options of `hipkiln logic`, which may run later and in another folder.
    /// Without a choice there are none, as a run's targets alone ask for no pruning.
    pub fn options(&self, targets: &[Target]) -> anyhow::Result<Vec<String>> {
        let mut options = Vec::new();
        if self.is_empty() {
            return Ok(options);
        }
        if let Some(gpu) = self.gpu {
            options.push(format!("--gpu={}", gpu.name()));
        }
        if let Some(count) = self.compute_units {
            options.push(format!("--compute-units={count}"));
        }
        for name in &self.types {
            options.push(format!("--types={name}"));
        }
        if self.ranked_only {
            options.push("--ranked-only".into());
        }
        for log in &self.shapes {
            options.push(format!("--shapes={}", lasting_path(log)?));
        }
        // A mistake is better refused now than when the build reaches its generator.
        self.select(targets)?;
        for id in targets.iter().filter_map(|target| target.amd()) {
            options.push(format!("--targets={id}"));
        }
        Ok(options)
    }

    /// Checks the choices, and reads their logs. An empty list of targets keeps every processor, or
    /// that of `--gpu`.
    pub fn select(&self, targets: &[Target]) -> anyhow::Result<Selection> {
        let processors = self.processors(targets)?;
        let mut shapes = Shapes::new();
        let mut logs = Vec::new();
        for path in &self.shapes {
            logs.push((std::path::absolute(path)?, shapes::read(path, &mut shapes)?));
        }
        let of_gpu = self.gpu.map(|gpu| gpu.device().1);
        Ok(Selection {
            processors,
            gpu: self.gpu,
            compute_units: of_gpu.or(self.compute_units.map(NonZeroU32::get)),
            types: self.types.iter().copied().collect(),
            ranked_only: self.ranked_only,
            logs,
            shapes,
        })
    }

    fn processors(&self, targets: &[Target]) -> Result<BTreeSet<String>, Error> {
        let of_gpu = self.gpu.map(|gpu| gpu.device().0.to_owned());
        if targets.is_empty() {
            return Ok(BTreeSet::from_iter(of_gpu));
        }
        let mut processors = BTreeSet::new();
        for id in targets.iter().filter_map(|target| target.amd()) {
            processors.insert(id.processor.to_string());
        }
        if processors.is_empty() {
            let cause = "logic is only for AMD GPUs; name one, as in -t gfx90a";
            return Err(Error::Usage(cause.into()));
        }
        match of_gpu {
            Some(processor) if !processors.contains(&processor) => Err(Error::Usage(format!(
                "that GPU is a {processor}; add it to -t, or leave -t out"
            ))),
            _ => Ok(processors),
        }
    }
}

/// A path by which another process can read the log, from any folder.
fn lasting_path(log: &Path) -> Result<String, Error> {
    let real = log.canonicalize().unwrap_or_default();
    match real.to_str() {
        Some(text) if real.is_file() => Ok(text.into()),
        _ => Err(Error::Usage(format!(
            "{} is no file with a UTF-8 name that can be read again; save the log in one",
            log.display()
        ))),
    }
}

impl Selection {
    /// The targets that `--gpu` stands for, if `-t` has named none.
    pub fn targets(&self) -> impl Iterator<Item = Target> {
        self.processors.iter().filter_map(|name| name.parse().ok())
    }

    pub(crate) fn keeps_all(&self) -> bool {
        self.processors.is_empty()
            && self.compute_units.is_none()
            && self.types.is_empty()
            && !self.ranked_only
            && self.logs.is_empty()
    }

    pub(crate) fn gpu_name(&self) -> Option<String> {
        Some(self.gpu?.name().to_uppercase())
    }

    /// The chosen count of compute units. That of a model says nothing of other processors.
    pub(crate) fn compute_units_of(&self, processor: &str) -> Option<u32> {
        match self.gpu {
            Some(gpu) if gpu.device().0 != processor => None,
            _ => self.compute_units,
        }
    }

    pub(crate) fn drops(&self, header: &Header) -> Option<Dropped> {
        if !self.keeps_processor(&header.processor) {
            return Some(Dropped::Processor);
        }
        let chosen_units = self.compute_units_of(&header.processor);
        if let (Some(own), Some(chosen)) = (header.compute_units, chosen_units) {
            if own != chosen {
                return Some(Dropped::ComputeUnits);
            }
        }
        let [a, b] = header.operation.inputs;
        if !self.keeps_type(a) || !self.keeps_type(b) {
            return Some(Dropped::Type);
        }
        let is_unranked = header.kind == Kind::FreeSize || header.experiment.is_some();
        if self.ranked_only && is_unranked {
            return Some(Dropped::Unranked);
        }
        None
    }

    fn keeps_processor(&self, name: &str) -> bool {
        // Logic for no one processor, such as rocBLAS's fallback, cannot be judged.
        if Processor::from_name(name).is_none() {
            return true;
        }
        self.processors.is_empty() || self.processors.contains(name)
    }

    fn keeps_type(&self, input: DataType) -> bool {
        // A type without a name cannot have been chosen.
        if !input.is_known() {
            return true;
        }
        self.types.is_empty() || self.types.contains(&input)
    }
}
