//! Precompiled headers, made and used only where the output cannot tell.
//!
//! A header holds clang's HIP wrapper and the library headers that a source includes first. The
//! source itself is compiled unchanged: its `#include`s then meet their guards. A header that is
//! included in quotes, or by a relative path, is never precompiled. clang checks very little of this, so every use is checked here,
//! after the compile, against the files as they then are.

mod plan;
mod preamble;
mod proof;

use std::collections::BTreeSet;
use std::sync::Arc;

use hipkiln_jobs::Runner;
use hipkiln_object::Target;

pub(crate) use self::plan::{Plan, plan};
pub(crate) use self::preamble::Preambles;
use crate::cache::Outcome;
use crate::digest::{Digest, Key};
use crate::engine::{Engine, Failure, Holes, Label, Made, Scratch, Unit, read_depfile};
use crate::error::Doing;
use crate::inputs::{Facts, Moment, Reading};
use crate::paths::join;
use crate::recipe::{Recipe, WRAPPER};

const PREFIX: &str = "prefix.h";

/// A header to precompile.
#[derive(Clone)]
pub(crate) struct Header {
    recipe: Arc<Recipe>,
    dir: Arc<str>,
    /// The macros that it is compiled with.
    defines: Vec<String>,
    includes: Vec<preamble::Link>,
    /// Macros that its users define before these includes, and that it must therefore never meet.
    unseen: BTreeSet<String>,
}

/// A precompiled header in the cache.
pub(crate) struct Ready {
    header: Header,
    path: String,
    /// The file that holds the includes.
    prefix: String,
    facts: Facts,
}

impl Header {
    fn key(&self, engine: &Engine) -> Digest {
        // It names the prefix file by its absolute path.
        let key = Key::new("pch")
            .with(self.recipe.key)
            .with(engine.cache.folder().as_os_str().as_encoded_bytes());
        let key = key.with(if self.recipe.script.uses_dir { &*self.dir } else { "" });
        key.with_all(&self.defines).with(self.text()).with([u8::from(self.instantiates())]).finish()
    }

    fn text(&self) -> String {
        self.includes.iter().map(|link| format!("#include <{}>\n", link.name)).collect()
    }

    /// Instantiating templates early halves a small compile. It would hide an overload that the
    /// source declares later, so it is kept to the toolchain's headers, which expect none. It is
    /// also kept to device code, as it reorders the strings of the host's C++ library.
    fn instantiates(&self) -> bool {
        self.recipe.is_device() && self.includes.iter().all(|link| link.is_toolchains)
    }

    pub fn label(&self, target: Option<Target>) -> Label {
        let name = self.includes.last().map_or(WRAPPER, |link| &link.name);
        Label { kind: "pch", module: format!("<{name}>").into(), target, source: None }
    }

    fn stored(&self, engine: &Engine) -> Option<Outcome> {
        engine.inputs.look_up(self.key(engine), &self.dir).ok()
    }

    fn unseen_key(&self, engine: &Engine, facts: Digest) -> Digest {
        Key::new("unseen").with(self.key(engine)).with(facts).with_all(&self.unseen).finish()
    }

    /// What the cache knows: the header, or `Some(None)` if it has proved unusable.
    pub fn cached(&self, engine: &Engine) -> Option<Option<Arc<Ready>>> {
        let outcome = self.stored(engine)?;
        if !outcome.text.is_empty()
            || !(self.unseen.is_empty()
                || engine.cache.record(self.unseen_key(engine, outcome.facts))?)
        {
            return Some(None);
        }
        self.open(engine, &outcome).map(Some)
    }

    fn open(&self, engine: &Engine, outcome: &Outcome) -> Option<Arc<Ready>> {
        let (path, facts) =
            (engine.cache.file(outcome.output)?, engine.inputs.facts(outcome.facts)?);
        Some(Arc::new(Ready {
            header: self.clone(),
            path,
            prefix: self.prefix(engine).ok()?,
            facts,
        }))
    }

    fn prefix(&self, engine: &Engine) -> crate::Result<String> {
        let prefix = join(&engine.cache.headers(&[(PREFIX, &self.text())])?, PREFIX);
        engine.inputs.files.digest(&prefix);
        Ok(prefix)
    }

    pub fn make(&self, engine: &Engine, runner: &mut Runner) -> Result<Made, Failure> {
        // Of several builds that want it at once, one makes it, and the others then find it.
        let place = (self.key(engine).short() >> 2) as i64;
        let _turn = hipkiln_jobs::Lock::wait(&engine.cache.temporaries().join("locks"), place);
        let stored =
            self.stored(engine).filter(|outcome| engine.cache.file(outcome.output).is_some());
        let cached = stored.is_some() && self.unseen.is_empty();
        let outcome = stored.map_or_else(|| self.precompile(engine, runner), Ok)?;
        if !outcome.text.is_empty() {
            return Err(Failure::Exit { text: outcome.text, out_of_memory: false });
        }
        if !self.unseen.is_empty() {
            let unseen = self.never_meets_unseen(engine, outcome.facts, runner)?;
            engine.cache.put_record(self.unseen_key(engine, outcome.facts), &unseen)?;
        }
        Ok(Made { header: self.cached(engine).flatten(), cached, ..Made::default() })
    }

    /// The front end's arguments for the prefix file, with another action than compiling.
    fn args(&self, prefix: &str, output: &str, action: &[&str]) -> Vec<String> {
        let script = &self.recipe.script;
        let outputs = vec![vec![output.to_owned()]; script.steps.len()];
        let holes =
            Holes { dir: &self.dir, source: prefix, defines: &self.defines, outputs: &outputs };
        let mut args = holes.fill(&script.steps[0]);
        // The user's own forced headers come after the precompiled one.
        while let Some(at) =
            args.windows(2).position(|pair| pair[0] == "-include" && pair[1] != WRAPPER)
        {
            args.drain(at..at + 2);
        }
        args.retain(|arg| !["-emit-obj", "-emit-llvm-bc"].contains(&&**arg));
        args.extend(action.iter().map(|&arg| arg.into()));
        args
    }

    fn precompile(&self, engine: &Engine, runner: &mut Runner) -> Result<Outcome, Failure> {
        let (script, scratch, prefix) =
            (&self.recipe.script, engine.scratch(), self.prefix(engine)?);
        let (output, depfile) = (scratch.path("pch"), scratch.path("d"));
        let action = [
            "-emit-pch",
            "-fno-pch-timestamp",
            "-dependency-file",
            &depfile,
            "-MT",
            "x",
            "-sys-header-deps",
        ];
        let mut args = self.args(&prefix, &output, &action);
        args.extend(self.instantiates().then(|| "-fpch-instantiate-templates".into()));
        let (program, start) = (&script.steps[0].program, Moment::now());
        let witness = engine.witness(runner, &self.recipe, &self.dir, Some(&prefix))?;
        let result = runner.run(&mut scratch.step(program, args, &self.dir)?);
        let mut text =
            Scratch::outcome(result, program).map_err(|failure| witness.excuse(runner, failure))?;

        let mut headers = read_depfile(&depfile)?;
        headers.retain(|header| *header != prefix);
        text.extend(self.prove(engine, runner, &output, &headers)?.err());
        let search =
            crate::inputs::Search { forced: vec![WRAPPER.into()], ..script.search.clone() };
        let reading =
            Reading { dir: &self.dir, source: &prefix, search: &search, headers: Some(&headers) };
        let basis = engine
            .inputs
            .basis(&reading, start)
            .and_then(|basis| self.recipe.changed(engine, start).map_or(Ok(basis), Err));
        let facts = basis.as_ref().ok().map(|basis| &basis.facts);
        let basis = witness.confirm(runner, facts)?.map_or(basis, Err);
        let basis = basis.map_err(|text| Failure::Exit { text, out_of_memory: false })?;
        // Any text marks it as unusable: its users must see its warnings for themselves.
        text.extend(basis.doubt.clone());
        let bytes = if text.is_empty() {
            std::fs::read(&output).doing("read", &output)?
        } else {
            Vec::new()
        };
        let (output, facts) = (engine.cache.put_file(&bytes)?, basis.store(&engine.cache)?);
        let outcome = Outcome { facts, output, text, spent: runner.cost().into() };
        engine.cache.put_outcome(self.key(engine), &outcome)?;
        Ok(outcome)
    }

    /// Has clang show that the precompiled header changes nothing, or else says what it changes.
    fn prove(
        &self,
        engine: &Engine,
        runner: &mut Runner,
        pch: &str,
        headers: &[String],
    ) -> Result<Result<(), String>, Failure> {
        let (script, scratch) = (&self.recipe.script, engine.scratch());
        let mut pushed_macros = BTreeSet::new();
        for header in headers {
            let scan = engine.inputs.scan(&join(&self.dir, header)).unwrap_or_default();
            if let Err(why) = proof::check_spelling(header) {
                return Ok(Err(why));
            }
            if let Some(why) = scan.unportable {
                return Ok(Err(format!("{header} {why}")));
            }
            if self.instantiates() && !preamble::is_toolchains(engine, &script.search, header) {
                return Ok(Err(format!("{header} is not one of the toolchain's headers")));
            }
            pushed_macros.extend(scan.pushed_macros.iter().cloned());
        }
        let trial =
            scratch.write("trial.hip", proof::trial_source(&self.text(), &pushed_macros))?;
        let (output, program) = (scratch.path("out"), &script.steps[0].program);
        let mut run = |args: Vec<String>| -> Result<String, Failure> {
            Scratch::outcome(runner.run(&mut scratch.step(program, args, &self.dir)?), program)?;
            Ok(String::from_utf8_lossy(&std::fs::read(&output).doing("read", &output)?).into())
        };
        if let Err(why) =
            proof::check_pragmas(&run(self.args(&self.prefix(engine)?, &output, &["-E"]))?)
        {
            return Ok(Err(why));
        }
        let mut args = self.args(&trial, &output, &["-emit-llvm", "-disable-llvm-passes"]);
        let plain = run(args.clone())?;
        use_header(&mut args, pch);
        Ok(proof::compare_ir(&plain, &run(args)?))
    }

    /// Has the preprocessor itself prove it: a poisoned name is an error, even one made by `##`.
    fn never_meets_unseen(
        &self,
        engine: &Engine,
        facts: Digest,
        runner: &mut Runner,
    ) -> Result<bool, Failure> {
        let scratch = engine.scratch();
        let poison =
            |name: &String| format!("#ifdef {name}\n#error\n#endif\n#pragma GCC poison {name}\n");
        let poison =
            scratch.write("poison.h", self.unseen.iter().map(poison).collect::<String>())?;
        let mut args = self.args(&self.prefix(engine)?, &scratch.path("none"), &["-Eonly"]);
        args.splice(1..1, ["-include".into(), poison]);
        let program = &self.recipe.script.steps[0].program;
        let witness = engine.witness(runner, &self.recipe, &self.dir, None)?;
        let output = runner.run(&mut scratch.step(program, args, &self.dir)?)?;
        if let Some(text) = witness.confirm(runner, engine.inputs.facts(facts).as_ref())? {
            return Err(Failure::Exit { text, out_of_memory: false });
        }
        match output.status.code() {
            Some(code) => Ok(code == 0),
            None => Scratch::outcome(Ok(output), program).map(|_| false),
        }
    }
}

fn use_header(args: &mut Vec<String>, pch: &str) {
    if let Some(at) = args.windows(2).position(|pair| pair == ["-include", WRAPPER]) {
        args.splice(at..at + 2, ["-include-pch".into(), pch.into()]);
    }
}

impl Ready {
    /// Makes a front-end line use this header, and list in the returned file the headers it enters.
    pub fn apply(&self, args: &mut Vec<String>, scratch: &Scratch) -> String {
        use_header(args, &self.path);
        let entered = scratch.path("entered");
        args.extend(["-header-include-file".into(), entered.clone()]);
        entered
    }

    /// Whether a guard failed to hold, so that the compile saw one of these headers twice.
    pub fn was_reentered(&self, entered: &str) -> bool {
        let Ok(text) = std::fs::read(entered) else { return true };
        String::from_utf8_lossy(&text)
            .lines()
            .any(|line| self.header.includes.iter().any(|link| link.path == line))
    }

    /// Makes a depfile's list what a plain compile's would be.
    pub fn complete(&self, headers: &mut Vec<String>) {
        headers.retain(|header| *header != self.prefix && *header != self.path);
        headers.extend(self.facts.read().map(Into::into));
        headers.sort();
        headers.dedup();
    }

    /// Whether `unit`, whose files have just been looked at again, saw what a plain compile would.
    pub fn was_right_for(&self, unit: &Unit, engine: &Engine) -> bool {
        let wanted = engine.preambles.header_for(engine, unit, self.header.includes.len());
        self.facts.broken(&engine.inputs.files, &unit.dir).is_none()
            && wanted.is_some_and(|wanted| {
                (wanted.text(), wanted.instantiates())
                    == (self.header.text(), self.header.instantiates())
                    && wanted.defines == self.header.defines
                    && wanted.unseen.is_subset(&self.header.unseen)
            })
    }
}
