//! Runs or plans a [`Build`]: sets the engine up, settles the targets, and builds the library.

mod build;
mod forecast;
mod setup;
mod targets;

use std::path::Path;

use hipkiln_engine::clang::targets::none_named;
use hipkiln_engine::error::Result;
use hipkiln_engine::events::progress::{Event, Progress};
use hipkiln_engine::events::report::Report;
use hipkiln_object::Target;

pub use self::forecast::{Estimate, Forecast, Planned};
pub use self::setup::Caching;
pub(crate) use self::setup::{Mode, Setup};
use crate::builder::Build;

/// The result of [`Build::named_targets`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NamedTargets {
    /// The canonical list.
    pub targets: Vec<Target>,
    /// Where it was named, such as `GPU_TARGETS` or `kiln.toml:1`.
    pub origin: String,
}

impl Build {
    /// Builds into `out`, outside Cargo: `MODULE/TARGET.co`, and the bundle `MODULE.hipfb`.
    pub fn run(&self, out: impl AsRef<Path>, progress: &mut dyn Progress) -> Result<Report> {
        Setup::new(self, Mode::Build)?.build(out.as_ref(), progress, |_, _, _| Ok(()))
    }

    /// Says what [`Build::run`] would do, and leaves `out` alone.
    ///
    /// With `sample`, a few of the jobs that have never been measured are run first.
    pub fn plan(
        &self,
        out: impl AsRef<Path>,
        sample: bool,
        progress: &mut dyn Progress,
    ) -> Result<Forecast> {
        let setup = Setup::new(self, Mode::Plan)?;
        let (forecast, _) =
            setup.with_library(out.as_ref(), progress, |library, executor, _| {
                forecast::forecast(library, executor, sample)
            })?;
        Ok(forecast)
    }

    /// The canonical list of targets, checked against the toolchain if there is one.
    pub fn target_list(&self, progress: &mut dyn Progress) -> Result<Vec<Target>> {
        let setup = Setup::new(self, Mode::Plan)?;
        let list = setup.request(progress)?.targets.ok_or_else(none_named)?;
        let toolchain = setup.toolchain();
        if list.names_amd()? {
            if let Err(error) = &toolchain.clang {
                let note = format!("not checked against a compiler: {error}");
                progress.event(Event::Note(&note));
            }
        }
        setup.canonical_targets(&list, &toolchain, progress)
    }

    /// As [`Build::target_list`], with the list's origin. It is `None` if no target is named, and
    /// says nothing of a missing compiler.
    pub fn named_targets(&self, progress: &mut dyn Progress) -> Result<Option<NamedTargets>> {
        let setup = Setup::new(self, Mode::Plan)?;
        let Some(list) = setup.request(progress)?.targets else {
            return Ok(None);
        };
        Ok(Some(NamedTargets {
            targets: setup.canonical_targets(&list, &setup.toolchain(), progress)?,
            origin: list.origin().into(),
        }))
    }

    /// The cache that [`Build::run`] would use. Its folder is made if it is missing.
    pub fn caching(&self) -> Result<Caching> {
        Setup::new(self, Mode::Build)?.caching()
    }
}
