//! The output folder: `MODULE/TARGET.co` for each goal, and the bundle `MODULE.hipfb`.

mod ledger;
mod lock;
mod written;

use std::fs;

use hipkiln_engine::base::atomic;
use hipkiln_engine::base::digest::{Digest, Key};
use hipkiln_engine::base::paths::{self, join};
use hipkiln_engine::base::scratch::Scratch;
use hipkiln_engine::context::Context;
use hipkiln_engine::error::{Doing, Result, unless_gone};
use hipkiln_engine::graph::Receipt;
use hipkiln_engine::inputs::Remembered;
use hipkiln_engine::store::cache::{LocalState, Table};
use hipkiln_object::{Target, bundle};

use self::ledger::Ledger;
pub(crate) use self::lock::FolderLock;
use self::written::WrittenFiles;

/// By output folder. The inputs are not in the ledger, as they are few and change more often.
const INPUTS: Table<Remembered> = Table::new("inputs");

pub(crate) struct Outputs<'a> {
    folder: String,
    /// A dry run leaves the folder, and all that is remembered of it, as it is.
    dry_run: bool,
    /// Where each file is written before it is renamed.
    scratch: &'a Scratch,
    ledger: Ledger,
    written: WrittenFiles,
}

/// What the last build into this folder has read.
pub(crate) fn remembered_inputs(state: &LocalState, folder: &str) -> Remembered {
    state.get(&INPUTS, folder).unwrap_or_default()
}

/// The path of a code object below the output folder.
pub(crate) fn code_name(module: &str, target: Target) -> String {
    format!("{module}/{}.co", target.file_stem())
}

fn bundle_name(module: &str) -> String {
    format!("{module}.hipfb")
}

impl<'a> Outputs<'a> {
    pub fn new(context: &'a Context, folder: &str, dry_run: bool) -> Outputs<'a> {
        Outputs {
            folder: folder.into(),
            dry_run,
            scratch: &context.scratch,
            ledger: Ledger::load(&context.state, folder),
            written: WrittenFiles::new(folder),
        }
    }

    pub(super) fn folder(&self) -> &str {
        &self.folder
    }

    /// The folder below which generators write.
    pub(super) fn generated_root(&self) -> Result<&str> {
        if self.dry_run {
            self.scratch.folder()
        } else {
            Ok(&self.folder)
        }
    }

    /// What the code object that is in place was made from, unless it has been touched since.
    pub(super) fn delivered(&self, module: &str, target: Target) -> Option<Box<Receipt>> {
        let receipt = self.ledger.receipt(&code_name(module, target))?;
        Some(Box::new(receipt))
    }

    /// Writes a code object. With a receipt, the next build need not read it or the store's copy.
    pub(super) fn put_code(
        &mut self,
        module: &str,
        target: Target,
        bytes: &[u8],
        receipt: Option<Receipt>,
    ) -> Result<()> {
        if self.dry_run {
            return Ok(());
        }
        let name = code_name(module, target);
        if !self.holds(&name, bytes) {
            // However the build ends, the bundle must not be older than its parts.
            self.remove_bundle(module, target)?;
            self.write(&name, bytes)?;
        }
        self.record(&name, bytes, receipt)
    }

    /// Removes what a failed job would otherwise leave looking current.
    pub(super) fn discard(&mut self, module: &str, target: Target) -> Result<()> {
        if self.dry_run {
            return Ok(());
        }
        self.remove_bundle(module, target)?;
        self.remove(&code_name(module, target))
    }

    /// Bundles a module's code objects, and removes those of targets that it no longer has.
    pub(super) fn complete(&mut self, module: &str, built: &[(Target, Digest)]) -> Result<()> {
        if self.dry_run {
            return Ok(());
        }
        let mut key = Key::new("bundle");
        for (target, code) in built {
            key = key.with(target.to_string()).with(code);
        }
        let key = key.finish();
        let name = bundle_name(module);
        if self.ledger.receipt(&name).is_some_and(|old| old.key == key) {
            return Ok(());
        }

        self.remove_other_targets(module, built)?;
        let Some(bytes) = self.bundle(module, built)? else {
            return self.remove_if_ours(&name);
        };
        if !self.holds(&name, &bytes) {
            self.write(&name, &bytes)?;
        }
        let receipt = Receipt {
            key,
            ..Receipt::default()
        };
        self.record(&name, &bytes, Some(receipt))
    }

    pub(super) fn save(self, context: &Context) {
        if self.dry_run {
            return;
        }
        self.written.save();
        self.ledger.save(&context.state);
        let files = &context.inputs.files;
        if files.has_news(|_| true) {
            let remembered = files.to_remember(|_| true);
            context.state.put(&INPUTS, &self.folder, &remembered);
        }
    }

    /// The bundle of a module's code for AMD targets, if it has any.
    fn bundle(&self, module: &str, built: &[(Target, Digest)]) -> Result<Option<Vec<u8>>> {
        let mut codes = Vec::new();
        for &(target, _) in built {
            if let Some(amd) = target.amd() {
                let path = self.path(&code_name(module, target));
                codes.push((amd, fs::read(&path).doing("read", &path)?));
            }
        }
        if codes.is_empty() {
            return Ok(None);
        }
        let entries: Vec<_> = codes.iter().map(|(amd, code)| (*amd, &code[..])).collect();
        Ok(Some(bundle::write(&entries)))
    }

    fn remove_other_targets(&mut self, module: &str, built: &[(Target, Digest)]) -> Result<()> {
        for file in paths::names_in(self.path(module)) {
            let Some(Ok(target)) = file.strip_suffix(".co").map(str::parse::<Target>) else {
                continue;
            };
            if !built.iter().any(|(kept, _)| *kept == target) {
                self.remove_if_ours(&join(module, &file))?;
            }
        }
        Ok(())
    }

    /// The bundle is an output of this build only if the module has an AMD target.
    fn remove_bundle(&mut self, module: &str, target: Target) -> Result<()> {
        match target.amd() {
            Some(_) => self.remove(&bundle_name(module)),
            None => self.remove_if_ours(&bundle_name(module)),
        }
    }

    fn path(&self, name: &str) -> String {
        join(&self.folder, name)
    }

    /// A file that is right already keeps its time, which spares whatever depends on it.
    fn holds(&self, name: &str, bytes: &[u8]) -> bool {
        fs::read(self.path(name)).is_ok_and(|old| old == bytes)
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let temporary = join(self.scratch.folder()?, "output");
        atomic::write(temporary.as_ref(), self.path(name).as_ref(), bytes)
    }

    /// Notes that a file with these bytes is ours, and what it was made from if that is known.
    fn record(&mut self, name: &str, bytes: &[u8], receipt: Option<Receipt>) -> Result<()> {
        self.written.add(name, bytes);
        self.ledger.forget(name);
        match receipt {
            Some(receipt) => self.ledger.record(name, receipt),
            None => Ok(()),
        }
    }

    /// Removes a file that is no output of this build, if it is as an earlier build left it.
    fn remove_if_ours(&mut self, name: &str) -> Result<()> {
        match fs::read(self.path(name)) {
            Ok(bytes) if self.written.has(name, &bytes) => self.remove(name),
            _ => Ok(()),
        }
    }

    fn remove(&mut self, name: &str) -> Result<()> {
        self.ledger.forget(name);
        let path = self.path(name);
        unless_gone(fs::remove_file(&path)).doing("remove", path)
    }
}
