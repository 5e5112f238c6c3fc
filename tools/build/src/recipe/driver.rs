//! Reads what `clang -###` prints.

use super::{Arg, Script, Shape, Step};
use crate::flags;
use crate::inputs::Search;
use crate::paths::file_name;

/// What the driver is given in place of the real source, output, macros and unit id.
pub(super) const SOURCE: &str = "/dev/null";
pub(super) const OUTPUT: &str = "hipkiln-output";
pub(super) const DEFINE: &str = "HIPKILN_DEFINES";
pub(crate) const UNIT: &str = "-cuid=hipkiln-unit";

/// Front-end options under which files are read or written in ways that no depfile shows.
const UNTRACKED: [&str; 19] = [
    "@",
    "-opt-record-file",
    "-ftime-trace",
    "-serialize-diagnostic-file",
    "-stats-file",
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

/// The same for the linker.
const LINKER_UNTRACKED: [&str; 8] =
    ["@", "-l", "--library", "-T", "--script", "-Map", "--Map", "--dependency-file"];

/// Options that put the working folder into the output.
const RECORDING: [&str; 5] =
    ["-debug-info-kind", "-fcoverage-mapping", "-fprofile", "-coverage", "-ftest-coverage"];

pub(super) fn commands(text: &str) -> Vec<Vec<String>> {
    text.lines().filter(|line| line.starts_with(" \"")).map(flags::split).collect()
}

/// What the driver was told, so that it can be found again among its steps.
#[derive(Clone, Copy)]
pub(super) struct Told<'a> {
    pub source: &'a str,
    pub dir: &'a str,
}

/// The steps with holes, or `None` unless they are a plain chain from the source to one output.
pub(super) fn script(commands: &[Vec<String>], told: Told) -> Option<Script> {
    let first = commands.first()?;
    if !["-cc1", "-cc1as"].contains(&&**first.get(1)?) || first.last()? != told.source {
        return None;
    }
    let outputs: Vec<&str> =
        commands.iter().map(|command| output(command)).collect::<Option<_>>()?;
    let mut steps: Vec<Step> =
        commands.iter().map(|command| step(command, &outputs, told)).collect::<Option<_>>()?;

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
            untracked = untracked
                .or(step.texts().find(|text| starts(text, &LINKER_UNTRACKED)).map(Into::into));
            // A job has one token. The output does not depend on the number of threads.
            step.args.push(Arg::Text("--threads=1".into()));
        }
    }
    let uses_dir = steps.iter().flat_map(Step::texts).any(|text| starts(&text, &RECORDING));
    let doubt = untracked.map(|flag| format!("{flag} hides what the compiler reads or writes"));
    Some(Script { shape: Shape::Replay, steps, search, doubt, uses_dir, ..Script::default() })
}

pub(super) fn output(command: &[String]) -> Option<&str> {
    let joined = command.iter().find_map(|word| word.strip_prefix("-output="));
    joined.or(command.windows(2).rfind(|pair| pair[0] == "-o").map(|pair| &*pair[1]))
}

/// A command, with holes for these outputs of earlier steps and, last among them, the result.
pub(super) fn step(command: &[String], outputs: &[&str], told: Told) -> Option<Step> {
    let file = |word: &str| match outputs.iter().position(|output| *output == word)? {
        number if number + 1 == outputs.len() => Some(Arg::Output),
        number => Some(Arg::Temporary(number)),
    };
    let mut args = Vec::new();
    for (before, word) in command.iter().zip(&command[1..]) {
        let (option, value) = word.split_at(word.find('=').map_or(0, |equals| equals + 1));
        let arg = if before == "-D" && word == DEFINE {
            args.pop();
            Arg::Defines("-D".into())
        } else if before == "-dumpdir" {
            // It only names side files, and those are refused below.
            args.pop();
            continue;
        } else if before == "-main-file-name" {
            Arg::SourceName
        } else if word == told.source {
            Arg::Source
        } else if option.ends_with("-compilation-dir=") && value == told.dir {
            Arg::Dir(option.into())
        } else if let Some(hole) = file(word) {
            hole
        } else if let Some(hole) = file(value) {
            Arg::Joined(option.into(), Box::new(hole))
        } else if outputs
            .iter()
            .chain(&[told.source, OUTPUT, DEFINE, UNIT])
            .any(|hole| word.contains(hole))
        {
            return None;
        } else {
            Arg::Text(word.clone())
        };
        args.push(arg);
    }
    Some(Step { program: command[0].clone(), args })
}
