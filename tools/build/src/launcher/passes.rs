//! Runs the passes of one compile: every device's, then the bundler, then the host's.

use std::collections::BTreeSet;
use std::sync::Arc;

use hipkiln_object::Target;

use super::Launched;
use super::line::{Depfile, Line, UnitId, names_target};
use crate::digest::Key;
use crate::engine::{Failure, Label, Link, Made, Session, Task, Unit, Work};
use crate::inputs::depfile::escape;
use crate::progress::{Event, Message};
use crate::recipe::probe::{Probe, Question, STEP_VARIABLES};
use crate::recipe::{Pass, Recipe, Script};
use crate::{Error, Result, atomic, module, paths};

struct Compile<'a> {
    line: &'a Line,
    dir: Arc<str>,
    /// The headers that any pass has read, and whether each is surely the system's.
    headers: BTreeSet<(String, bool)>,
}

pub(super) fn compile(
    session: &mut Session,
    program: String,
    line: &Line,
    dir: &str,
) -> Result<Launched> {
    let probe = Probe {
        question: Question::Passes(line.suffix),
        program,
        args: line.args.clone(),
        dir: dir.into(),
    };
    session.ask([&probe])?;
    let (whole, engine) = (session.recipes[&probe].clone(), session.engine);
    let variables = engine.variables.settings(STEP_VARIABLES);
    let recipe = |(pass, script): &(Pass, Script)| {
        let script = Script { tools: whole.script.tools.clone(), ..script.clone() };
        (*pass, Arc::new(Recipe::new(script, &engine.inputs.files, dir, &variables)))
    };
    let passes: Vec<_> = whole.script.passes.iter().map(recipe).collect();
    if passes.is_empty() || passes.iter().any(|(_, recipe)| recipe.script.doubt.is_some()) {
        return Ok(Launched::Declined);
    }

    let text = &passes[0].1.script.warnings;
    if !text.is_empty() {
        let module = module::stem(&line.source);
        session.tally.event(Event::Message(&Message { module, targets: &[], text, failed: false }));
    }

    let mut compile = Compile { line, dir: dir.into(), headers: BTreeSet::new() };
    let mut made = Vec::new();
    for stage in passes.chunk_by(|a, b| a.0 == b.0) {
        let tasks = stage
            .iter()
            .enumerate()
            .map(|(id, (pass, recipe))| compile.task(id, *pass, recipe, &made))
            .collect();
        let Some(results) = compile.run(session, tasks)? else {
            let _ = std::fs::metadata(&line.output)
                .map(|old| old.is_file().then(|| std::fs::remove_file(&line.output)));
            return Ok(Launched::Failed);
        };
        made = results;
    }
    if let Some(depfile) = &line.depfile {
        atomic::replace(depfile.path.as_ref(), compile.rule(depfile).as_bytes())?;
    }
    atomic::replace(line.output.as_ref(), &made[0].bytes)?;
    Ok(Launched::Compiled)
}

impl Compile<'_> {
    /// `earlier` are the results of the stage before.
    fn task(&self, id: usize, pass: Pass, recipe: &Arc<Recipe>, earlier: &[Made]) -> Task {
        let (recipe, dir, source) =
            (recipe.clone(), self.dir.clone(), Arc::<str>::from(&*self.line.source));
        let is_assembly = recipe.script.steps.iter().any(|step| step.is_assembler());
        let label = Label {
            kind: if pass == Pass::Bundle {
                "link"
            } else if is_assembly {
                "assemble"
            } else {
                "compile"
            },
            module: module::stem(&source).into(),
            target: Some(recipe.script.target().unwrap_or(Target::Host)),
            source: Some(source.clone()),
        };
        let work = if pass == Pass::Bundle {
            Work::Link(Box::new(Link {
                recipe,
                dir,
                parts: earlier.iter().map(|made| (made.output, source.clone())).collect(),
            }))
        } else {
            let unit = Unit::new(recipe, dir, source, self.line.defines.clone().into());
            let extra = match &self.line.id {
                UnitId::None => Vec::new(),
                UnitId::Given(option) => vec![option.clone()],
                UnitId::Derived => vec![self.unit_id()],
            };
            Work::Compile(Unit { extra, bundle: earlier.first().map(|made| made.output), ..unit })
        };
        Task { label, work, id, first: id == 0 }
    }

    /// It must differ between the units of one program. Unlike clang's, it ignores the targets.
    fn unit_id(&self) -> String {
        let Line { args, defines, source, output, .. } = self.line;
        let key =
            Key::new("unit").with(paths::join(&self.dir, source)).with(output).with_all(defines);
        format!(
            "-cuid={:016x}",
            key.with_all(args.iter().filter(|arg| !names_target(arg))).finish().short()
        )
    }

    /// The results in order, or `None` if the source has errors.
    fn run(&mut self, session: &mut Session, tasks: Vec<Task>) -> Result<Option<Vec<Made>>> {
        let mut results: Vec<Option<Made>> = tasks.iter().map(|_| None).collect();
        let mut misses = Vec::new();
        for task in tasks {
            let key = match &task.work {
                Work::Compile(unit) => unit.key(session.engine)?,
                Work::Link(link) => link.key(),
                _ => continue,
            };
            match session.engine.fetch(key, &self.dir) {
                Some(made) => {
                    session.tally.hit(&task.label);
                    results[task.id] = self.take(session, &task, Ok(made))?;
                }
                None => misses.push(task),
            }
        }
        session.run(misses, &mut |session, task, result, _| {
            results[task.id] = self.take(session, task, result)?;
            Ok(())
        })?;
        Ok(results.into_iter().collect())
    }

    fn take(
        &mut self,
        session: &mut Session,
        task: &Task,
        result: std::result::Result<Made, Failure>,
    ) -> Result<Option<Made>> {
        let text = match &result {
            Ok(Made { text, .. }) | Err(Failure::Exit { text, .. }) => text,
            Err(Failure::Other(error)) => return Err(error.clone()),
        };
        if !text.is_empty() && session.tally.is_new(text) {
            let (module, targets) = (&task.label.module, task.label.target.as_slice());
            session.tally.event(Event::Message(&Message {
                module,
                targets,
                text,
                failed: result.is_err(),
            }));
        }
        let Ok(made) = result else { return Ok(None) };
        if made.stored.is_none() {
            session.engine.cache.put_blob(&made.bytes)?;
        }
        if let (Work::Compile(unit), Some(_)) = (&task.work, &self.line.depfile) {
            let stored = made
                .stored
                .filter(|_| made.basis.is_none())
                .and_then(|(_, facts)| session.engine.inputs.facts(facts));
            let facts = made.basis.as_ref().map(|basis| &basis.facts).or(stored.as_ref());
            let facts =
                facts.ok_or_else(|| Error::Io("the list of headers is not known".into()))?;
            // A path does not show how it was reached, and to list too many is harmless.
            let search = &unit.recipe.script.search;
            let own = || search.user.iter().chain(&search.quoted).map(String::as_str);
            let own = || own().chain([paths::parent(&unit.source)]);
            let is_system = |path: &str| {
                search.is_builtin(path) && own().all(|folder| paths::below(folder, path).is_none())
            };
            self.headers.extend(facts.read().map(|path| (path.to_owned(), is_system(path))));
        }
        Ok(Some(made))
    }

    /// Unlike clang's own, it has the headers that only a device pass reads.
    fn rule(&self, depfile: &Depfile) -> String {
        let headers = self.headers.iter().filter(|(_, system)| depfile.system_headers || !system);
        let headers: Vec<String> = headers.map(|(path, _)| escape(path)).collect();
        let mut rule = format!("{}: {}", depfile.targets.join(" "), escape(&self.line.source));
        rule.extend(headers.iter().flat_map(|header| [" \\\n  ", header]).chain(["\n"]));
        rule.extend(headers.iter().filter(|_| depfile.phony).flat_map(|header| [header, ":\n"]));
        rule
    }
}
