//! Runs the steps of a unit's recipe.

use crate::actions::header::{PREFIX_FILE, Precompiled, early_functions};
use crate::clang::recipe::transcript::UNIT;
use crate::clang::recipe::{Style, Unit, replace_action};
use crate::clang::{clock, pch};
use crate::error::Doing;
use crate::graph::{Failure, Produced, Run};
use crate::inputs::depfile;

/// One attempt at compiling a unit.
#[derive(Clone, Copy)]
pub struct Compilation<'a> {
    /// The source and its recipe.
    pub unit: &'a Unit,
    /// The files that it embeds.
    pub(super) inputs: &'a [String],
    pub(super) header: Option<&'a Precompiled>,
    /// Whether it has [the tripwire](crate::clang::clock) for the date and time.
    pub(super) watches_clock: bool,
}

impl Compilation<'_> {
    /// The options that make the preprocessor show a use of the date or time.
    pub fn clock_options(&self) -> Vec<String> {
        if self.watches_clock && !self.only_assembles() {
            clock::tripwire(self.unit.words())
        } else {
            Vec::new()
        }
    }

    pub(super) fn only_assembles(&self) -> bool {
        let pipeline = &self.unit.recipe.pipeline;
        match pipeline.style {
            Style::Driver => self.unit.source.ends_with(".s"),
            _ => pipeline.steps[0].is_assembler(),
        }
    }

    /// The arguments of the step that reads the source.
    pub(super) fn first_arguments(&self, outputs: &[String]) -> Vec<String> {
        let pipeline = &self.unit.recipe.pipeline;
        let mut args = pipeline.steps[0].arguments(&self.unit.substitutions(self.inputs, outputs));
        for option in &self.unit.own_options {
            if let Some(place) = args.iter().position(|word| word == UNIT) {
                if option.starts_with("-cuid=") {
                    args[place] = option.clone();
                    continue;
                }
            }
            if pipeline.style == Style::Driver {
                args.push("-Xclang".into());
            }
            args.push(option.clone());
        }
        args.retain(|word| word != UNIT);
        if let Some(path) = self.header.and_then(|header| header.file.path()) {
            pch::use_file(&mut args, path);
        }
        args.extend(self.clock_options());
        args
    }

    /// Runs each step once, in order.
    pub(crate) fn run_steps(compilation: &Compilation, run: &mut Run) -> Result<Produced, Failure> {
        let unit = compilation.unit;
        let steps = &unit.recipe.pipeline.steps;
        let outputs = run.files.numbered(steps.len(), "o");
        let mut args = compilation.first_arguments(&outputs);
        if let Some(header) = compilation.header {
            args.extend(early_functions::watch_for(&header.early_functions()));
        }
        match unit.recipe.pipeline.style {
            Style::Driver => run.driver(&steps[0].program, args, &[])?,
            _ => run.step(&steps[0].program, args)?,
        }
        hide_prefix_file(&mut run.text);
        run_later_steps(unit, compilation.inputs, &outputs, run)?;
        Ok(run.produced(&outputs[outputs.len() - 1])?)
    }

    /// The preprocessor's output, given these further options. It uses no precompiled header.
    pub(super) fn preprocess(&self, options: &[&str], run: &mut Run) -> Result<Vec<u8>, Failure> {
        let unit = self.unit;
        let step = &unit.recipe.pipeline.steps[0];
        let outputs = [run.files.path("i")];
        let action = [&["-E", "-w"], options].concat();
        if unit.recipe.pipeline.style == Style::Host {
            let mut args: Vec<String> = step.texts().chain(action).map(String::from).collect();
            args.extend(unit.defines.iter().map(|define| format!("-D{define}")));
            args.extend(self.clock_options());
            args.extend([&*unit.source, "-o", &outputs[0]].map(String::from));
            run.driver(&step.program, args, &[])?;
        } else {
            let plain = Compilation {
                header: None,
                ..*self
            };
            let mut args = plain.first_arguments(&outputs);
            replace_action(&mut args, &action);
            run.step(&step.program, args)?;
        }
        Ok(std::fs::read(&outputs[0]).doing("read", &outputs[0])?)
    }

    /// The same output, and every file that the preprocessor has found.
    pub(super) fn preprocess_and_list(
        &self,
        options: &[&str],
        run: &mut Run,
    ) -> Result<(Vec<u8>, Vec<String>), Failure> {
        let list = run.files.path("d");
        let listing = match self.unit.recipe.pipeline.style {
            Style::Replay => ["-sys-header-deps", "-dependency-file", &list, "-MT", "x"],
            Style::Host | Style::Driver => ["-MD", "-MF", &list, "-MT", "x"],
        };
        let text = self.preprocess(&[options, &listing].concat(), run)?;
        Ok((text, depfile::read(&list)?))
    }
}

/// Runs the steps after the first. `outputs` has a path for each step.
pub(super) fn run_later_steps(
    unit: &Unit,
    inputs: &[String],
    outputs: &[String],
    run: &mut Run,
) -> Result<(), Failure> {
    let with = unit.substitutions(inputs, outputs);
    for step in &unit.recipe.pipeline.steps[1..] {
        run.step(&step.program, step.arguments(&with))?;
    }
    Ok(())
}

/// A message in a precompiled header would name the file from which that was made, which is gone.
pub(super) fn hide_prefix_file(text: &mut String) {
    if !text.contains(PREFIX_FILE) {
        return;
    }
    for line in std::mem::take(text).split_inclusive('\n') {
        if !(line.contains("included from ") && line.contains(PREFIX_FILE)) {
            text.push_str(line);
        }
    }
}
