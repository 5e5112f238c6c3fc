//! Runs a generator as a cached job.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use hipkiln_jobs::Runner;
use hipkiln_object::Target;

use super::{Engine, Failure, Made, Scratch};
use crate::digest::{Digest, Key, encode};
use crate::error::Doing;
use crate::inputs::{Basis, Moment};
use crate::module::Generator;
use crate::paths::{self, join};
use crate::{Error, Result, atomic, manifest};

/// Variables that choose what an interpreter runs. A generator must declare any others.
const VARIABLES: [&str; 4] = ["PYTHONPATH", "PYTHONHOME", "PYTHONHASHSEED", "VIRTUAL_ENV"];

/// The generated files, by their path below the folder.
pub(crate) type Listing = BTreeMap<String, Digest>;

pub(crate) struct Run {
    pub generator: Generator,
    pub target: Target,
    pub dir: String,
    /// The absolute folder that it fills.
    pub out: String,
}

impl Run {
    fn command(&self, out: &str) -> Vec<String> {
        let target = self.target.to_string();
        let processor = self.target.amd().map_or(target.clone(), |amd| amd.processor.to_string());
        let values: Vec<_> =
            manifest::PLACEHOLDERS.into_iter().zip([&*target, &processor, out]).collect();
        let fill =
            |word: &String| manifest::fill(word, &values, &[]).expect("the manifest was checked");
        self.generator.command.iter().map(fill).collect()
    }

    /// The program, the declared inputs, and whatever arguments name files.
    fn inputs(&self, engine: &Engine) -> Result<Vec<String>> {
        let command = self.command("{out}");
        let program =
            paths::which(&command[0], engine.variables.path(), &self.dir).ok_or_else(|| {
                Error::Usage(format!(
                    "the generator `{}` is not a program on PATH or in {}",
                    command[0], self.dir
                ))
            })?;
        let named = command[1..].iter().flat_map(|word| {
            let values = word.match_indices('=').map(|(at, _)| &word[at + 1..]);
            values.chain([&**word])
        });
        let files = self.generator.inputs.iter().map(String::as_str).chain(named);
        Ok([program].into_iter().chain(files.map(|file| join(&self.dir, file))).collect())
    }

    /// The key for output that does not mention its own folder, and the one for output that does.
    fn keys(&self, engine: &Engine) -> Result<[Digest; 2]> {
        let variables = engine
            .variables
            .settings(self.generator.env.iter().map(|name| &**name).chain(VARIABLES));
        let contents: Vec<_> =
            self.inputs(engine)?.iter().map(|path| engine.inputs.files.digest(path)).collect();
        let key =
            Key::new("generate").with_all(self.command("{out}")).with(self.target.to_string());
        let key = key
            .with_all(&*self.generator.inputs)
            .with_all(variables)
            .with_value(&contents)
            .finish();
        Ok([key, Key::new("generate here").with(key).with(&self.out).with(&self.dir).finish()])
    }

    /// Fills the folder from the cache, if it can, writing only the files that differ.
    pub fn restore(&self, engine: &Engine) -> Result<Option<Made>> {
        let found = self.keys(engine)?.into_iter().find_map(|key| engine.fetch(key, &self.dir));
        let Some((listing, made)) = found.and_then(|made| Some((listing(&made)?, made))) else {
            return Ok(None);
        };
        for name in files_below(&self.out)?.iter().filter(|name| !listing.contains_key(*name)) {
            fs::remove_file(join(&self.out, name)).doing("remove", join(&self.out, name))?;
        }
        let (files, scratch) = (&engine.inputs.files, engine.scratch());
        for (name, &digest) in &listing {
            let path = join(&self.out, name);
            if files.digest(&path) != Some(digest) {
                files.forget(&path);
                let Some(bytes) = engine.cache.blob(digest) else { return Ok(None) };
                atomic::write(scratch.path("generated").as_ref(), path.as_ref(), &[&bytes])?;
                files.digest(&path);
            }
        }
        Ok(Some(made))
    }

    pub fn run(&self, engine: &Engine, runner: &mut Runner) -> std::result::Result<Made, Failure> {
        let (keys, inputs) = (self.keys(engine)?, self.inputs(engine)?);
        if Path::new(&self.out).exists() {
            fs::remove_dir_all(&self.out).doing("empty", &self.out)?;
        }
        fs::create_dir_all(&self.out).doing("create", &self.out)?;
        let mut command = Command::new(&inputs[0]);
        command.args(&self.command(&self.out)[1..]).current_dir(&self.dir).env("PWD", &self.dir);
        // Python's own cache goes by size and time, and would be written among the sources.
        command.env("PYTHONDONTWRITEBYTECODE", "1");
        // Its whole cost is booked as this job, so a build inside it must not be booked again.
        command.env_remove("HIPKILN_JOURNAL");
        let start = Moment::now();
        let text = Scratch::outcome(
            runner.run_served(&mut command, self.generator.jobserver),
            &inputs[0],
        )?;

        let (mut listing, mut bound) = (Listing::new(), false);
        for name in files_below(&self.out)? {
            let path = join(&self.out, &name);
            let bytes = fs::read(&path).doing("read", &path)?;
            bound |= paths::contains(&bytes, &self.out) || paths::contains(&bytes, &self.dir);
            engine.inputs.files.forget(&path);
            engine.inputs.files.digest(&path);
            listing.insert(
                name,
                engine.or_note(engine.cache.put_blob(&bytes)).unwrap_or(Digest::of(&bytes)),
            );
        }
        let changed = engine.inputs.changed(inputs.iter(), start);
        let changed =
            changed.or((self.keys(engine)? != keys).then(|| "an input has changed".into()));
        let doubt = changed.map(|change| format!("{change} while the generator ran"));
        let basis = doubt.is_none().then(Basis::default);
        Ok(Made {
            doubt,
            ..engine.keep(keys[usize::from(bound)], encode(&listing), basis.as_ref(), text, runner)
        })
    }
}

pub(crate) fn listing(made: &Made) -> Option<Listing> {
    rmp_serde::from_slice(&made.bytes).ok()
}

/// The paths of all files below a folder. A link is read as the file that it names.
fn files_below(root: &str) -> Result<Vec<String>> {
    let (mut files, mut folders) = (Vec::new(), vec![String::new()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(join(root, &folder)).into_iter().flatten() {
            let entry = entry.doing("list", root)?;
            let name = join(&folder, &paths::text(entry.file_name().as_ref())?);
            match entry.file_type().doing("list", root)? {
                kind if kind.is_dir() => folders.push(name),
                kind if kind.is_file() || entry.path().is_file() => files.push(name),
                _ => fs::remove_file(entry.path()).doing("remove", entry.path())?,
            }
        }
    }
    Ok(files)
}
