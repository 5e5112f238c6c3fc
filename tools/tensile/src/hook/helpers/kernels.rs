//! Reads the kernels out of an object, so that the parts can be compared with the whole.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::bail;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

/// The bytes of each kernel and of its descriptor, by name.
pub(super) type Kernels = BTreeMap<String, Vec<u8>>;

/// It is an error if the object has any other function, or a private variable. A function that is
/// not inlined is optimised for all its callers together, and each part would have its own
/// variable.
pub(super) fn kernels_of(path: &Path) -> anyhow::Result<Kernels> {
    let bytes = fs::read(path)?;
    let file = object::File::parse(&*bytes)?;
    let mut kernels = Kernels::new();
    let mut functions = Vec::new();
    for symbol in file.symbols() {
        let name = symbol.name()?;
        let Some(section) = symbol.section_index() else {
            continue;
        };
        match symbol.kind() {
            SymbolKind::Text => functions.push(name),
            SymbolKind::Data if name.ends_with(".kd") => {}
            SymbolKind::Data if symbol.is_local() => bail!("the kernels share {name}"),
            _ => continue,
        }
        let section = file.section_by_index(section)?;
        let content = section.data_range(symbol.address(), symbol.size())?;
        kernels.insert(name.into(), content.unwrap_or_default().into());
    }
    for name in functions {
        if !kernels.contains_key(&format!("{name}.kd")) {
            bail!("the kernels share {name}");
        }
    }
    Ok(kernels)
}
