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

use crate::container::Container;
use crate::finishing::{POLICY, check_tools, note_cost};
use crate::ir;
use crate::list::KernelList;
use crate::part::{Part, shared_variable};
use crate::pass::Pass;

/// Kernels that a source includes from the file that its macro `HIPKILN_KERNELS` names.
pub(crate) struct Pieces {
    /// The id of the source with all of its kernels.
    pub pass: String,
    pub text: Box<dyn Fn() -> hipkiln_engine::Result<Vec<u8>> + Send + Sync>,
}

/// Its output is a part.
pub struct Generate {
    container: Arc<Container>,
    /// The number of the pass.
    pass: usize,
    /// A line for each kernel, or none for all.
    names: String,
    /// Whether the build's own report has its cost.
    is_part_of_build: bool,
    pieces: Option<Pieces>,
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
            pieces: None,
        }
    }

    /// `container` holds the source that includes the pieces, which have these kernels.
    pub(crate) fn of_pieces(
        container: &Arc<Container>,
        pass: usize,
        symbols: Vec<&str>,
        pieces: Pieces,
    ) -> Generate {
        Generate {
            names: symbols.into_iter().flat_map(|it| [it, "\n"]).collect(),
            pieces: Some(pieces),
            ..Generate::new(container, pass, BTreeSet::new())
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

    fn id(&self) -> &str {
        self.pieces.as_ref().map_or(&self.pass().id, |it| &it.pass)
    }

    pub fn job(self) -> Job {
        let source = &*self.container.source;
        let label = Label {
            kind: Kind::Generate,
            module: stem(source).into(),
            target: self.pass().target.parse().ok(),
            source: Some(source.into()),
        };
        Job::new(label, self)
    }

    fn text(&self) -> hipkiln_engine::Result<Vec<u8>> {
        let text = self.container.text(self.pass())?;
        if self.container.is_whole() || self.names.is_empty() {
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
    /// It also shows the file of the `pieces`.
    fn unpack(
        &self,
        dir: &str,
        packed: &[u8],
        pieces: Option<&str>,
        run: &mut Run,
    ) -> Result<String, Failure> {
        let pass = self.pass();
        let sources = Sources::read(packed)?;
        let tools = pass.files().iter().map(|(path, _)| &**path);
        let tools: Vec<&str> = tools.chain(pieces).collect();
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
}

impl Action for Generate {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn policy(&self) -> Policy {
        POLICY
    }

    fn dir(&self) -> &str {
        "/"
    }

    fn key(&self, _: &Context, _: &[Digest]) -> hipkiln_engine::Result<Digest> {
        Ok(Key::new("part 1")
            .with(self.id())
            .with(&self.names)
            .finish())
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
        let pass = self.pass();
        check_tools(run, pass.files(), &self.container.source)?;
        let text = self.text()?;
        let pieces = match &self.pieces {
            Some(pieces) => Some(run.files.write("kernels", (pieces.text)()?)?),
            None => None,
        };
        let input = match &pass.dir {
            Some(dir) => self.unpack(dir, &text, pieces.as_deref(), run)?,
            None => run.files.write("ll", text)?,
        };
        let outputs = run.files.numbered(pass.command_count(), "o");
        let mut commands = pass.commands(&input, &outputs);
        if let (Some(pieces), Some((_, args))) = (&pieces, commands.first_mut()) {
            args.push(format!("-DHIPKILN_KERNELS=\"{pieces}\""));
        }
        for (program, args) in commands {
            self.execute(program, args, run)?;
        }
        let mut produced = run.produced(outputs.last().unwrap_or(&input))?;
        let code = produced.output.as_deref().unwrap_or_default();
        if let Some(name) = pieces.and_then(|_| shared_variable(code)) {
            run.text = format!(
                "the kernels of {} may share the variable {name}; build it without --on-demand\n",
                self.container.source
            );
            return Err(run.failure(Cause::Rejected));
        }
        let part = Part {
            pass: self.id(),
            names: &self.names,
            code,
        };
        produced.output = Some(part.to_bytes());
        if !self.is_part_of_build {
            note_cost(run, self.id(), 0.0);
        }
        Ok(produced)
    }
}
