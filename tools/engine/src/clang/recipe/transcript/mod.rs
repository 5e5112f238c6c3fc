//! Turns what `clang -###` prints into passes, by following the files that its steps write and
//! read. It starts no process and looks at no file.

pub mod judge;
pub mod wrapper;

use serde::{Deserialize, Serialize};

use super::{Arg, FileRef, Pipeline, Step};
use crate::base::paths::file_name;
use crate::clang::flags::{self, Property};

/// What the driver is given in place of the real output, macros and unit id.
pub const OUTPUT: &str = "hipkiln-output";
pub const DEFINE: &str = "HIPKILN_DEFINES";
pub const UNIT: &str = "-cuid=hipkiln-unit";

/// The front end's options whose value is the driver's own command line.
const RECORDS: [&str; 2] = ["-dwarf-debug-flags", "-record-command-line"];

/// All that a driver would do.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub passes: Vec<Pass>,
    pub remainder: Option<Remainder>,
}

/// Steps that run as one cached job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pass {
    pub pipeline: Pipeline,
    /// The earlier passes whose outputs it reads.
    pub inputs: Vec<usize>,
    /// The source that it compiles, unless that is the stand-in or it compiles none.
    pub source: Option<String>,
    /// The name of its output, if that is for the user rather than for a later step.
    pub output: Option<String>,
    /// Whether the driver hands it the unit's id.
    pub takes_id: bool,
    /// Whether the driver hands it the command line, which [`recorded_lines`] must then supply.
    pub records_line: bool,
}

impl Pass {
    /// Whether it starts from a source, rather than only from other passes' outputs.
    pub fn compiles(&self) -> bool {
        self.pipeline.steps[0].args.contains(&Arg::Source)
    }
}

/// The steps that are no part of a HIP compile, such as the host's link. They run as they are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Remainder {
    /// In these, the user's output is that of one further step.
    pub steps: Vec<Step>,
    pub inputs: Vec<usize>,
}

/// What the driver was given.
#[derive(Clone, Copy)]
pub struct StandIns<'a> {
    /// The file in the place of the source, unless the driver was given the real ones.
    pub source: Option<&'a str>,
    pub dir: &'a str,
}

/// One line of the transcript.
struct Command<'a> {
    words: &'a [String],
    output: Option<&'a str>,
    /// The earlier commands whose outputs it names.
    reads: Vec<usize>,
    /// How many later commands name its output.
    readers: usize,
}

impl Command<'_> {
    fn value_of(&self, option: &str) -> Option<&str> {
        self.words
            .windows(2)
            .rfind(|pair| pair[0] == option)
            .map(|pair| pair[1].as_str())
    }

    fn is_for_host(&self) -> bool {
        self.value_of("-triple").is_some_and(|triple| {
            !["amdg", "nvptx", "spirv"]
                .iter()
                .any(|gpu| triple.starts_with(gpu))
        })
    }

    /// The source, if this is a front end of a HIP compile or an assembler for a GPU.
    fn source(&self, earlier: &[Command]) -> Option<&str> {
        let last = self.words.last()?.as_str();
        let is_front_end = self.words.get(1)?.starts_with("-cc1");
        let is_intermediate = self
            .reads
            .iter()
            .any(|&read| earlier[read].output == Some(last));
        let is_ours = !self.is_for_host() || self.value_of("-x") == Some("hip");
        if !is_front_end || !is_ours || is_intermediate || self.is_back_end() {
            return None;
        }
        Some(last)
    }

    /// Whether it is clang, given nothing but bitcode that an earlier command has written.
    fn is_back_end(&self) -> bool {
        self.words.get(1).is_some_and(|word| word == "-cc1")
            && !self.reads.is_empty()
            && self.value_of("-x").is_none()
    }

    /// Whether it only joins files for several targets.
    fn is_bundler(&self) -> bool {
        ["offload-bundler", "offload-binary", "offload-packager"]
            .iter()
            .any(|name| tool(self.words).contains(name))
    }
}

pub fn commands(transcript: &str) -> Vec<Vec<String>> {
    transcript
        .lines()
        .filter(|line| line.starts_with(" \""))
        .map(flags::split)
        .collect()
}

/// For each HIP front end in the transcript of a whole real line, the options that record that line.
pub fn recorded_lines(transcript: &str) -> Vec<Vec<String>> {
    let mut all = Vec::new();
    for words in commands(transcript) {
        if !words.windows(2).any(|pair| pair == ["-x", "hip"]) {
            continue;
        }
        let mut options = Vec::new();
        for pair in words
            .windows(2)
            .filter(|pair| RECORDS.contains(&pair[0].as_str()))
        {
            options.extend([pair[0].clone(), pair[1].replacen(" -###", "", 1)]);
        }
        all.push(options);
    }
    all
}

/// The plan, or else what is unfamiliar about the steps.
pub fn plan(lines: &[Vec<String>], stand_ins: StandIns) -> Result<Plan, String> {
    let mut commands: Vec<Command> = Vec::new();
    for words in lines {
        let mut reads = Vec::new();
        for (number, earlier) in commands.iter_mut().enumerate() {
            if earlier
                .output
                .is_some_and(|file| words.iter().any(|word| split_at_file(word, file).is_some()))
            {
                earlier.readers += 1;
                reads.push(number);
            }
        }
        commands.push(Command {
            words,
            output: output(words),
            reads,
            readers: 0,
        });
    }
    let (groups, others) = group(&commands)?;

    let mut plan = Plan::default();
    for group in &groups {
        let first = &commands[group[0]];
        let last = &commands[group[group.len() - 1]];
        let source = first.source(&commands);
        let (steps, inputs) = steps(&commands, group, &groups, source, stand_ins)?;
        plan.passes.push(Pass {
            pipeline: judge::pipeline(steps, first.words)?,
            inputs,
            source: if source == stand_ins.source {
                None
            } else {
                source.map(Into::into)
            },
            output: if last.readers == 0 {
                last.output.map(Into::into)
            } else {
                None
            },
            records_line: first
                .words
                .iter()
                .any(|word| RECORDS.contains(&word.as_str())),
            takes_id: first.words.iter().any(|word| word == UNIT),
        });
    }
    if !others.is_empty() {
        let (steps, inputs) = steps(&commands, &others, &groups, None, stand_ins)?;
        plan.remainder = Some(Remainder { steps, inputs });
    }
    Ok(plan)
}

/// Sorts the commands into passes and others. One that only carries on from the output of a
/// device's pass joins that pass.
fn group(commands: &[Command]) -> Result<(Vec<Vec<usize>>, Vec<usize>), String> {
    let (mut groups, mut others): (Vec<Vec<usize>>, Vec<usize>) = Default::default();
    for (number, command) in commands.iter().enumerate() {
        let continued = groups.iter().position(|group| {
            let first = &commands[group[0]];
            command.reads == group[group.len() - 1..] && !first.is_for_host() && !first.is_bundler()
        });
        // The old driver looks for device code in each static library, and links it with a source's.
        let has = |word: &str| command.words.iter().any(|other| other == word);
        let is_bundler = command.is_bundler() && (!command.reads.is_empty() || has("-type=a"));
        let links_several = has("elf64_amdgpu") && command.reads.len() > 1;
        match continued {
            _ if is_bundler || links_several || command.source(commands).is_some() => {
                groups.push(vec![number])
            }
            // Only a pass's first step is given the user's macros and the unit's id.
            Some(group)
                if command.is_back_end()
                    || command.words.get(1).is_some_and(|word| word != "-cc1") =>
            {
                groups[group].push(number)
            }
            _ => {
                others.push(number);
                continue;
            }
        }
        if command.output.is_none()
            || command.readers > 1
            || command.reads.iter().any(|read| others.contains(read))
        {
            return Err(format!("{} takes an unfamiliar step", tool(command.words)));
        }
    }
    Ok((groups, others))
}

/// The commands with these numbers as steps, and the passes whose outputs they read.
fn steps(
    commands: &[Command],
    numbers: &[usize],
    groups: &[Vec<usize>],
    source: Option<&str>,
    stand_ins: StandIns,
) -> Result<(Vec<Step>, Vec<usize>), String> {
    let is_pass = groups.iter().any(|group| group == numbers);
    let mut steps = Vec::new();
    let mut inputs = Vec::new();
    let mut files = Vec::new();
    if !is_pass {
        files.push((OUTPUT, FileRef::Step(numbers.len())));
    }
    for command in numbers.iter().map(|&number| &commands[number]) {
        for &read in command.reads.iter().filter(|read| !numbers.contains(read)) {
            files.extend(
                commands[read]
                    .output
                    .map(|file| (file, FileRef::Input(inputs.len()))),
            );
            let input = groups.iter().position(|group| group.last() == Some(&read));
            inputs.push(input.ok_or("a step reads a file from the middle of a pass")?);
        }
        if let Some(file) = command.output {
            if is_pass || command.readers > 0 {
                files.push((file, FileRef::Step(steps.len())));
            }
        }
        let mut step = step(command.words, &files, source, stand_ins)?;
        if command.is_back_end() {
            // Its input loses the suffix that has told it so.
            step.args
                .splice(1..1, ["-x", "ir"].map(|word| Arg::Text(word.into())));
        }
        steps.push(step);
    }
    Ok((steps, inputs))
}

fn tool(words: &[String]) -> &str {
    file_name(&words[0])
}

fn output(words: &[String]) -> Option<&str> {
    let joined = words.iter().find_map(|word| word.strip_prefix("-output="));
    let output = joined.or(words
        .windows(2)
        .rfind(|pair| pair[0] == "-o")
        .map(|pair| &*pair[1]));
    output.filter(|output| !output.is_empty())
}

/// A command, with placeholders for the stand-ins and for these files.
fn step(
    words: &[String],
    files: &[(&str, FileRef)],
    source: Option<&str>,
    stand_ins: StandIns,
) -> Result<Step, String> {
    let embeds_options = words.iter().any(|word| Property::EmbedsOptions.of(word));
    let mut args = Vec::new();
    for (previous, word) in words.iter().zip(&words[1..]) {
        let (option, value) = word.split_at(word.find('=').map_or(0, |equals| equals + 1));
        let names = |name: &&str| word.contains(name);
        if word == UNIT {
            if embeds_options {
                // The real id must stand just here.
                args.push(Arg::Text(word.clone()));
            }
        } else if previous == "-D" && word == DEFINE {
            args.pop();
            args.push(Arg::Defines("-D".into()));
        } else if source.is_some() && RECORDS.contains(&previous.as_str()) {
            // It is that of the question, with its stand-ins.
            args.pop();
        } else if previous == "-dumpdir" {
            // It only names side files, and those are refused below.
            args.pop();
        } else if previous == "-main-file-name" && source.is_some() {
            args.push(Arg::SourceName);
        } else if Some(word.as_str()) == source {
            args.push(Arg::Source);
        } else if option.ends_with("-compilation-dir=") && value == stand_ins.dir {
            args.push(Arg::Folder(option.into()));
        } else if let Some(file) = file_in(word, files) {
            args.push(file);
        } else if files.iter().map(|file| &file.0).any(names)
            || [OUTPUT, DEFINE, UNIT]
                .iter()
                .chain(&stand_ins.source)
                .any(names)
        {
            return Err(format!("{} is given a side file", tool(words)));
        } else {
            args.push(Arg::Text(word.clone()));
        }
    }
    Ok(Step {
        program: words[0].clone(),
        args,
    })
}

fn file_in(word: &str, files: &[(&str, FileRef)]) -> Option<Arg> {
    files.iter().find_map(|&(name, file)| {
        let (before, after) = split_at_file(word, name)?;
        Some(Arg::File {
            before: before.into(),
            file,
            after: after.into(),
        })
    })
}

/// What stands before and after `file` in a word that is this file, or has it as an option's value.
fn split_at_file<'a>(word: &'a str, file: &str) -> Option<(&'a str, &'a str)> {
    let (before, after) = word.split_once(file)?;
    let is_whole = (before.is_empty() || before.ends_with('='))
        && (after.is_empty() || after.starts_with(','));
    is_whole.then_some((before, after))
}

#[cfg(test)]
mod tests;
