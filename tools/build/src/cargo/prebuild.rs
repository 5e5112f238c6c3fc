//! Writes a library that has just been compiled into its crate, with the record of its inputs.

use std::fs;
use std::path::Path;

use hipkiln_engine::base::paths::{canonical, join, parent};
use hipkiln_engine::error::{Doing, Error, Result};
use hipkiln_engine::executor::Executor;
use hipkiln_engine::inputs::{Search, State};
use hipkiln_object::Target;
use hipkiln_object::library::Contents;

use super::prebuilt::{self, copy, variable_with_flags};
use super::record::{Record, VERSION};
use super::script::Script;
use super::settings;
use crate::host::compiler_words;
use crate::library::Library;
use crate::request::Request;
use crate::request::module::Input;

/// A user's can only replace the toolchain's headers, but an author's could supply the crate's.
const INCLUDE_VARIABLES: [&str; 2] = ["CPATH", "CPLUS_INCLUDE_PATH"];

pub(super) fn write(
    script: &Script,
    folder: &Path,
    library: &Library,
    executor: &Executor,
    request: &Request,
) -> Result<()> {
    let mut targets = library.targets.named.clone();
    if library.targets.implied_host {
        targets.push(Target::Host);
    }
    if let Some(why) = obstacle(script, executor, &targets)? {
        return Err(Error::Usage(format!(
            "the kernels cannot be prebuilt, as {why}"
        )));
    }

    let mut record = Record {
        version: VERSION,
        targets: targets.iter().map(Target::to_string).collect(),
        machine: script.machine().into(),
        settings: settings::of(script),
        ..Record::default()
    };
    if let Some(list) = &request.targets {
        record.list = list.text().into();
    }
    for module in &request.modules {
        if let Input::Generator(generator) = &module.input {
            for name in &generator.env {
                let value = script.variables.get(name).map(String::from);
                record.variables.insert(name.clone(), value);
            }
        }
    }
    let scope = Scope::new(script, library, executor, request);
    for (path, state) in inputs(library, executor, request)? {
        if scope.has(&path) {
            add_input(&mut record, &script.portable(&path), state);
        }
    }

    let keep = |name: String| copy(&script.out_dir.join(&name), &folder.join(&name));
    record.library = keep(script.library_file())?;
    record.bindings = keep(script.bindings_file())?;
    let path = folder.join(script.record_file());
    prebuilt::write(&path, record.to_text().as_bytes())
}

/// Why no record could say whether this library serves another build.
fn obstacle(script: &Script, executor: &Executor, targets: &[Target]) -> Result<Option<String>> {
    if let Some(name) = variable_with_flags(script, targets)? {
        return Ok(Some(format!("{name} changes their flags; unset it")));
    }
    let variables = &script.variables;
    if let Some(name) = INCLUDE_VARIABLES
        .iter()
        .find(|it| variables.get(it).is_some())
    {
        return Ok(Some(format!(
            "{name} adds folders of headers; unset it, and name them in the build script"
        )));
    }
    if targets.contains(&Target::Host) {
        let words = compiler_words(variables, &executor.context.state, &script.package)?;
        if let Some(flag) = words.get(1) {
            return Ok(Some(format!(
                "CXX, CXXFLAGS or a relative of theirs adds `{flag}` for `host`; unset it"
            )));
        }
    }
    if let Some(why) = executor.context.obstacle_to_observing() {
        return Ok(Some(format!(
            "what the compilers read cannot be observed here ({why}); use another machine"
        )));
    }
    if executor.any_uncacheable {
        let why = "their files do not decide the result; mend what kept it out of the cache";
        return Ok(Some(why.into()));
    }
    let path = script.out_dir.join(script.library_file());
    let bytes = fs::read(&path).doing("read", &path)?;
    if Contents::parse(&bytes).is_ok_and(|(contents, _)| !contents.folder.is_empty()) {
        let why = "they are too large to embed; name fewer targets, or raise `embed_limit`";
        return Ok(Some(why.into()));
    }
    Ok(None)
}

/// The absolute path of all that the build has read or looked for, and what was there.
fn inputs(
    library: &Library,
    executor: &Executor,
    request: &Request,
) -> Result<Vec<(String, State)>> {
    let mut inputs = Vec::new();
    let mut keyed = request.files_read.clone();
    // A module that suits none of the targets has no job, but it has bindings.
    for module in &request.modules {
        for source in module.sources() {
            keyed.push(join(&module.settings.dir, source));
        }
    }
    for (job, snapshot) in library.finished.iter().flatten() {
        let dir = job.action.dir();
        for (path, state) in snapshot.dependencies.sought() {
            inputs.push((join(dir, &path), state));
        }
        for path in job.action.keyed_files(executor.context)? {
            keyed.push(join(dir, &path));
        }
        if let Some(tools) = job.action.tools() {
            for (path, digest) in tools.files() {
                inputs.push((join(dir, path), State::Content(*digest)));
            }
        }
    }
    let files = &executor.context.inputs.files;
    for path in &request.files_read {
        inputs.push((path.clone(), files.listing(path)));
    }
    for path in keyed {
        inputs.push((path.clone(), files.content(&path)));
    }
    Ok(inputs)
}

fn add_input(record: &mut Record, path: &str, state: State) {
    let path = path.trim_start_matches("./").to_owned();
    match state {
        State::Content(digest) => {
            record.files.insert(path, digest);
        }
        State::Listing(digest) => {
            record.listings.insert(path, digest);
        }
        State::Absent => {
            record.absent.insert(path);
        }
        // Cargo packs no empty folder, and what was sought in one is listed.
        State::Folder | State::File => {}
    }
}

/// The folders in which these flags may have a compiler look. They err on the side of too many.
fn folders_in(flags: &[String]) -> Vec<String> {
    // An option such as `-Wp,` holds further ones.
    let pieces = flags.iter().flat_map(|flag| flag.split(','));
    let words: Vec<String> = flags
        .iter()
        .cloned()
        .chain(pieces.map(String::from))
        .collect();
    let search = Search::of_clang(&words);
    let forced = search.forced.iter().map(|path| parent(path));
    let mut folders: Vec<String> = search.folders().chain(forced).map(String::from).collect();
    // Long options are many, so any value of theirs counts that is an absolute path.
    for word in &words {
        let value = word
            .rsplit('=')
            .next()
            .unwrap_or_default()
            .trim_matches('"');
        match fs::metadata(value) {
            Ok(found) if value.starts_with('/') && value != "/" => {
                folders.push(if found.is_dir() { value } else { parent(value) }.into());
            }
            _ => {}
        }
    }
    folders
}

/// Tells the crate's inputs from the toolchain's files and from our own.
struct Scope {
    /// The crate, its output folder, and whatever its settings name.
    named: Vec<String>,
    excepted: Vec<String>,
    /// How the paths of our own files in the library's output folder start.
    ours: Vec<String>,
}

impl Scope {
    fn new(script: &Script, library: &Library, executor: &Executor, request: &Request) -> Scope {
        let out_dir = script.out_dir.display().to_string();
        let mut named = vec![script.package.clone(), out_dir];
        named.extend(request.files_read.iter().cloned());
        for module in &request.modules {
            let dir = &module.settings.dir;
            named.push(dir.to_string());
            for source in module.sources() {
                named.push(parent(&join(dir, source)).into());
            }
            for flags in &module.settings.flags {
                named.extend(folders_in(&flags.words).iter().map(|path| join(dir, path)));
            }
        }
        named.sort();
        named.dedup();

        let mut excepted = Vec::new();
        if let Some(cache) = &executor.context.state.0 {
            excepted.push(join(&script.package, &cache.folder().to_string_lossy()));
        }
        let toolchain = library.toolchain;
        excepted.extend(toolchain.hip.iter().map(|hip| join(hip, "include")));
        excepted.extend(toolchain.bitcode.iter().cloned());
        if let Ok(clang) = &toolchain.clang {
            let prefix = parent(parent(clang));
            excepted.extend(["bin", "lib"].map(|folder| join(prefix, folder)));
        }
        // g++ names some files by their paths without links.
        let real: Vec<String> = excepted.iter().filter_map(|it| canonical(it)).collect();
        excepted.extend(real);
        for own in [script.package.as_ref(), script.out_dir.as_path()] {
            excepted.retain(|folder| !own.starts_with(folder));
        }
        let out = script.out().display().to_string();
        let spellings = canonical(&out).into_iter().chain([out]);
        let ours = spellings.map(|out| format!("{out}/.")).collect();
        Scope {
            named,
            excepted,
            ours,
        }
    }

    fn has(&self, path: &str) -> bool {
        let holds = |folder: &String| Path::new(path).starts_with(folder);
        let is_ours = self.ours.iter().any(|start| path.starts_with(start));
        self.named.iter().any(holds) && !self.excepted.iter().any(holds) && !is_ours
    }
}
