//! The job that finishes a deferred pass, for some of its kernels or for all.

use std::any::Any;
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use hipkiln_engine::base::digest::{Digest, Key};
use hipkiln_engine::base::paths::stem;
use hipkiln_engine::clang::recipe::replace_action;
use hipkiln_engine::clang::sources::{Sources, TOKENS};
use hipkiln_engine::context::Context;
use hipkiln_engine::error::Doing;
use hipkiln_engine::events::history::LastRun;
use hipkiln_engine::events::label::{Kind, Label};
use hipkiln_engine::graph::{Action, Cause, Failure, Job, Policy, Produced, Run, Tools};
use hipkiln_engine::store::cache::{LocalState, Table};

use crate::container::Container;
use crate::ir;
use crate::list::KernelList;
use crate::part::Part;
use crate::pass::Pass;

/// By a pass's id, the CPU time that its kernels have taken since their build.
const SPENT_LATER: Table<f64> = Table::new("spent on a deferred pass");

/// What generating for this pass has cost since its build, as far as this cache knows.
pub fn seconds_spent_later(state: &LocalState, pass: &str) -> f64 {
    state.get(&SPENT_LATER, pass).unwrap_or_default()
}

/// Its output is a part.
#[derive(Clone)]
pub struct Generate {
    container: Arc<Container>,
    /// The number of the pass.
    pass: usize,
    /// A line for each kernel, or none for all.
    names: String,
    /// Whether the build's own report has its cost.
    is_part_of_build: bool,
}

impl Generate {
    /// A source that cannot be split gets all of its kernels.
    pub(crate) fn new(
        container: &Arc<Container>,
        pass: usize,
        symbols: BTreeSet<&str>,
    ) -> Generate {
        let mut names = String::new();
        if !container.is_whole() && symbols.len() < container.passes[pass].kernels.len() {
            names.extend(symbols.into_iter().flat_map(|symbol| [symbol, "\n"]));
        }
        Generate {
            container: container.clone(),
            pass,
            names,
            is_part_of_build: false,
        }
    }

    /// What a build is to generate at once, if anything.
    pub fn listed(container: &Arc<Container>, pass: usize, list: &KernelList) -> Option<Generate> {
        let symbols = container.passes[pass].symbols();
        let listed: BTreeSet<&str> = symbols.filter(|symbol| list.names(symbol)).collect();
        (!listed.is_empty()).then(|| Generate {
            is_part_of_build: true,
            ..Generate::new(container, pass, listed)
        })
    }

    pub(crate) fn pass(&self) -> &Pass {
        &self.container.passes[self.pass]
    }

    /// `owner` is the planner's number for it.
    pub fn job(self, owner: usize) -> Job {
        let source = &*self.container.source;
        let label = Label {
            kind: Kind::Generate,
            module: stem(source).into(),
            target: self.pass().target.parse().ok(),
            source: Some(source.into()),
        };
        Job {
            owner,
            ..Job::new(label, self)
        }
    }

    pub(crate) fn digest(&self) -> Digest {
        let key = Key::new("part 1").with(&self.pass().id);
        key.with(&self.names).finish()
    }

    /// IR is only sure to mean the same to the very compiler that wrote it.
    fn check_tools(&self, run: &mut Run) -> Result<(), Failure> {
        for (path, content) in self.pass().files() {
            let what = match run.context.inputs.files.digest(path) {
                Some(now) if now == *content => continue,
                Some(_) => "has changed",
                None => "cannot be read",
            };
            run.text = format!(
                "{path}, with which {} was built, {what}; restore it, or build again\n",
                self.container.source
            );
            return Err(run.failure(Cause::Accident));
        }
        Ok(())
    }

    fn text(&self) -> hipkiln_engine::Result<Vec<u8>> {
        let text = self.container.text(self.pass())?;
        if self.names.is_empty() {
            return Ok(text);
        }
        let wanted: HashSet<&str> = self.names.lines().collect();
        Ok(ir::with_only(&String::from_utf8_lossy(&text), &wanted).into_bytes())
    }

    /// The compiler's own libraries come before any that the running program has asked for.
    fn library_path(&self, context: &Context) -> Option<String> {
        let inherited = context.variables.undeclared("LD_LIBRARY_PATH")?;
        let folders = self.pass().library_folders.iter().map(String::as_str);
        Some(folders.chain([inherited]).collect::<Vec<_>>().join(":"))
    }

    fn execute(&self, program: &str, args: Vec<String>, run: &mut Run) -> Result<(), Failure> {
        let mut command = run.tool(program, args)?;
        if let Some(path) = self.library_path(run.context) {
            command.env("LD_LIBRARY_PATH", path);
        }
        run.execute(&mut command, |runner, command| runner.run(command))?;
        Ok(())
    }

    /// Gives the path of the overlay, once the preprocessor has made of it what it made in the build.
    fn unpack(&self, dir: &str, packed: &[u8], run: &mut Run) -> Result<String, Failure> {
        let pass = self.pass();
        let sources = Sources::read(packed)?;
        let tools: Vec<&str> = pass.files().iter().map(|(path, _)| &**path).collect();
        let overlay = sources.unpack(dir, &tools, &mut run.files)?;

        let outputs = run.files.numbered(pass.command_count(), "i");
        for (program, mut args) in pass.commands(&overlay, &outputs).into_iter().take(1) {
            replace_action(&mut args, &[&["-E"], &TOKENS[..]].concat());
            self.execute(program, args, run)?;
        }
        let tokens = std::fs::read(&outputs[0]).doing("read", &outputs[0])?;
        if !sources.has_tokens(&tokens) {
            run.text = format!(
                "{} no longer reads as it did in its build; build it without --on-demand\n",
                self.container.source
            );
            return Err(run.failure(Cause::Accident));
        }
        Ok(overlay)
    }

    fn note_cost(&self, run: &Run) {
        let state = &run.context.state;
        let _turn = state.brief_lock("spent-later");
        let id = &self.pass().id;
        let seconds = seconds_spent_later(state, id) + run.runner.cost().cpu_seconds;
        state.put(&SPENT_LATER, id, &seconds);
    }
}

impl Action for Generate {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn policy(&self) -> Policy {
        Policy {
            is_shared: true,
            is_verified: true,
            is_urgent: false,
            ..Policy::DEFAULT
        }
    }

    fn dir(&self) -> &str {
        "/"
    }

    fn key(&self, _: &Context, _: &[Digest]) -> hipkiln_engine::Result<Digest> {
        Ok(self.digest())
    }

    fn tools(&self) -> Option<&dyn Tools> {
        Some(self.pass())
    }

    fn size(&self, _: &Context) -> Option<u64> {
        Some(self.pass().text.len() as u64)
    }

    fn explain_miss(&self, _: &Context, _: &LastRun, _: bool) -> String {
        "these kernels have not been generated from this code".into()
    }

    fn run(&self, run: &mut Run) -> Result<Produced, Failure> {
        self.check_tools(run)?;
        let pass = self.pass();
        let text = self.text()?;
        let input = match &pass.dir {
            Some(dir) => self.unpack(dir, &text, run)?,
            None => run.files.write("ll", text)?,
        };
        let outputs = run.files.numbered(pass.command_count(), "o");
        for (program, args) in pass.commands(&input, &outputs) {
            self.execute(program, args, run)?;
        }
        let mut produced = run.produced(outputs.last().unwrap_or(&input))?;
        let part = Part {
            pass: &pass.id,
            names: &self.names,
            code: produced.output.as_deref().unwrap_or_default(),
        };
        produced.output = Some(part.to_bytes());
        if !self.is_part_of_build && !run.is_verification {
            self.note_cost(run);
        }
        Ok(produced)
    }
}
