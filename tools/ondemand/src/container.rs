//! What a deferred source's object holds where the bundle of device code would be.
//!
//! It is a bundle too, so that other tools pass over it. `runtime/parts.c` reads its plain entries.

use std::cmp::Reverse;

use hipkiln_engine::Result;
use hipkiln_engine::base::paths::file_name;
use hipkiln_engine::clang::recipe::Unit;
use hipkiln_object::{AmdTarget, Processor};
use serde::{Deserialize, Serialize};

use crate::host::HostFacts;
use crate::ir::{self, Kernel};
use crate::packing::{Entries, MOST_BYTES, compress, damaged, decompress, is_id};
use crate::pass::Pass;

#[derive(Serialize, Deserialize)]
pub struct Container {
    /// The source's name, without its folder.
    pub source: String,
    /// Why its kernels can only be generated together. It holds for all passes or none, since HIP is
    /// given a kernel's code for all targets at once.
    pub whole_because: Option<String>,
    pub passes: Vec<Pass>,
    /// The passes' texts, compressed.
    #[serde(skip)]
    texts: Vec<u8>,
    /// The parts that were generated as it was built.
    #[serde(skip)]
    pub(crate) parts: Vec<u8>,
}

impl Container {
    /// `passes` has each target's unit and product. `whole_because` says why they are sources, if
    /// they are.
    pub fn new(
        passes: &[(&Unit, &[u8])],
        host: &HostFacts,
        whole_because: Option<String>,
    ) -> Result<Container> {
        let (first, _) = passes[0];
        let kernels = match whole_because.or_else(|| host.variable()) {
            Some(why) => Err(why),
            None => separable_kernels(passes),
        };
        let mut container = Container {
            source: file_name(&first.source).into(),
            whole_because: kernels.as_ref().err().cloned(),
            passes: Vec::new(),
            texts: Vec::new(),
            parts: Vec::new(),
        };
        let of_host = host.symbols.iter().map(|symbol| Kernel {
            symbol: symbol.clone(),
            weight: 0,
        });
        let kernels = kernels.unwrap_or_else(|_| vec![of_host.collect(); passes.len()]);
        let mut end = 0;
        for (&(unit, text), kernels) in passes.iter().zip(kernels) {
            let mut pass = Pass::of(unit, end..end + text.len(), kernels);
            pass.id = pass.id_with(&container.source, container.is_whole(), text);
            container.passes.push(pass);
            end += text.len();
        }
        container.texts = compress(passes.iter().map(|&(_, text)| text))?;
        Ok(container)
    }

    pub fn is_whole(&self) -> bool {
        self.whole_because.is_some()
    }

    /// `generator` is the path of the hipkiln command, and `parts` were generated for these passes.
    pub fn to_bytes(&self, generator: &str, parts: &[u8]) -> Result<Vec<u8>> {
        let description = serde_json::to_vec(self).map_err(std::io::Error::from)?;
        let description = compress([&*description])?;
        let devices = self.devices() + "\0";
        let entries = [
            ("devices", devices.as_bytes()),
            ("passes", &description),
            ("parts", parts),
            ("texts", &self.texts),
        ];
        Ok(Entries::write(generator, &entries))
    }

    /// A row for each processor that a pass serves, with the features that it must have. The first
    /// row that suits a device is the one that HIP would choose.
    fn devices(&self) -> String {
        let mut rows = Vec::new();
        for pass in &self.passes {
            let Ok(target) = pass.target.parse::<AmdTarget>() else {
                continue;
            };
            let mut processors = Processor::known();
            processors.retain(|processor| processor.generic() == Some(target.processor));
            for processor in processors.into_iter().chain([target.processor]) {
                let mut device = target;
                device.processor = processor;
                let sramecc = feature("sramecc", target.sramecc);
                let xnack = feature("xnack", target.xnack);
                let row = format!("{processor} {sramecc} {xnack} {} {target}\n", pass.id);
                rows.push((Reverse(target.fit(device)), row));
            }
        }
        rows.sort();
        rows.into_iter().map(|(_, row)| row).collect()
    }

    /// The containers among the bundles of a file.
    pub fn all_in(file: &[u8]) -> anyhow::Result<Vec<Container>> {
        let mut containers = Vec::new();
        for entries in Entries::all_with("devices", file)? {
            containers.push(Container::read(entries)?);
        }
        Ok(containers)
    }

    fn read(mut entries: Entries) -> Result<Container> {
        let description = decompress(&entries.take("passes")?, MOST_BYTES)?;
        let container = Container {
            texts: entries.take("texts")?,
            parts: entries.take("parts")?,
            ..serde_json::from_slice(&description).map_err(|_| damaged())?
        };
        // These two become parts of paths.
        if container.source.contains('/') || !container.passes.iter().all(|it| is_id(&it.id)) {
            return Err(damaged());
        }
        Ok(container)
    }

    /// A pass's IR or source, which is checked against its id.
    pub(crate) fn text(&self, pass: &Pass) -> Result<Vec<u8>> {
        let texts = decompress(&self.texts, MOST_BYTES.min(pass.text.end as u64))?;
        let text = texts.get(pass.text.clone()).ok_or_else(damaged)?;
        if pass.id_with(&self.source, self.is_whole(), text) != pass.id {
            return Err(damaged());
        }
        Ok(text.to_vec())
    }
}

/// Those of each pass.
fn separable_kernels(passes: &[(&Unit, &[u8])]) -> std::result::Result<Vec<Vec<Kernel>>, String> {
    let mut kernels = Vec::new();
    for (unit, text) in passes {
        if !unit.recipe.pipeline.is_optimised() {
            return Err("it is not optimised, so no kernel would be left out".into());
        }
        kernels.push(ir::separable_kernels(&String::from_utf8_lossy(text))?);
    }
    Ok(kernels)
}

fn feature(name: &str, setting: Option<bool>) -> String {
    match setting {
        None => "any".into(),
        Some(true) => format!(":{name}+"),
        Some(false) => format!(":{name}-"),
    }
}
