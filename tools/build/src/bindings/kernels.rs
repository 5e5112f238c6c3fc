//! Finds a module's kernels in the code of its probes.

use hipkiln_object::{CodeObject, Target};

use super::dwarf::{Entry, Tree};
use super::model::Kernel;

/// Adds the kernels of one target's code to those of other targets, but for the ones `left_out`.
pub(super) fn add(
    kernels: &mut Vec<Kernel>,
    code: &[u8],
    left_out: &[String],
) -> Result<(), String> {
    let object = CodeObject::parse(code).map_err(|cause| cause.to_string())?;
    let tree = Tree::read(code);
    let tree =
        tree.map_err(|cause| format!("cannot read the types for {}: {cause}", object.target))?;
    let mut new = Vec::new();
    for described in &object.kernels {
        let entry = tree.function(&described.name);
        let mut full_name = described.source_name();
        // The demangler does not know every form, but the compiler has recorded the name too.
        if let (true, Some(entry)) = (full_name.starts_with("_Z"), entry) {
            let parts = tree.scopes(entry).into_iter().chain([entry]);
            full_name = parts
                .filter_map(|part| tree.name(part))
                .collect::<Vec<_>>()
                .join("::");
        }
        let name = full_name.split('<').next().unwrap_or_default();
        if left_out.iter().any(|it| it == name || *it == full_name) {
            continue;
        }
        let refuse = |why: String| {
            format!(
                "the kernel `{full_name}` {why}. Change that, or leave the kernel out with \
                 `without_binding({name:?})` and launch it through `Module::kernel`"
            )
        };
        let Some(entry) = entry else {
            return Err(refuse(format!(
                "has no debug information for {}",
                object.target
            )));
        };
        let kernel = Kernel {
            name: name.into(),
            full_name: full_name.clone(),
            symbols: vec![described.name.clone()],
            generics: tree.generics(tree.declared(entry)),
            parameters: Vec::new(),
        };
        let kernel = with_parameters(kernel, &tree, entry).map_err(refuse)?;
        let sizes = described
            .arguments
            .iter()
            .map(|argument| u64::from(argument.size));
        if !sizes.eq(kernel.types().map(|of| of.size())) {
            let target = object.target;
            return Err(refuse(format!(
                "takes other sizes on {target} than its types have"
            )));
        }
        new.extend(merge(kernels, kernel, object.target).map_err(refuse)?);
    }
    kernels.extend(new);
    Ok(())
}

fn with_parameters(mut kernel: Kernel, tree: &Tree, entry: &Entry) -> Result<Kernel, String> {
    let mut children = tree.children(entry);
    children.retain(|child| child.tag() == gimli::DW_TAG_formal_parameter);
    for (index, child) in children.into_iter().enumerate() {
        let name = child
            .name
            .clone()
            .unwrap_or_else(|| format!("argument_{}", index + 1));
        let of = tree
            .parameter(child.of, &format!("{}_{name}", kernel.name))
            .map_err(|why| {
                let spelled = tree.spell(child.of);
                format!("takes `{spelled} {name}`, which has no Rust type, as {why}")
            })?;
        kernel.parameters.push((name, of));
    }
    Ok(kernel)
}

/// Returns the kernel if no earlier target has it.
fn merge(known: &mut [Kernel], kernel: Kernel, target: Target) -> Result<Option<Kernel>, String> {
    if let Some(same) = known
        .iter()
        .find(|it| it.symbols.contains(&kernel.symbols[0]))
    {
        if same.types().eq(kernel.types()) {
            return Ok(None);
        }
        let mut pairs = same.parameters.iter().zip(kernel.types());
        let which = match pairs.find(|((_, first), second)| first != *second) {
            Some(((name, _), _)) => format!("another type or layout of `{name}`"),
            None => "another number of arguments".into(),
        };
        return Err(format!(
            "takes {which} on {target} than on the other targets"
        ));
    }
    let is_same =
        |it: &&mut Kernel| it.full_name == kernel.full_name && it.types().eq(kernel.types());
    match known.iter_mut().find(is_same) {
        Some(same) => same.symbols.extend(kernel.symbols),
        None => return Ok(Some(kernel)),
    }
    Ok(None)
}
