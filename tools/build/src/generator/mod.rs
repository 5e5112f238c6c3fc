//! Runs a module's generator. Its output is the list of the files that it wrote.

pub mod template;

use std::any::Any;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use hipkiln_jobs::{Form, TemporaryFolder};
use hipkiln_object::Target;

use hipkiln_engine::base::atomic;
use hipkiln_engine::base::digest::{Digest, Key, encode};
use hipkiln_engine::base::paths::{self, join};
use hipkiln_engine::context::Context;
use hipkiln_engine::error::{Doing, Error, Result};
use hipkiln_engine::events::history::LastRun;
use hipkiln_engine::graph::{Action, Failure, Policy, Produced, Run};

/// Variables that choose what an interpreter runs. A generator must declare any others.
const VARIABLES: [&str; 4] = ["PYTHONPATH", "PYTHONHOME", "PYTHONHASHSEED", "VIRTUAL_ENV"];

/// The folder in which generated files stay, so that messages about them can be followed.
const GENERATED: &str = ".generated";
/// How the name of the folder starts in which a generator is still writing.
pub const UNFINISHED: &str = ".gen-";

/// The generated files, by their path below the folder.
type Listing = BTreeMap<String, Digest>;

/// The placeholders that are filled in when a generator runs.
pub const PLACEHOLDERS: [&str; 3] = ["target", "processor", "out"];

#[derive(Clone)]
pub struct Generator {
    /// Still holds `{target}`, `{processor}` and `{out}`.
    pub command: Vec<String>,
    /// The files that it reads, as seen from the module's folder.
    pub inputs: Arc<[String]>,
    /// The variables that it reads.
    pub env: Vec<String>,
    pub jobserver: Form,
}

pub struct Generate {
    pub generator: Generator,
    pub target: Target,
    pub dir: String,
    /// The absolute folder that holds [`GENERATED`].
    pub root: String,
    /// The path of this job's folder below that.
    pub name: String,
}

impl Generate {
    /// Where its files end up.
    pub fn out(&self) -> String {
        format!("{}/{GENERATED}/{}", self.root, self.name)
    }

    /// The names of the files in an output.
    pub fn names(output: &[u8]) -> impl Iterator<Item = String> {
        rmp_serde::from_slice::<Listing>(output)
            .unwrap_or_default()
            .into_keys()
    }

    fn command(&self, out: &str) -> Vec<String> {
        let target = self.target.to_string();
        let processor = self
            .target
            .amd()
            .map_or(target.clone(), |amd| amd.processor.to_string());
        let values: Vec<_> = PLACEHOLDERS
            .into_iter()
            .zip([&*target, &processor, out])
            .collect();
        let fill =
            |word: &String| template::fill(word, &values, &[]).expect("the manifest was checked");
        self.generator.command.iter().map(fill).collect()
    }

    /// The program, the declared inputs, and whatever arguments name files.
    fn inputs(&self, context: &Context) -> Result<Vec<String>> {
        let command = self.command("{out}");
        let Some(program) = paths::which(&command[0], context.variables.path(), &self.dir) else {
            return Err(Error::Usage(format!(
                "the generator `{}` is not a program on PATH or in {}",
                command[0], self.dir
            )));
        };
        let mut inputs = vec![program];
        inputs.extend(
            self.generator
                .inputs
                .iter()
                .map(|file| join(&self.dir, file)),
        );
        for word in &command[1..] {
            inputs.extend(
                word.match_indices('=')
                    .map(|(at, _)| join(&self.dir, &word[at + 1..])),
            );
            inputs.push(join(&self.dir, word));
        }
        Ok(inputs)
    }
}

impl Action for Generate {
    fn as_any(&self) -> &dyn Any {
        self
    }

    /// A generator may have effects that hipkiln cannot see, so it is not repeated. And it may read
    /// files that nobody can compare with a node's.
    fn policy(&self) -> Policy {
        Policy {
            is_shared: true,
            is_local: true,
            ..Policy::DEFAULT
        }
    }

    fn dir(&self) -> &str {
        &self.dir
    }

    fn keyed_files(&self, context: &Context) -> Result<Vec<String>> {
        self.inputs(context)
    }

    fn place(&self) -> Digest {
        Key::new("place").with(&self.dir).with(self.out()).finish()
    }

    fn explain_miss(&self, _: &Context, _: &LastRun, _: bool) -> String {
        "its command, inputs or variables have changed, or it was evicted".into()
    }

    fn key(&self, context: &Context, _: &[Digest]) -> Result<Digest> {
        let variables = self
            .generator
            .env
            .iter()
            .map(String::as_str)
            .chain(VARIABLES);
        let inputs = self.inputs(context)?;
        let contents: Vec<_> = inputs
            .iter()
            .map(|path| context.inputs.files.digest(path))
            .collect();
        let key = Key::new("generate")
            .with_all(self.command("{out}"))
            .with(self.target.to_string());
        let key = key.with_all(&*self.generator.inputs).with_value(&contents);
        Ok(key.with_all(context.variables.settings(variables)).finish())
    }

    /// Fills the folder from the store, writing only the files that differ.
    fn restore(&self, context: &Context, output: &[u8]) -> Result<bool> {
        let Ok(listing) = rmp_serde::from_slice::<Listing>(output) else {
            return Ok(false);
        };
        let (out, files) = (self.out(), &context.inputs.files);
        for name in files_below(&out)? {
            if !listing.contains_key(&name) {
                fs::remove_file(join(&out, &name)).doing("remove", join(&out, &name))?;
            }
        }
        for (name, &digest) in &listing {
            let path = join(&out, name);
            if files.digest(&path) != Some(digest) {
                files.forget(&path);
                let Some(bytes) = context.store.blob(digest) else {
                    return Ok(false);
                };
                let mut temporary = context.scratch.files()?;
                atomic::write(temporary.path("generated").as_ref(), path.as_ref(), &bytes)?;
                files.digest(&path);
            }
        }
        Ok(true)
    }

    /// The generator writes into a folder of a new name, which is renamed when it has ended. So
    /// one that has outlived a killed build cannot write into the next build's module.
    fn run(&self, run: &mut Run) -> std::result::Result<Produced, Failure> {
        // The two paths have one length, so that either can replace the other even in a binary.
        const { assert!(UNFINISHED.len() + TemporaryFolder::RANDOM_LETTERS == GENERATED.len()) };
        let unfinished = TemporaryFolder::new_in(self.root.as_ref(), UNFINISHED);
        let unfinished = unfinished.doing("write to", &self.root)?;
        let new_root = paths::text(unfinished.path())?;
        let (new, out) = (format!("{new_root}/{}", self.name), self.out());
        fs::create_dir_all(&new).doing("create", &new)?;

        let mut command = Command::new(&self.inputs(run.context)?[0]);
        command
            .args(&self.command(&new)[1..])
            .current_dir(&self.dir)
            .env("PWD", &self.dir);
        // Python's own cache goes by size and time, and would be written among the sources.
        command.env("PYTHONDONTWRITEBYTECODE", "1");
        // Its whole cost is booked as this job, so a build inside it must not be booked again.
        command.env_remove("HIPKILN_JOURNAL");
        let form = self.generator.jobserver;
        run.execute(&mut command, |runner, command| {
            runner.run_served(command, form)
        })?;

        let mut produced = Produced {
            text: run.text.replace(&new, &out),
            ..Produced::default()
        };
        let mut listing = Listing::new();
        for name in files_below(&new)? {
            let path = join(&new, &name);
            let mut bytes = fs::read(&path).doing("read", &path)?;
            let renamed = replace(&mut bytes, paths::file_name(&new_root), GENERATED);
            // A link may point into the folder by its old name.
            if renamed || Path::new(&path).is_symlink() {
                atomic::write(run.files.path("generated").as_ref(), path.as_ref(), &bytes)?;
            }
            produced.names_place |= renamed || paths::contains(&bytes, &self.dir);
            produced.attachments.push(join(&out, &name));
            listing.insert(name, Digest::of(&bytes));
        }
        if Path::new(&out).exists() {
            fs::remove_dir_all(&out).doing("empty", &out)?;
        }
        fs::create_dir_all(paths::parent(&out)).doing("create", &out)?;
        fs::rename(&new, &out).doing("write", &out)?;
        for path in &produced.attachments {
            run.context.inputs.files.forget(path);
            run.context.inputs.files.digest(path);
        }
        Ok(Produced {
            output: Some(encode(&listing)),
            ..produced
        })
    }
}

/// Replaces every `old` by `new`, which is as long, and says whether there was any.
fn replace(bytes: &mut [u8], old: &str, new: &str) -> bool {
    let places: Vec<usize> = memchr::memmem::find_iter(bytes, old).collect();
    for &place in &places {
        bytes[place..place + new.len()].copy_from_slice(new.as_bytes());
    }
    !places.is_empty()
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
