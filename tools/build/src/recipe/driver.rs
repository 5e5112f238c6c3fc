//! Reads what `clang -###` prints.

use super::{Arg, Script, Shape, Step};
use crate::flags;
use crate::inputs::Search;
use crate::paths::file_name;

/// What the driver is given in place of the real source, output and macros.
pub(super) const SOURCE: &str = "/dev/null";
pub(super) const OUTPUT: &str = "hipkiln-output";
pub(super) const DEFINE: &str = "HIPKILN_DEFINES";

/// Front-end options under which files are read or written in ways that no depfile shows.
const UNTRACKED: [&str; 14] = [
    "-fmodule",
    "-fimplicit-module",
    "-fprebuilt-module",
    "-ivfsoverlay",
    "-iprefix",
    "-iwith",
    "-iframework",
    "-F",
    "-include-pch",
    "-load",
    "-fpass-plugin",
    "--embed-dir",
    "-remap-file",
    "-working-directory",
];

/// Linker options that search for further inputs.
const SEARCHING: [&str; 4] = ["-l", "--library", "-T", "--script"];

/// Options that put the working folder into the output.
const RECORDING: [&str; 5] =
    ["-debug-info-kind", "-fcoverage-mapping", "-fprofile", "-coverage", "-ftest-coverage"];

pub(super) fn commands(text: &str) -> Vec<Vec<String>> {
    text.lines().filter(|line| line.starts_with(" \"")).map(flags::split).collect()
}

/// The steps with holes, or `None` unless they are a plain chain from the source to the output.
pub(super) fn script(commands: &[Vec<String>], dir: &str) -> Option<Script> {
    let (first, last) = (commands.first()?, commands.last()?);
    if !["-cc1", "-cc1as"].contains(&&**first.get(1)?)
        || first.last()? != SOURCE
        || output(last)? != OUTPUT
    {
        return None;
    }
    let outputs: Vec<&str> =
        commands.iter().map(|command| output(command)).collect::<Option<_>>()?;
    let mut steps: Vec<Step> =
        commands.iter().map(|command| step(command, &outputs, dir)).collect::<Option<_>>()?;

    let is_assembly = steps[0].is_assembler();
    if is_assembly {
        steps[0].args.push(Arg::Defines("--defsym".into()));
    }
    let defines =
        steps.iter().flat_map(|step| &step.args).filter(|arg| matches!(arg, Arg::Defines(_)));
    if defines.count() != 1 || steps[0].texts().any(|text| text == "-dependency-file") {
        return None;
    }
    let search = Search::of_clang(first);
    let starts =
        |text: &&str, options: &[&str]| options.iter().any(|option| text.starts_with(option));
    let mut untracked = steps[0].texts().find(|text| starts(text, &UNTRACKED)).map(str::to_owned);
    untracked = untracked
        .or(search.folders().find(|folder| folder.starts_with(['=', '$'])).map(Into::into));
    for step in &mut steps {
        if matches!(file_name(&step.program), "lld" | "ld.lld") {
            untracked =
                untracked.or(step.texts().find(|text| starts(text, &SEARCHING)).map(Into::into));
            // A job has one token. The output does not depend on the number of threads.
            step.args.push(Arg::Text("--threads=1".into()));
        }
    }
    let uses_dir = steps.iter().flat_map(Step::texts).any(|text| starts(&text, &RECORDING));
    let doubt = untracked.map(|flag| format!("{flag} hides what the compiler reads"));
    Some(Script { shape: Shape::Replay, steps, search, doubt, uses_dir, ..Script::default() })
}

fn output(command: &[String]) -> Option<&str> {
    command.windows(2).rfind(|pair| pair[0] == "-o").map(|pair| &*pair[1])
}

fn step(command: &[String], outputs: &[&str], dir: &str) -> Option<Step> {
    let mut args = Vec::new();
    for (before, word) in command.iter().zip(&command[1..]) {
        let arg = match word.split_once('=') {
            _ if before == "-D" && word == DEFINE => {
                args.pop();
                Arg::Defines("-D".into())
            }
            _ if before == "-main-file-name" => Arg::SourceName,
            // It only names side files, and those are refused below.
            _ if before == "-dumpdir" => {
                args.pop();
                continue;
            }
            _ if word == SOURCE => Arg::Source,
            _ if word == OUTPUT => Arg::Output,
            Some((option, value)) if option.ends_with("-compilation-dir") && value == dir => {
                Arg::Dir(format!("{option}="))
            }
            _ => match outputs.iter().position(|output| output == word) {
                Some(number) => Arg::Temporary(number),
                None if outputs.iter().chain(&[SOURCE, DEFINE]).any(|hole| word.contains(hole)) => {
                    return None;
                }
                None => Arg::Text(word.clone()),
            },
        };
        args.push(arg);
    }
    Some(Step { program: command[0].clone(), args })
}
