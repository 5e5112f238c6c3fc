//! Runs the steps of a unit's recipe.

use std::sync::Arc;

use crate::actions::header::{PREFIX_FILE, Precompiled, early_functions};
use crate::actions::tools::depfile_options;
use crate::base::paths::without_dot;
use crate::clang::recipe::{Style, Unit};
use crate::clang::{clock, pch};
use crate::context::Context;
use crate::error::Doing;
use crate::graph::{Failure, Produced, Run};
use crate::inputs::{Snapshot, assembly, depfile};

/// One attempt at compiling a unit.
pub struct Compilation<'a> {
    /// The source and its recipe.
    pub unit: &'a Unit,
    pub(super) header: Option<&'a Precompiled>,
    /// Whether it has [the tripwire](crate::clang::clock) for the date and time.
    pub(super) watches_clock: bool,
}

impl Compilation<'_> {
    /// The options that make the preprocessor show a use of the date or time.
    pub fn clock_options(&self) -> Vec<String> {
        if self.watches_clock {
            clock::tripwire(self.unit.words())
        } else {
            Vec::new()
        }
    }

    /// What a plain compile would have read, given this compile's depfile.
    pub fn snapshot(&self, depfile: &str, context: &Context) -> crate::Result<Arc<Snapshot>> {
        let unit = self.unit;
        let mut listed = depfile::read(depfile)?;
        listed
            .names
            .retain(|name| name != without_dot(&unit.source));
        if let Some(Precompiled { file, base, .. }) = self.header {
            let ours = [file.path(), base.path()];
            listed
                .names
                .retain(|name| !name.ends_with(PREFIX_FILE) && !ours.contains(&Some(name)));
            listed
                .names
                .extend(file.snapshot.dependencies.read_paths().map(String::from));
            listed.names.sort();
            listed.names.dedup();
        }
        let search = &unit.recipe.pipeline.search;
        Ok(context
            .inputs
            .of_headers(&unit.dir, &unit.source, search, listed))
    }

    /// The arguments of the step that reads the source. With a depfile, it is preprocessed.
    pub(super) fn first_arguments(
        &self,
        inputs: &[String],
        outputs: &[String],
        depfile: Option<&str>,
    ) -> Vec<String> {
        let pipeline = &self.unit.recipe.pipeline;
        let mut args = pipeline.steps[0].arguments(&self.unit.substitutions(inputs, outputs));
        let mut options = Vec::from_iter(self.unit.id.as_deref());
        if let Some(depfile) = depfile {
            options.extend(depfile_options(depfile));
        }
        for option in options {
            if pipeline.style == Style::Driver {
                args.push("-Xclang".into());
            }
            args.push(option.into());
        }
        if let Some(path) = self.header.and_then(|header| header.file.path()) {
            pch::use_file(&mut args, path);
        }
        if depfile.is_some() {
            args.extend(self.clock_options());
        }
        args
    }

    /// Runs each step once, in order.
    pub(crate) fn run_steps(compilation: &Compilation, run: &mut Run) -> Result<Produced, Failure> {
        let unit = compilation.unit;
        let pipeline = &unit.recipe.pipeline;
        let outputs = run.files.numbered(pipeline.steps.len(), "o");
        let only_assembles = match pipeline.style {
            Style::Driver => unit.source.ends_with(".s"),
            _ => pipeline.steps[0].is_assembler(),
        };
        let depfile = (!only_assembles).then(|| run.files.path("d"));

        let mut args = compilation.first_arguments(run.inputs, &outputs, depfile.as_deref());
        if let Some(header) = compilation.header {
            args.extend(early_functions::watch_for(&header.early_functions()));
        }
        match pipeline.style {
            Style::Driver => run.driver(&pipeline.steps[0].program, args, &[])?,
            _ => run.step(&pipeline.steps[0].program, args)?,
        }
        hide_prefix_file(&mut run.text);

        let mut hides_includes = false;
        let with = unit.substitutions(run.inputs, &outputs);
        for (step, input) in pipeline.steps[1..].iter().zip(&outputs) {
            if step.is_assembler() {
                let text = std::fs::read(input).doing("read", input)?;
                hides_includes |= !assembly::directives(&text).is_empty();
            }
            run.step(&step.program, step.arguments(&with))?;
        }
        let snapshot = match depfile {
            Some(depfile) => compilation.snapshot(&depfile, run.context)?,
            None => run
                .context
                .inputs
                .of_assembly(&unit.dir, &unit.source, &pipeline.search),
        };
        let mut produced = run.produced(&outputs[outputs.len() - 1], snapshot)?;
        if hides_includes {
            let why = format!("{} uses both the preprocessor and .include", unit.source);
            produced.uncacheable = Some(why);
        }
        Ok(produced)
    }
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
