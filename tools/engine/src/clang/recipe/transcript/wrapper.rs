//! Splits the new offload driver's steps by target.
//!
//! That driver packs the bitcode of all targets into one file, and has `clang-linker-wrapper` link
//! each target and bundle the results. The wrapper can be made to print those links and that
//! bundler, which then replace the two steps. What is left has the shape of the old driver's steps.

use super::{commands, output};
use crate::base::paths::file_name;

/// The places of a packer, and of the wrapper that makes a bundle of what it packs.
pub fn find(lines: &[Vec<String>]) -> Option<(usize, usize)> {
    let wrapper = lines
        .iter()
        .position(|words| words.iter().any(|word| word == "--emit-fatbin-only"))?;
    let is_read = |file: &str| lines[wrapper].iter().any(|word| word == file);
    let packer = lines[..wrapper]
        .iter()
        .rposition(|words| output(words).is_some_and(is_read))?;
    Some((packer, wrapper))
}

/// The file and the target of one of a packer's arguments.
fn image(word: &str) -> Option<(&str, &str)> {
    let (file, rest) = word.strip_prefix("--image=file=")?.split_once(",triple=")?;
    Some((
        file,
        rest.split(',')
            .find_map(|part| part.strip_prefix("arch="))?,
    ))
}

/// The arguments with which the packer writes `packed`, with the file `empty` for each target.
pub fn packer_arguments(packer: &[String], empty: &str, packed: &str) -> Vec<String> {
    let mut args = Vec::new();
    for word in &packer[1..] {
        args.push(match image(word) {
            Some((file, _)) => word.replacen(file, empty, 1),
            None if Some(word.as_str()) == output(packer) => packed.into(),
            None => word.clone(),
        });
    }
    args
}

/// The arguments with which the wrapper prints its commands for `packed`, in the place of what
/// `packer` writes, and links nothing.
pub fn wrapper_arguments(
    wrapper: &[String],
    packer: &[String],
    packed: &str,
    bundle: &str,
) -> Vec<String> {
    let mut args = vec!["--wrapper-verbose".into(), "--device-compiler=-###".into()];
    for word in &wrapper[1..] {
        if Some(word.as_str()) == output(wrapper) {
            args.push(bundle.into());
        } else if Some(word.as_str()) == output(packer) {
            args.push(packed.into());
        } else if !word.starts_with("--wrapper-jobs") {
            // Links that run side by side would mix their lines.
            args.push(word.clone());
        }
    }
    args
}

/// Replaces the two steps by what the wrapper has `printed`. `temporaries` is its `TMPDIR`.
pub fn replace(
    lines: &mut Vec<Vec<String>>,
    (packer, wrapper): (usize, usize),
    printed: &str,
    temporaries: &str,
) -> Result<(), String> {
    let images: Vec<(&str, &str)> = lines[packer]
        .iter()
        .filter_map(|word| image(word))
        .collect();
    let bundle = output(&lines[wrapper]).unwrap_or_default();
    let steps = inner_steps(printed, &images, bundle, temporaries);
    let steps = steps.ok_or_else(|| {
        format!(
            "{} does not link each target once",
            file_name(&lines[wrapper][0])
        )
    })?;
    lines.splice(wrapper..=wrapper, steps);
    lines.remove(packer);
    Ok(())
}

fn inner_steps(
    printed: &str,
    images: &[(&str, &str)],
    bundle: &str,
    temporaries: &str,
) -> Option<Vec<Vec<String>>> {
    let mut steps: Vec<Vec<String>> = Vec::new();
    let mut linked_targets = 0;
    // What the next step must read: a target's bitcode, and then what its last step has written.
    let mut expected = String::new();
    for line in printed.lines().filter(|line| line.starts_with(" \"")) {
        // The wrapper quotes only the program, whereas a driver that it runs quotes every word.
        let (program, rest) = line[2..].split_once("\" ")?;
        if rest.starts_with('"') {
            let mut step = commands(line).pop()?;
            let written = output(&step)?.to_owned();
            let mut inputs = step
                .iter_mut()
                .filter(|word| word.starts_with(temporaries) && **word != written);
            let input = inputs.next()?;
            if inputs.next().is_some() {
                return None;
            }
            if images.iter().any(|(file, _)| *file == expected) {
                linked_targets += 1;
                *input = expected;
            } else if *input != expected {
                return None;
            }
            expected = written;
            steps.push(step);
        } else if file_name(program).contains("offload-bundler") {
            let mut bundler = vec![program.to_owned()];
            for option in rest.trim_end().strip_prefix('-')?.split(" -") {
                bundler.push(if option.starts_with("output=") {
                    format!("-output={bundle}")
                } else {
                    format!("-{option}")
                });
            }
            let is_whole = linked_targets == images.len();
            steps.push(bundler);
            return is_whole.then_some(steps);
        } else {
            let target = rest
                .split(' ')
                .find_map(|word| word.strip_prefix("-mcpu=").or(word.strip_prefix("-march=")))?;
            expected = images.iter().find(|(_, arch)| *arch == target)?.0.into();
        }
    }
    None
}
