//! Runs the steps of a command line that are no part of a HIP compile, such as the host's link.

use std::any::Any;
use std::sync::Arc;

use crate::base::digest::Digest;
use crate::base::paths::{file_name, join};
use crate::clang::recipe::{Step, Substitutions};
use crate::context::Context;
use crate::graph::{Action, Failure, Policy, Produced, Run};

/// Runs what a command line does besides compiling HIP. It is never cached.
#[derive(Default)]
pub struct Remainder {
    pub steps: Vec<Step>,
    pub dir: Arc<str>,
    pub defines: Arc<[String]>,
    /// What the steps read, in the scratch folder.
    pub files: Vec<String>,
    /// The user's file, which the last step writes itself.
    pub output: String,
    pub variables: Vec<(&'static str, String)>,
}

impl Action for Remainder {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn policy(&self) -> Policy {
        Policy::DEFAULT
    }

    fn dir(&self) -> &str {
        &self.dir
    }

    fn key(&self, _: &Context, _: &[Digest]) -> crate::Result<Digest> {
        Ok(Digest::default())
    }

    fn run(&self, run: &mut Run) -> Result<Produced, Failure> {
        let mut outputs = run.files.numbered(self.steps.len(), "o");
        outputs.push(self.output.clone());
        let dir = &*self.dir;
        let defines = &*self.defines;
        let with = Substitutions {
            dir,
            source: "",
            defines,
            inputs: &self.files,
            outputs: &outputs,
        };
        let variables: Vec<_> = self
            .variables
            .iter()
            .map(|(name, value)| (*name, &**value))
            .collect();
        for step in &self.steps {
            // The driver does this too, as an archiver would add to the members that are there.
            if step
                .texts()
                .next()
                .is_some_and(|mode| mode.starts_with("rcs"))
                && file_name(&step.program).contains("ar")
            {
                let _ = std::fs::remove_file(join(dir, &self.output));
            }
            run.driver(&step.program, step.arguments(&with), &variables)?;
        }
        let uncacheable = Some("it is no HIP compile".into());
        Ok(Produced {
            output: Some(Vec::new()),
            text: std::mem::take(&mut run.text),
            uncacheable,
            ..Produced::default()
        })
    }
}
