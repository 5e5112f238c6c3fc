//! Starts the programs of clang's toolchain.

use std::process::Command;

use crate::base::digest::Digest;
use crate::base::intercept::INTERCEPT_VARIABLE;
use crate::clang::flags;
use crate::clang::recipe::Recipe;
use crate::error::Result;
use crate::graph::{Failure, Run, Tools};

/// Longer arguments go into a response file. Linux takes no single one over 128 KiB.
const LONGEST_LINE: usize = 96 << 10;

/// A tool's heap then grows in large steps and huge pages, which saves a twentieth of clang's time.
const MALLOC_SETTINGS: &str = "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=16777216:\
                               glibc.malloc.trim_threshold=268435456:glibc.malloc.mmap_threshold=33554432";

impl Run<'_, '_> {
    /// Runs a tool that starts no processes of its own.
    pub fn step(&mut self, program: &str, args: Vec<String>) -> std::result::Result<(), Failure> {
        let mut command = self.tool(program, args)?;
        self.execute(&mut command, |runner, command| runner.run(command))
    }

    /// As [`Run::step`], with the tool's standard output in a file. A shell opens that, since the
    /// tool may run on a node.
    pub fn step_into(
        &mut self,
        file: &str,
        program: &str,
        args: Vec<String>,
    ) -> std::result::Result<(), Failure> {
        let redirect = ["-c", r#"exec "$@" >"$0""#, file, program].map(String::from);
        let args = [redirect.into(), self.shortened(args)?].concat();
        let mut command = self.tool("/bin/sh", args)?;
        self.execute(&mut command, |runner, command| runner.run(command))
    }

    /// As [`Run::step`], for a tool whose work is useless once it prints a message.
    pub fn step_until_message(
        &mut self,
        program: &str,
        args: Vec<String>,
    ) -> std::result::Result<(), Failure> {
        let mut command = self.tool(program, args)?;
        self.execute(&mut command, |runner, command| {
            runner.run_until_message(command)
        })
    }

    /// The command that [`Run::step`] would run.
    pub fn tool(&mut self, program: &str, args: Vec<String>) -> Result<Command> {
        let mut command = self.command(program, args)?;
        if self
            .context
            .variables
            .undeclared("GLIBC_TUNABLES")
            .is_none()
        {
            command.env("GLIBC_TUNABLES", MALLOC_SETTINGS);
        }
        Ok(command)
    }

    /// Runs a driver, with these further variables. Its own temporary files land in the scratch
    /// folder too.
    pub fn driver(
        &mut self,
        program: &str,
        args: Vec<String>,
        variables: &[(&str, &str)],
    ) -> std::result::Result<(), Failure> {
        let mut command = self.command(program, args)?;
        command
            .env("TMPDIR", self.context.scratch.folder()?)
            .env("PWD", self.dir);
        command
            // A cache in the place of the compiler would read and write files of its own.
            .env("CCACHE_DISABLE", "1")
            .env_remove(INTERCEPT_VARIABLE)
            .envs(variables.iter().copied());
        self.execute(&mut command, |runner, command| runner.run_tree(command))
    }

    fn command(&mut self, program: &str, args: Vec<String>) -> Result<Command> {
        let mut command = Command::new(program);
        command.args(self.shortened(args)?).current_dir(self.dir);
        Ok(command)
    }

    fn shortened(&mut self, mut args: Vec<String>) -> Result<Vec<String>> {
        if args.iter().map(|arg| arg.len() + 9).sum::<usize>() > LONGEST_LINE {
            // What selects the tool must stay on the line.
            let kept = if args[0] == "-flavor" {
                2
            } else {
                usize::from(args[0].starts_with("-cc1"))
            };
            let text = flags::quote(&args.split_off(kept));
            args.push(format!("@{}", self.files.write("arguments", text)?));
        }
        Ok(args)
    }
}

impl Tools for Recipe {
    fn files(&self) -> &[(String, Digest)] {
        &self.files
    }

    fn folders(&self) -> Vec<&str> {
        self.pipeline.search.folders().collect()
    }

    fn uncacheable(&self) -> Option<&str> {
        self.pipeline.uncacheable.as_deref()
    }

    fn machine_option(&self) -> Option<&str> {
        let mut options = self.pipeline.steps.iter().flat_map(|step| step.texts());
        options.find(|option| option.starts_with("-m") && option.ends_with("=native"))
    }
}
