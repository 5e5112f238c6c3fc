//! What the user chose to keep, and which files that leaves out.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::ValueEnum;
use hipkiln_engine::Error;
use hipkiln_object::{Processor, Target};

use crate::logic::format::file::{Header, Kind};
use crate::logic::format::types::DataType;
use crate::logic::prune::shapes::{self, Shapes};

/// The choices beside the list of targets, which each command takes in its own way.
#[derive(clap::Args)]
pub struct Choices {
    /// Keep the logic that this GPU uses
    #[arg(long, value_name = "MODEL", ignore_case = true)]
    gpu: Option<Gpu>,
    /// Keep the logic for this count of compute units, and the plain logic
    #[arg(long, value_name = "N", conflicts_with = "gpu")]
    compute_units: Option<NonZeroU32>,
    /// Keep these types of inputs: bf16, f16, f32, f64, f8, i8, c32 or c64
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = str::parse::<DataType>)]
    types: Vec<DataType>,
    /// Leave out what the library's ranked search never returns
    #[arg(long)]
    ranked_only: bool,
    /// Keep the kernels that the calls in this log of hipBLASLt or rocBLAS use, and a few that
    /// serve any other size; may be repeated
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
    pub processors: BTreeSet<String>,
    gpu: Option<Gpu>,
    pub compute_units: Option<u32>,
    /// Empty for all.
    pub types: BTreeSet<DataType>,
    pub ranked_only: bool,
    pub logs: Vec<(PathBuf, shapes::Lines)>,
    pub shapes: Shapes,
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
    /// The same choices as options of `hipkiln logic`, which may run later and in another folder.
    /// Without a choice there are none, as a run's targets alone ask for no pruning.
    pub fn options(&self, targets: &[Target]) -> anyhow::Result<Vec<String>> {
        let mut options = Vec::new();
        let gpu = self.gpu.and_then(|gpu| gpu.to_possible_value());
        options.extend(gpu.map(|gpu| format!("--gpu={}", gpu.get_name())));
        options.extend(
            self.compute_units
                .map(|count| format!("--compute-units={count}")),
        );
        options.extend(self.types.iter().map(|name| format!("--types={name}")));
        options.extend(self.ranked_only.then(|| "--ranked-only".into()));
        for log in &self.shapes {
            let real = log.canonicalize().ok().filter(|real| real.is_file());
            let Some(real) = real.as_deref().and_then(|real| real.to_str()) else {
                let cause =
                    "is no file with a UTF-8 name that can be read again; save the log in one";
                return Err(Error::Usage(format!("{} {cause}", log.display())).into());
            };
            options.push(format!("--shapes={real}"));
        }
        if !options.is_empty() {
            // A mistake is better refused now than when the build reaches its generator.
            self.select(targets)?;
            options.extend(
                targets
                    .iter()
                    .filter_map(|it| Some(format!("--targets={}", it.amd()?))),
            );
        }
        Ok(options)
    }

    /// An empty list of targets keeps every processor, or that of `--gpu`.
    pub fn select(&self, targets: &[Target]) -> anyhow::Result<Selection> {
        let amd = targets.iter().filter_map(|target| target.amd());
        let mut processors: BTreeSet<String> = amd.map(|id| id.processor.to_string()).collect();
        if processors.is_empty() && !targets.is_empty() {
            let cause = "logic is only for AMD GPUs; name one, as in -t gfx90a";
            return Err(Error::Usage(cause.into()).into());
        }
        if let Some((processor, _)) = self.gpu.map(Gpu::device) {
            if processors.insert(processor.into()) && !targets.is_empty() {
                let cause = format!("that GPU is a {processor}; add it to -t, or leave -t out");
                return Err(Error::Usage(cause).into());
            }
        }
        let (mut shapes, mut logs) = (Shapes::new(), Vec::new());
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
}

impl Selection {
    pub fn keeps_all(&self) -> bool {
        self.processors.is_empty()
            && self.compute_units.is_none()
            && self.types.is_empty()
            && !self.ranked_only
            && self.logs.is_empty()
    }

    pub fn gpu_name(&self) -> Option<String> {
        Some(self.gpu?.to_possible_value()?.get_name().to_uppercase())
    }

    /// The chosen count of compute units. That of a model says nothing of other processors.
    pub fn compute_units_of(&self, processor: &str) -> Option<u32> {
        self.compute_units
            .filter(|_| self.gpu.is_none_or(|gpu| gpu.device().0 == processor))
    }

    /// Whatever hipkiln cannot judge stays: logic for no one processor, and types without a name.
    pub fn drops(&self, header: &Header) -> Option<Dropped> {
        let is_other_processor = !self.processors.is_empty()
            && Processor::from_name(&header.processor).is_some()
            && !self.processors.contains(&header.processor);
        let counts = (
            header.compute_units,
            self.compute_units_of(&header.processor),
        );
        let is_other_type = |input: &DataType| input.is_known() && !self.types.contains(input);
        if is_other_processor {
            Some(Dropped::Processor)
        } else if matches!(counts, (Some(own), Some(chosen)) if own != chosen) {
            Some(Dropped::ComputeUnits)
        } else if !self.types.is_empty() && header.operation.inputs.iter().any(is_other_type) {
            Some(Dropped::Type)
        } else if self.ranked_only && (header.kind == Kind::FreeSize || header.experiment.is_some())
        {
            Some(Dropped::Unranked)
        } else {
            None
        }
    }
}
