//! Turns what `clang -###` prints into passes, by following the files that its steps write and
//! read. It starts no process and looks at no file.

use serde::{Deserialize, Serialize};

use super::{Arg, FileRef, Pipeline, Step, WRAPPER};
use crate::flags::{self, Property};
use crate::inputs::{Search, scan};
use crate::paths::file_name;

/// What the driver is given in place of the real output, macros and unit id.
pub(crate) const OUTPUT: &str = "hipkiln-output";
pub(crate) const DEFINE: &str = "HIPKILN_DEFINES";
pub(crate) const UNIT: &str = "-cuid=hipkiln-unit";

/// Steps that run as one job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pass {
    pub pipeline: Pipeline,
    /// The earlier passes whose outputs it reads.
    pub inputs: Vec<usize>,
}

impl Pass {
    /// Whether it starts from the source, rather than only from other passes' outputs.
    pub fn compiles(&self) -> bool {
        self.pipeline.steps[0].args.contains(&Arg::Source)
    }
}

/// The source and the working folder that the driver was given.
#[derive(Clone, Copy)]
pub(crate) struct StandIns<'a> {
    pub source: &'a str,
    pub dir: &'a str,
}

/// One line of the transcript.
struct Command<'a> {
    words: &'a [String],
    output: &'a str,
    /// The earlier commands whose outputs it names.
    reads: Vec<usize>,
}

impl Command<'_> {
    fn is_front_end(&self) -> bool {
        self.words.get(1).is_some_and(|word| word.starts_with("-cc1"))
    }

    fn is_bundler(&self) -> bool {
        file_name(&self.words[0]).contains("offload-bundler")
    }
}

pub(crate) fn commands(transcript: &str) -> Vec<Vec<String>> {
    transcript.lines().filter(|line| line.starts_with(" \"")).map(flags::split).collect()
}

/// The passes, of which the last makes the output; or else what is unfamiliar about the steps.
pub(crate) fn passes(lines: &[Vec<String>], stand_ins: StandIns) -> Result<Vec<Pass>, String> {
    let mut commands: Vec<Command> = Vec::new();
    for words in lines {
        let output = output(words).ok_or_else(|| format!("{} names no output", tool(words)))?;
        let names = |earlier: &Command| words.iter().any(|word| word.contains(earlier.output));
        let reads = (0..commands.len()).filter(|&earlier| names(&commands[earlier])).collect();
        commands.push(Command { words, output, reads });
    }
    if commands.last().is_none_or(|last| last.output != OUTPUT) {
        return Err("no step makes the output".into());
    }

    let groups = group(&commands, stand_ins.source)?;
    let mut passes = Vec::new();
    for group in &groups {
        let mut files = Vec::new();
        let mut inputs = Vec::new();
        for &read in &commands[group[0]].reads {
            files.push((commands[read].output, FileRef::Input(inputs.len())));
            let input = groups.iter().position(|other| other.last() == Some(&read));
            inputs.push(input.ok_or("a step reads a file from the middle of a pass")?);
        }
        let mut steps = Vec::new();
        for &number in group {
            files.push((commands[number].output, FileRef::Step(steps.len())));
            steps.push(step(commands[number].words, &files, stand_ins)?);
        }
        passes.push(Pass { pipeline: pipeline(steps, commands[group[0]].words)?, inputs });
    }
    Ok(passes)
}

/// Groups the commands. One that only carries on from another's output joins that one's pass.
fn group(commands: &[Command], source: &str) -> Result<Vec<Vec<usize>>, String> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for (number, command) in commands.iter().enumerate() {
        let readers = commands.iter().filter(|later| later.reads.contains(&number)).count();
        if readers != 1 && number + 1 < commands.len() {
            return Err(format!("{readers} steps read what {} writes", tool(command.words)));
        }
        let compiles = command.is_front_end() && command.words.last().is_some_and(|w| w == source);
        if compiles || command.is_bundler() {
            groups.push(vec![number]);
            continue;
        }
        // A front end that reads an intermediate file has no depfile of use.
        let carries_on = command.words.get(1).is_some_and(|word| word != "-cc1");
        let earlier = groups.iter_mut().find(|group| command.reads == group[group.len() - 1..]);
        match earlier {
            Some(group) if carries_on => group.push(number),
            _ => return Err(format!("{} takes an unfamiliar step", tool(command.words))),
        }
    }
    Ok(groups)
}

fn tool(words: &[String]) -> &str {
    file_name(&words[0])
}

fn output(words: &[String]) -> Option<&str> {
    let joined = words.iter().find_map(|word| word.strip_prefix("-output="));
    let output = joined.or(words.windows(2).rfind(|pair| pair[0] == "-o").map(|pair| &*pair[1]));
    output.filter(|output| !output.is_empty())
}

/// A command, with placeholders for the stand-ins and for these files.
fn step(words: &[String], files: &[(&str, FileRef)], stand_ins: StandIns) -> Result<Step, String> {
    let mut args = Vec::new();
    for (previous, word) in words.iter().zip(&words[1..]) {
        let (option, value) = word.split_at(word.find('=').map_or(0, |equals| equals + 1));
        let names = |name: &&str| word.contains(name);
        if word == UNIT {
            continue;
        } else if previous == "-D" && word == DEFINE {
            args.pop();
            args.push(Arg::Defines("-D".into()));
        } else if previous == "-dumpdir" {
            // It only names side files, and those are refused below.
            args.pop();
        } else if previous == "-main-file-name" {
            args.push(Arg::SourceName);
        } else if word == stand_ins.source {
            args.push(Arg::Source);
        } else if option.ends_with("-compilation-dir=") && value == stand_ins.dir {
            args.push(Arg::Folder(option.into()));
        } else if let Some(file) = file_in(word, files) {
            args.push(file);
        } else if files.iter().map(|file| &file.0).any(names)
            || [stand_ins.source, OUTPUT, DEFINE, UNIT].iter().any(names)
        {
            return Err(format!("{} is given a side file", tool(words)));
        } else {
            args.push(Arg::Text(word.clone()));
        }
    }
    Ok(Step { program: words[0].clone(), args })
}

/// The placeholder for a word that is one of these files, or has one as an option's value.
fn file_in(word: &str, files: &[(&str, FileRef)]) -> Option<Arg> {
    for &(name, file) in files {
        let Some((before, after)) = word.split_once(name) else { continue };
        if (before.is_empty() || before.ends_with('='))
            && (after.is_empty() || after.starts_with(','))
        {
            return Some(Arg::File { before: before.into(), file, after: after.into() });
        }
    }
    None
}

/// Judges the steps of one pass. `first` is its first command as the driver printed it.
fn pipeline(mut steps: Vec<Step>, first: &[String]) -> Result<Pipeline, String> {
    if !steps[0].args.contains(&Arg::Source) {
        return Ok(Pipeline { steps, ..Pipeline::default() });
    }
    if steps[0].is_assembler() {
        steps[0].args.push(Arg::Defines("--defsym".into()));
    }
    let args = steps.iter().flat_map(|step| &step.args);
    if args.filter(|arg| matches!(arg, Arg::Defines(_))).count() != 1 {
        return Err("the macros do not reach the front end once".into());
    }
    if steps[0].texts().any(|text| text == "-dependency-file") {
        return Err("the front end writes a depfile of its own".into());
    }
    let search = Search::of_clang(first);
    let uncacheable = uncacheable(&steps, &search);
    let no_pch = uncacheable.clone().or_else(|| no_pch(&steps, &search));
    let records_folder =
        steps.iter().flat_map(Step::texts).any(|text| Property::RecordsFolder.of(text));
    for step in steps.iter_mut().filter(|step| step.is_linker()) {
        // A job has one token. The output does not depend on the number of threads.
        step.args.push(Arg::Text("--threads=1".into()));
    }
    Ok(Pipeline { steps, search, uncacheable, no_pch, records_folder, ..Pipeline::default() })
}

fn uncacheable(steps: &[Step], search: &Search) -> Option<String> {
    let mut linker_texts = steps.iter().filter(|step| step.is_linker()).flat_map(Step::texts);
    let untracked = (steps[0].texts().find(|text| Property::Untracked.of(text)))
        .or_else(|| search.folders().find(|folder| folder.starts_with(['=', '$'])))
        .or_else(|| linker_texts.find(|text| Property::LinkerUntracked.of(text)));
    match untracked {
        Some(flag) => Some(format!("{flag} hides what the compiler reads or writes")),
        None => steps[0].texts().find_map(scan::uncacheable_macro),
    }
}

/// Why this front end must compile plainly. Only options that are known to be safe let a header in.
fn no_pch(steps: &[Step], search: &Search) -> Option<String> {
    let front_end = &steps[0];
    if steps.len() == 1 && front_end.texts().any(|text| text == "-emit-llvm-bc") {
        return Some("the output is bitcode, whose order would change".into());
    }
    if search.forced.first().is_none_or(|header| header != WRAPPER) {
        return Some("it does not start with clang's HIP header".into());
    }
    let (mut words, mut optimises, mut is_device) = (front_end.texts(), false, false);
    while let Some(word) = words.next() {
        if word.starts_with('-') && !Property::SafeWithPch.of(word) {
            return Some(format!("{word} is not known to be safe with one"));
        }
        if Property::FrontEndValue.of(word) {
            words.next();
        } else if word.starts_with("-O") {
            optimises = word != "-O0";
        }
        is_device |= word == "-fcuda-is-device";
    }
    (is_device && !optimises)
        .then(|| "unoptimised device code would have its functions in another order".into())
}

#[cfg(test)]
pub(crate) mod tests;
