//! What `native` means: this machine's AMD GPUs, by the names that HIP will give them.

use std::path::Path;

use hipkiln_object::kfd::Gpu;
use hipkiln_object::{AmdTarget, Processor};

use crate::base::paths::names_in;
use crate::base::variables::Variables;

/// Renames every GPU. With `_N` after it, it renames the driver's node N and has the last word.
const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";

/// The targets of the GPUs in the driver's folder of `nodes`, or else the cause and the cure.
pub(super) fn targets(
    nodes: &Path,
    variables: &Variables,
    notes: &mut Vec<String>,
) -> Result<Vec<AmdTarget>, String> {
    let mut targets = Vec::new();
    for node in names_in(nodes) {
        let properties = std::fs::read_to_string(nodes.join(&node).join("properties"));
        let Some(gpu) = Gpu::parse(&properties.unwrap_or_default()) else {
            continue;
        };
        let mut processor = renamed(gpu.processor, &node, variables, notes)?;
        // This is the rule of LLVM's offload-arch for the first silicon of gfx1250.
        if processor.to_string() == "gfx1250"
            && gpu.revision == Some(0)
            && variables.get("HSA_DISABLE_GFX12_STRICT") == Some("0")
        {
            processor = Processor::from_name("gfx1250-strict").unwrap_or(processor);
        }
        targets.push(AmdTarget::new(processor));
    }
    targets.sort();
    targets.dedup();
    if targets.is_empty() {
        return Err("`native` needs an AMD GPU, and this machine shows none; \
                    name the target, such as gfx90a"
            .into());
    }
    Ok(targets)
}

/// What HIP takes the processor of one node for.
fn renamed(
    real: Processor,
    node: &str,
    variables: &Variables,
    notes: &mut Vec<String>,
) -> Result<Processor, String> {
    for name in [&format!("{OVERRIDE}_{node}"), OVERRIDE] {
        let Some(value) = variables.get(name) else {
            continue;
        };
        let Some(processor) = parse_version(value) else {
            return Err(format!(
                "`native` follows {name}, but `{value}` names no processor; write it as 11.0.0 \
                 for gfx1100, or unset it"
            ));
        };
        let note = format!("{name}={value} makes HIP take {real} for {processor}");
        if processor != real && !notes.contains(&note) {
            notes.push(note);
        }
        return Ok(processor);
    }
    Ok(real)
}

/// Reads three decimal numbers, of which `9.0.10` is gfx90a.
fn parse_version(text: &str) -> Option<Processor> {
    let mut numbers = Vec::new();
    for part in text.split('.') {
        let number: u32 = part.trim_start().parse().ok()?;
        if number >= 100 {
            return None;
        }
        numbers.push(number);
    }
    let [major, minor, stepping] = numbers[..] else {
        return None;
    };
    Processor::from_kfd_version(major * 10_000 + minor * 100 + stepping)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What `native` means, or its error, given the version and revision of each node.
    fn native(nodes: &[(u32, u32)], variables: &[(&str, &str)]) -> String {
        let root = tempfile::tempdir().unwrap();
        for (node, (version, revision)) in nodes.iter().enumerate() {
            let folder = root.path().join(node.to_string());
            std::fs::create_dir(&folder).unwrap();
            let capability = revision << 22 | 0x280;
            let text = format!(
                "capability2 4294967295\ncapability {capability}\ngfx_target_version {version}\n"
            );
            std::fs::write(folder.join("properties"), text).unwrap();
        }
        let variables = Variables::new(variables.iter().copied());
        match targets(root.path(), &variables, &mut Vec::new()) {
            Ok(targets) => crate::clang::targets::join(targets),
            Err(cause) => cause,
        }
    }

    #[test]
    fn native_means_the_gpus_in_the_topology() {
        assert!(native(&[(0, 0)], &[(OVERRIDE, "11.0.0")]).contains("shows none"));
        assert_eq!(
            native(&[(0, 0), (110000, 0), (90010, 1), (90010, 1)], &[]),
            "gfx90a, gfx1100"
        );
    }

    #[test]
    fn the_variables_that_rename_a_gpu_are_followed() {
        let nodes = [(0, 0), (100301, 0), (110003, 0)];
        assert_eq!(native(&nodes, &[(OVERRIDE, "9.0.10")]), "gfx90a");
        let both = [
            (OVERRIDE, "10.3.0"),
            ("HSA_OVERRIDE_GFX_VERSION_2", "11.0.0"),
        ];
        assert_eq!(native(&nodes, &both), "gfx1030, gfx1100");
        assert_eq!(native(&nodes, &both[1..]), "gfx1031, gfx1100");
        for wrong in ["gfx1030", "10.3", "10.3.0.0", "10.2.100"] {
            assert!(
                native(&nodes, &[(OVERRIDE, wrong)]).contains("names no processor"),
                "{wrong}"
            );
        }
        let nodes = [(120500, 0), (120500, 1)];
        assert_eq!(native(&nodes, &[]), "gfx1250");
        assert_eq!(
            native(&nodes, &[("HSA_DISABLE_GFX12_STRICT", "0")]),
            "gfx1250, gfx1250-strict"
        );
    }
}
