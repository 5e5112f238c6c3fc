//! Runs a module's generator. Its output is the list of the files that it wrote.

mod observed;
pub mod template;

use std::any::Any;
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::{fs, io};

use hipkiln_engine::base::atomic;
use hipkiln_engine::base::digest::{Digest, Key, encode};
use hipkiln_engine::base::paths::{self, join};
use hipkiln_engine::context::Context;
use hipkiln_engine::error::{Doing, Error, Result};
use hipkiln_engine::events::history::LastRun;
use hipkiln_engine::graph::{Action, Failure, Policy, Produced, Run};
use hipkiln_engine::inputs::Roots;
use hipkiln_jobs::trace::Scope;
use hipkiln_jobs::{Form, TemporaryFolder};
use hipkiln_object::Target;
use walkdir::WalkDir;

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

/// A program that writes a module's sources, as the manifest describes it.
#[derive(Clone)]
pub struct Generator {
    /// Still holds `{target}`, `{processor}` and `{out}`.
    pub command: Vec<String>,
    /// Files that count as its inputs whether or not it reads them, as seen from the module's folder.
    pub inputs: Arc<[String]>,
    /// The variables that it reads.
    pub env: Vec<String>,
    pub jobserver: Form,
}

/// The job that runs a generator for one target.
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
    pub fn names(output: &[u8]) -> Vec<String> {
        let listing: Listing = rmp_serde::from_slice(output).unwrap_or_default();
        listing.into_keys().collect()
    }

    fn command(&self, out: &str) -> Vec<String> {
        let target = self.target.to_string();
        let processor = match self.target.amd() {
            Some(amd) => amd.processor.to_string(),
            None => target.clone(),
        };
        let values: Vec<(&str, &str)> = PLACEHOLDERS
            .into_iter()
            .zip([&*target, &processor, out])
            .collect();
        let mut command = Vec::new();
        for word in &self.generator.command {
            command.push(template::fill(word, &values, &[]).expect("the manifest was checked"));
        }
        command
    }

    /// The path of the program that a command names.
    fn program(&self, context: &Context, command: &[String]) -> Result<String> {
        paths::which(&command[0], context.variables.path(), &self.dir).ok_or_else(|| {
            Error::Usage(format!(
                "the generator `{}` is not a program on PATH or in {}",
                command[0], self.dir
            ))
        })
    }

    /// The program, the declared inputs, and whatever arguments name files.
    fn inputs(&self, context: &Context) -> Result<Vec<String>> {
        let command = self.command("{out}");
        let mut inputs = vec![self.program(context, &command)?];
        for file in self.generator.inputs.iter() {
            inputs.push(join(&self.dir, file));
        }
        for word in &command[1..] {
            for (equals, _) in word.match_indices('=') {
                inputs.push(join(&self.dir, &word[equals + 1..]));
            }
            inputs.push(join(&self.dir, word));
        }
        Ok(inputs)
    }

    /// Has the generator write into `folder`.
    fn execute(&self, run: &mut Run, folder: &str) -> std::result::Result<(), Failure> {
        let mut command = Command::new(self.program(run.context, &self.command("{out}"))?);
        command.args(&self.command(folder)[1..]);
        command.current_dir(&self.dir).env("PWD", &self.dir);
        // Python's own cache goes by size and time, and would be written among the sources.
        command.env("PYTHONDONTWRITEBYTECODE", "1");
        // Its whole cost is booked as this job, so a build inside it must not be booked again.
        command.env_remove("HIPKILN_JOURNAL");
        let form = self.generator.jobserver;
        run.execute(&mut command, |runner, command| {
            runner.run_served(command, form)
        })
    }

    /// Lists the files in `folder`, which lies below `unfinished`, and makes those that name it
    /// name their final place.
    fn collect(&self, run: &mut Run, unfinished: &str, folder: &str) -> Result<Produced> {
        let out = self.out();
        let mut produced = Produced {
            text: run.text.replace(folder, &out),
            ..Produced::default()
        };
        let mut listing = Listing::new();
        for name in files_below(folder)? {
            let path = join(folder, &name);
            let mut bytes = fs::read(&path).doing("read", &path)?;
            let names_folder = replace(&mut bytes, paths::file_name(unfinished), GENERATED);
            // A link may point into the folder by its old name.
            if names_folder || Path::new(&path).is_symlink() {
                atomic::write(run.files.path("generated").as_ref(), path.as_ref(), &bytes)?;
            }
            if names_folder || paths::contains(&bytes, &self.dir) {
                produced.names_place = true;
            }
            produced.attachments.push(join(&out, &name));
            listing.insert(name, Digest::of(&bytes));
        }
        produced.output = Some(encode(&listing));
        Ok(produced)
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

    fn roots(&self) -> Roots {
        Roots::new([&*self.dir].into_iter())
    }

    fn place(&self) -> Digest {
        Key::new("place").with(&self.dir).with(self.out()).finish()
    }

    fn explain_miss(&self, _: &Context, _: &LastRun, _: bool) -> String {
        "its command, inputs or variables have changed, or it was evicted".into()
    }

    fn key(&self, context: &Context, _: &[Digest]) -> Result<Digest> {
        let mut contents = Vec::new();
        for path in self.inputs(context)? {
            contents.push(context.inputs.files.digest(&path));
        }
        let mut variables = context.variables.settings(&self.generator.env);
        variables.extend(context.variables.settings(VARIABLES));
        let key = Key::new("generate")
            .with_all(self.command("{out}"))
            .with(self.target.to_string())
            .with_all(&*self.generator.inputs)
            .with_value(&contents)
            .with_all(variables);
        Ok(key.finish())
    }

    /// Fills the folder from the store, writing only the files that differ.
    fn restore(&self, context: &Context, output: &[u8]) -> Result<bool> {
        let Ok(listing) = rmp_serde::from_slice::<Listing>(output) else {
            return Ok(false);
        };
        let out = self.out();
        for name in files_below(&out)? {
            if !listing.contains_key(&name) {
                let path = join(&out, &name);
                fs::remove_file(&path).doing("remove", &path)?;
            }
        }
        let files = &context.inputs.files;
        for (name, &digest) in &listing {
            let path = join(&out, name);
            if files.digest(&path) == Some(digest) {
                continue;
            }
            files.forget(&path);
            let Some(bytes) = context.store.blob(digest) else {
                return Ok(false);
            };
            let mut temporary = context.scratch.files()?;
            atomic::write(temporary.path("generated").as_ref(), path.as_ref(), &bytes)?;
            files.digest(&path);
        }
        Ok(true)
    }

    /// The generator writes into a folder of a new name, which is renamed when it has ended. So
    /// one that has outlived a killed build cannot write into the next build's module.
    fn run(&self, run: &mut Run) -> std::result::Result<Produced, Failure> {
        // The two paths have one length, so that either can replace the other even in a binary.
        const { assert!(UNFINISHED.len() + TemporaryFolder::RANDOM_LETTERS == GENERATED.len()) };
        let temporary = TemporaryFolder::new_in(self.root.as_ref(), UNFINISHED)
            .doing("write to", &self.root)?;
        let unfinished = paths::text(temporary.path())?;
        let folder = format!("{unfinished}/{}", self.name);
        fs::create_dir_all(&folder).doing("create", &folder)?;

        run.observe(Scope::Everything);
        self.execute(run, &folder)?;
        let mut produced = self.collect(run, &unfinished, &folder)?;
        observed::add_dependencies(run, &self.root, &self.roots(), &mut produced);
        replace_folder(&folder, &self.out())?;
        for path in &produced.attachments {
            run.context.inputs.files.forget(path);
            run.context.inputs.files.digest(path);
        }
        Ok(produced)
    }
}

/// Renames the folder `new` to `out`, in the place of any earlier one.
fn replace_folder(new: &str, out: &str) -> Result<()> {
    if Path::new(out).exists() {
        fs::remove_dir_all(out).doing("empty", out)?;
    }
    fs::create_dir_all(paths::parent(out)).doing("create", out)?;
    fs::rename(new, out).doing("write", out)
}

/// Replaces every `old` by `new`, which is as long, and says whether there was any.
fn replace(bytes: &mut [u8], old: &str, new: &str) -> bool {
    let places: Vec<usize> = memchr::memmem::find_iter(bytes, old).collect();
    for &place in &places {
        bytes[place..place + new.len()].copy_from_slice(new.as_bytes());
    }
    !places.is_empty()
}

/// The names of all files below a folder, which need not exist. A link to a file counts as that
/// file. Any other link, and any pipe or socket, is removed, as no store could bring it back.
fn files_below(root: &str) -> Result<Vec<String>> {
    let mut files = Vec::new();
    if !Path::new(root).is_dir() {
        return Ok(files);
    }
    for entry in WalkDir::new(root).min_depth(1) {
        let entry = entry.map_err(io::Error::from).doing("list", root)?;
        let path = entry.path();
        if entry.file_type().is_dir() {
            continue;
        }
        if entry.file_type().is_file() || path.is_file() {
            files.push(paths::text(path.strip_prefix(root).unwrap_or(path))?);
        } else {
            fs::remove_file(path).doing("remove", path)?;
        }
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_links_to_files_stay_among_the_generated_files() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        fs::create_dir(root.join("deep")).unwrap();
        fs::write(root.join("deep/a.hip"), "").unwrap();
        symlink("deep/a.hip", root.join("to-file")).unwrap();
        symlink("deep", root.join("to-folder")).unwrap();
        symlink("nothing", root.join("dangling")).unwrap();

        let mut files = files_below(root.to_str().unwrap()).unwrap();
        files.sort();
        assert_eq!(files, ["deep/a.hip", "to-file"]);
        assert_eq!(paths::names_in(root), ["deep", "to-file"]);
    }
}
