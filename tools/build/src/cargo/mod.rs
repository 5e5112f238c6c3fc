//! A build under Cargo: tells it what to watch, and leaves a library to embed, which is either
//! compiled or prebuilt.

#[cfg_attr(not(feature = "compile"), path = "no_compile.rs")]
mod compile;
#[cfg(feature = "compile")]
mod embed;
#[cfg(feature = "compile")]
mod inputs;
#[cfg(feature = "compile")]
mod prebuild;
mod prebuilt;
mod record;
mod script;
mod settings;
mod watch;

use std::path::Path;

use hipkiln_engine::error::{Error, Result};

use self::prebuilt::{Fit, Prebuilt};
use self::script::{Script, warn};
use crate::builder::Build;

impl Build {
    /// Builds from a build script, for `hipkiln::include_library!(name)` or
    /// `include_bindings!(name)`.
    pub fn compile(&self, name: &str) -> Result<()> {
        let script = Script::new(self, name)?;
        let result = match &self.prebuilt {
            Some(folder) => take_or_compile(&script, folder),
            None => script.compile(None),
        };
        watch::variables(&script.variables);
        result
    }
}

fn take_or_compile(script: &Script, folder: &Path) -> Result<()> {
    let opened = Prebuilt::open(script, folder);
    let last_resort = opened.as_ref().ok().and_then(Prebuilt::list);
    let compile = || script.compile(last_resort);
    if script.folder_to_prebuild()?.is_some() {
        return compile();
    }
    let kernels = format!("the prebuilt kernels in `{}`", folder.display());
    let prebuilt = match opened.and_then(Prebuilt::checked) {
        Ok(prebuilt) => prebuilt,
        Err(why) => {
            let note = format!(
                "{kernels} cannot be used, as {why}; the crate's author makes them with \
                 `HIPKILN_PREBUILD=1 cargo build`"
            );
            if script.is_verifying_package() {
                return Err(Error::Usage(format!("{note}, and must pack that folder")));
            }
            warn(&format!("hipkiln: {note}"));
            return compile();
        }
    };
    match prebuilt.fit()? {
        Fit::Exact => prebuilt.install(),
        Fit::Lacking(why) => {
            warn(&format!("hipkiln: {kernels} are not used, as {why}"));
            compile()
        }
        Fit::Loose(why) => match compile() {
            Err(error) if error.is_toolchain() => {
                warn(&format!("hipkiln: {kernels} are used, though {why}"));
                warn(&format!("hipkiln: they cannot be compiled here: {error}"));
                prebuilt.install()
            }
            result => {
                warn(&format!("hipkiln: {kernels} are not used, as {why}"));
                result
            }
        },
    }
}
