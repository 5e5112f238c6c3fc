//! With `--on-demand`, gives the generator a module in the place of each code object of the source.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use hipkiln_engine::base::paths::stem;
use hipkiln_ondemand::module::{Module, NewKernel, Recipe};
use hipkiln_ondemand::settings::{FORM_VARIABLE, Form, LIST_VARIABLE};
use hipkiln_ondemand::{Container, shared_variable};

use super::compile::Compile;
use super::pieces::cut;
use crate::hook::defer::{journal, own_path};

/// A shorter source is compiled sooner than it is deferred.
pub(super) const LEAST_BYTES: usize = 256 << 10;

/// The kernel makes the host pass embed device code, which the launcher then defers.
const FRAME_END: &str = "#ifdef HIPKILN_KERNELS
#include HIPKILN_KERNELS
#else
extern \"C\" __attribute__((global)) void hipkiln_frame() {}
#endif
";

impl Compile {
    /// Writes the output, and gives the number of kernels. `folder` is for its own files.
    pub(super) fn deferred(&self, source: &str, folder: &Path) -> anyhow::Result<usize> {
        let pieces = cut(source).map_err(|why| anyhow!(why))?;
        let frame = self.frame(&format!("{}{FRAME_END}", pieces.start), folder)?;
        let kernels = pieces.kernels.iter().map(|piece| NewKernel {
            name: piece.name,
            key: "",
            text: piece.text.as_bytes(),
            recipe: Recipe::Piece {
                directives: piece.directives.clone(),
            },
        });
        let kernels: Vec<NewKernel> = kernels.collect();

        let mut rest = pieces.start.to_owned();
        for name in &pieces.private_macros {
            rest += &format!("#ifdef {name}\n#error a kernel redefines it\n#endif\n");
        }
        // A variable that no kernel uses must show too, as the rest has none of the pieces.
        let mut keeping = self.clone();
        keeping
            .flags
            .push("-fkeep-persistent-storage-variables".into());
        keeping.compile_all(folder, &self.write_parts(folder, &[rest])?)?;
        let mut modules = Vec::new();
        for &target in &self.targets {
            let rest = self.link(folder, target, 1)?;
            if let Some(name) = shared_variable(&rest) {
                bail!("the kernels share {name}");
            }
            let module = Module::of_source(target.to_string(), frame.clone(), &kernels)?;
            journal(&module, stem(&self.source.to_string_lossy()));
            modules.push((target, module.to_bytes(&own_path()?, &rest)?));
        }
        self.write_output(&modules)?;
        Ok(kernels.len())
    }

    /// Has the launcher defer this source as a whole, which packs its headers and its commands.
    fn frame(&self, source: &str, folder: &Path) -> anyhow::Result<Arc<Container>> {
        let name = self.source.file_name().unwrap_or_default();
        let path = folder.join(format!("headers-of-{}", name.to_string_lossy()));
        let object = path.with_extension("frame");
        fs::write(&path, source)?;
        let mut command = self.launcher()?;
        command.args(["-fuse-cuid=none", "-c"]);
        command.args(self.targets.iter().map(|it| format!("--offload-arch={it}")));
        command.arg(&path).arg("-o").arg(&object);
        command.env(FORM_VARIABLE, Form::Files.name());
        command.env_remove(LIST_VARIABLE);
        let compiled = command.output()?;
        ensure!(
            compiled.status.success(),
            "its headers do not compile for the host"
        );
        let frame = Container::all_in(&fs::read(&object)?)?.pop();
        Ok(Arc::new(
            frame.context("the launcher does not defer its line")?,
        ))
    }
}
