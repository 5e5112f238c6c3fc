//! The files that a line writes, whether the launcher or the compiler will run it.

use std::path::Path;

use hipkiln_engine::base::paths;
use hipkiln_engine::clang::flags::{Meaning, Mode};
use hipkiln_engine::inputs::depfile::escape;

use super::Line;

/// A file with code that a line writes.
#[derive(Debug, PartialEq)]
pub struct Output {
    /// As the line names it, or as the driver would.
    pub path: String,
    /// The depfile that is written with it.
    pub depfile: Option<String>,
}

/// What a line says about the depfile that it asks for.
#[derive(Debug, Default, PartialEq)]
pub struct DepfileOptions {
    /// Its path, if the line names one.
    pub path: Option<String>,
    /// The targets that the line names, as the rule spells them.
    pub targets: Vec<Vec<u8>>,
    /// Whether it lists the system's headers too.
    pub system_headers: bool,
    /// Whether each header gets an empty rule.
    pub phony: bool,
}

impl DepfileOptions {
    /// Its path, on a line with this output.
    pub fn path_for(&self, output: &str) -> String {
        match &self.path {
            Some(path) => path.clone(),
            None => Path::new(output).with_extension("d").display().to_string(),
        }
    }
}

impl Line {
    /// The output that the line names.
    pub fn output(&self) -> Option<&str> {
        self.value(Meaning::Output)
    }

    /// The file into which the code of `source` goes. There is none if it is only printed, or if
    /// the driver makes up a name from the target.
    pub fn output_of(&self, source: &str) -> Option<String> {
        if let Some(named) = self.output() {
            return Some(named.into());
        }
        if self.is_device_only() {
            return None;
        }
        let emits_llvm = self.has(Meaning::EmitLlvm);
        let suffix = match self.mode() {
            Mode::Link => return Some("a.out".into()),
            Mode::Object if emits_llvm => "bc",
            Mode::Object => "o",
            Mode::Assembly if emits_llvm => "ll",
            Mode::Assembly => "s",
            _ => return None,
        };
        Some(format!("{}.{suffix}", paths::stem(source)))
    }

    /// The files that hold the code of its HIP sources, or the result of its link.
    pub fn outputs(&self) -> Vec<Output> {
        let writes_no_code = matches!(self.mode(), Mode::Dependencies | Mode::Check);
        if writes_no_code || self.has(Meaning::PrintSteps) {
            return Vec::new();
        }
        let mut paths = Vec::new();
        let mut depfile = None;
        if self.compiles_hip() {
            for source in self.hip_sources() {
                paths.extend(self.output_of(&source.path));
            }
            paths.dedup();
            depfile = self.depfile();
        } else if self.mode() == Mode::Link {
            paths.extend(self.output_of(""));
        }
        let mut outputs = Vec::new();
        for path in paths {
            let depfile = depfile.as_ref().map(|options| options.path_for(&path));
            outputs.push(Output { path, depfile });
        }
        outputs
    }

    /// What it says about its depfile, if it asks for one.
    pub fn depfile(&self) -> Option<DepfileOptions> {
        let mut options = DepfileOptions::default();
        let mut is_wanted = false;
        // `-MMD` wins over `-MD` wherever it stands.
        let mut omits_system_headers = false;
        for argument in self.arguments() {
            let value = argument.value();
            match argument.meaning() {
                Meaning::Depfile => is_wanted = true,
                Meaning::UserDepfile => {
                    is_wanted = true;
                    omits_system_headers = true;
                }
                Meaning::PreprocessorDepfile => {
                    is_wanted = true;
                    omits_system_headers |= argument.name().ends_with("-MMD");
                    // The driver takes the path only if nothing follows it.
                    if let ["", path] = value.split(',').collect::<Vec<_>>()[..] {
                        options.path = Some(path.into());
                    }
                }
                Meaning::DepfilePath => options.path = Some(value.into()),
                Meaning::DepfileTarget => options.targets.push(value.into()),
                Meaning::DepfileQuotedTarget => options.targets.push(escape(value.as_bytes())),
                Meaning::PhonyHeaders => options.phony = true,
                _ => {}
            }
        }
        options.system_headers = !omits_system_headers;
        is_wanted.then_some(options)
    }
}
