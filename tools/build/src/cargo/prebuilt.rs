//! Decides whether a crate's prebuilt library is the one that its build script asks for.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Component, Path};

use hipkiln_engine::base::digest::Digest;
use hipkiln_engine::base::listing::Listing;
use hipkiln_engine::base::variables::APPENDED_FLAGS;
use hipkiln_engine::base::{atomic, paths};
use hipkiln_engine::clang::targets::{Support, TargetList, join};
use hipkiln_engine::error::{Doing, Error};
use hipkiln_object::Target;

use super::record::Record;
use super::script::Script;
use super::{settings, watch};

/// Edits every line of clang's.
const OVERRIDES: &str = "CCC_OVERRIDE_OPTIONS";

/// The variables with flags for the host's compiler.
const HOST_FLAGS: [&str; 6] = [
    "CXXFLAGS",
    "CXXFLAGS_*",
    "HOST_CXXFLAGS",
    "TARGET_CXXFLAGS",
    "CPPFLAGS",
    "CPPFLAGS_*",
];

/// Why the library is stale.
type Stale = String;

pub(super) struct Prebuilt<'a> {
    script: &'a Script<'a>,
    folder: &'a Path,
    record: Record,
}

/// How a library that is not stale suits what the variables ask for.
pub(super) enum Fit {
    Exact,
    /// It serves every GPU that is named, but a compile would do better.
    Loose(String),
    Lacking(String),
}

impl<'a> Prebuilt<'a> {
    pub fn open(script: &'a Script, folder: &'a Path) -> Result<Prebuilt<'a>, Stale> {
        let absolute = paths::join(&script.package, &folder.to_string_lossy());
        let watched = watch::nearest_existing(absolute.clone(), &script.package);
        watch::paths([watched], &[&script.out_dir]);

        let name = script.record_file();
        let text = match paths::read_settings(&paths::join(&absolute, &name)) {
            Ok(text) => text,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(format!("there is no {name}"));
            }
            Err(error) => return Err(format!("{name} cannot be read ({error})")),
        };
        Ok(Prebuilt {
            script,
            folder,
            record: Record::parse(&text).map_err(|why| format!("{name} {why}"))?,
        })
    }

    /// The targets that it was made for, unless none was named.
    pub fn list(&self) -> Option<TargetList> {
        let path = self.folder.join(self.script.record_file());
        let list = TargetList::new(&self.record.list, path.to_string_lossy());
        if list.is_unset() { None } else { Some(list) }
    }

    /// Refuses it, unless it was made from the settings and files that are here now.
    pub fn checked(self) -> Result<Prebuilt<'a>, Stale> {
        self.watch();
        self.check_settings()?;
        self.check_inputs()?;
        for (name, digest) in self.outputs() {
            if Digest::of_file(self.folder.join(&name)).ok() != Some(digest) {
                return Err(format!("{name} is missing, or has been changed"));
            }
        }
        Ok(self)
    }

    fn outputs(&self) -> [(String, Digest); 2] {
        [
            (self.script.library_file(), self.record.library),
            (self.script.bindings_file(), self.record.bindings),
        ]
    }

    fn watch(&self) {
        let Prebuilt { script, record, .. } = self;
        let mut watched = BTreeSet::new();
        for path in record.files.keys().chain(record.listings.keys()) {
            watched.insert(script.locate(path));
        }
        for path in &record.absent {
            watched.insert(watch::nearest_existing(
                script.locate(path),
                &script.package,
            ));
        }
        watch::paths(watched, &[&script.out_dir]);
    }

    fn check_settings(&self) -> Result<(), Stale> {
        let then = &self.record.settings;
        let now = settings::of(self.script);
        if let Some(call) = now.iter().find(|call| !then.contains(call)) {
            return Err(format!("they were made without `{call}`"));
        }
        if let Some(call) = then.iter().find(|call| !now.contains(call)) {
            return Err(format!("they were made with `{call}`"));
        }
        if now != *then {
            return Err("they were made with these files or flags in another order".into());
        }
        for (name, value) in &self.record.variables {
            if self.script.variables.get(name) != value.as_deref() {
                return Err(format!("they were made with another value of {name}"));
            }
        }
        Ok(())
    }

    fn check_inputs(&self) -> Result<(), Stale> {
        for (path, &then) in &self.record.files {
            self.check_input(path, then, |path| Digest::of_file(path))?;
        }
        for (path, &then) in &self.record.listings {
            self.check_input(path, then, |path| Ok(Listing::read(path)?.digest()))?;
        }
        for path in &self.record.absent {
            if Path::new(&self.script.locate(path)).exists() {
                return Err(format!("{path} has appeared"));
            }
        }
        Ok(())
    }

    fn check_input(
        &self,
        path: &str,
        then: Digest,
        hash: fn(&Path) -> std::io::Result<Digest>,
    ) -> Result<(), Stale> {
        match hash(self.script.locate(path).as_ref()) {
            Ok(now) if now == then => Ok(()),
            Ok(_) => Err(format!("{path} has changed")),
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(format!("{path} cannot be read ({error})"))
            }
            // No package can hold it.
            Err(_) if leaves_crate(path) => Ok(()),
            Err(_) => Err(format!("{path} is missing")),
        }
    }

    pub fn fit(&self) -> Result<Fit, Error> {
        let Prebuilt { script, record, .. } = self;
        let mut built: Vec<Target> = Vec::new();
        for name in &record.targets {
            built.extend(name.parse::<Target>());
        }
        if let Some(name) = variable_with_flags(script, &built)? {
            return Ok(Fit::Lacking(format!("{name} asks for other code")));
        }
        let mut fit = Fit::Exact;
        if built.contains(&Target::Host) {
            // Distributions set these for all builds, also where no kernel can be compiled.
            let flags = script.variables.settings(HOST_FLAGS);
            if let Some(setting) = flags.iter().find(|it| !it.trim_end().ends_with('=')) {
                fit = Fit::Loose(format!("they were made without {setting}"));
            }
            if record.machine != script.machine() {
                let machine = &record.machine;
                fit = Fit::Loose(format!("their code for `host` is for {machine}"));
            }
        }
        let Some(list) = self.named_list() else {
            return Ok(fit);
        };
        let origin = list.origin();
        for target in list.resolve(&Support::assumed(), &script.variables, &mut Vec::new())? {
            if built.contains(&target) {
                continue;
            }
            let Some(other) = built.iter().find(|code| code.fit(target).is_some()) else {
                let built = join(&built);
                let why = format!("{origin} names {target}, and they are only for {built}");
                return Ok(Fit::Lacking(why));
            };
            let why = format!("{origin} names {target}, for which they only have {other}");
            fit = Fit::Loose(why);
        }
        Ok(fit)
    }

    /// The variables' targets, if they count. Any other list is among the settings or the files.
    fn named_list(&self) -> Option<TargetList> {
        let own = self.script.build.targets.as_deref().unwrap_or_default();
        if !TargetList::new(own, "").is_unset() {
            return None;
        }
        TargetList::from_variables(&self.script.variables, &mut Vec::new())
    }

    /// Puts the library and its bindings where a compile would have left them.
    pub fn install(&self) -> Result<(), Error> {
        for (name, _) in self.outputs() {
            copy(&self.folder.join(&name), &self.script.out_dir.join(&name))?;
        }
        Ok(())
    }
}

/// A variable that is set, and adds flags for one of these targets.
pub(super) fn variable_with_flags(
    script: &Script,
    targets: &[Target],
) -> Result<Option<&'static str>, Error> {
    let variables = &script.variables;
    let follows_variable = script.build.check_host.is_none() && targets.contains(&Target::Host);
    if follows_variable && variables.switch("HIPKILN_CHECK")? == Some(true) {
        return Ok(Some("HIPKILN_CHECK"));
    }
    let has_amd = targets.iter().any(|target| target.amd().is_some());
    if has_amd && variables.get(APPENDED_FLAGS).is_some() {
        return Ok(Some(APPENDED_FLAGS));
    }
    Ok(variables.get(OVERRIDES).and(Some(OVERRIDES)))
}

/// Copies a file, and returns its hash.
pub(super) fn copy(from: &Path, to: &Path) -> Result<Digest, Error> {
    let bytes = fs::read(from).doing("read", from)?;
    write(to, &bytes)?;
    Ok(Digest::of(&bytes))
}

/// An unchanged file keeps its time, so that Cargo builds nothing again for it.
pub(super) fn write(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    if fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    atomic::replace(path, bytes)
}

/// Whether a portable path leads out of the crate.
fn leaves_crate(path: &str) -> bool {
    let mut depth = 0;
    for component in Path::new(path).components() {
        match component {
            Component::Normal(_) => depth += 1,
            Component::CurDir => {}
            Component::ParentDir if depth > 0 => depth -= 1,
            _ => return true,
        }
    }
    false
}
