//! The output folder, and the ledger that lets a build see quickly that nothing has changed.

pub mod lock;
mod written;

use std::collections::HashMap;
use std::fs::{self, File};

use hipkiln_object::{Target, bundle};
use rustix::fs::AtFlags;

use self::written::Written;
use hipkiln_engine::base::atomic;
use hipkiln_engine::base::digest::{Digest, Key};
use hipkiln_engine::base::paths::{self, join};
use hipkiln_engine::base::scratch::Scratch;
use hipkiln_engine::context::Context;
use hipkiln_engine::error::{Doing, Result};
use hipkiln_engine::graph::Receipt;
use hipkiln_engine::inputs::{Remembered, Stamp};
use hipkiln_engine::store::cache::{LocalState, Table};

/// Each output file as it was left, and what it was made from. They are listed by a short hash of
/// the name, and the stamp tells two files of one hash apart.
type Ledger = HashMap<u64, (Stamp, Receipt)>;

pub(crate) struct Outputs<'a> {
    folder: String,
    /// The folder, from which a name is found sooner than from the root.
    handle: Option<File>,
    /// Where each file is written before it is renamed. A dry run has none, and leaves the folder
    /// as it is.
    scratch: Option<&'a Scratch>,
    ledger: Ledger,
    changed: bool,
    written: Written,
}

/// By output folder.
const LEDGERS: Table<Ledger> = Table::new("ledger");
/// The inputs have a table of their own, as they are few and change more often than the outputs.
const INPUTS: Table<Remembered> = Table::new("inputs");

/// What the last build into this folder has read.
pub(crate) fn remembered_inputs(state: &LocalState, folder: &str) -> Remembered {
    state.get(&INPUTS, folder).unwrap_or_default()
}

pub(crate) fn code_name(module: &str, target: Target) -> String {
    format!("{module}/{}.co", target.file_stem())
}

fn bundle_name(module: &str) -> String {
    format!("{module}.hipfb")
}

fn ledger_id(name: &str) -> u64 {
    Digest::of(name.as_bytes()).short()
}

impl<'a> Outputs<'a> {
    pub fn new(context: &'a Context, folder: String, dry_run: bool) -> Outputs<'a> {
        let ledger = context.state.get(&LEDGERS, &folder).unwrap_or_default();
        let (handle, scratch) = (
            File::open(&folder).ok(),
            (!dry_run).then_some(&context.scratch),
        );
        let written = Written::new(&folder);
        Outputs {
            folder,
            handle,
            scratch,
            ledger,
            changed: false,
            written,
        }
    }

    fn path(&self, name: &str) -> String {
        join(&self.folder, name)
    }

    /// The folder below which generators write.
    pub(super) fn generated_root<'b>(&'b self, context: &'b Context) -> Result<&'b str> {
        match self.scratch {
            Some(_) => Ok(&self.folder),
            None => context.scratch.folder(),
        }
    }

    /// What the code object that is in place was made from, unless it has been touched since.
    pub(super) fn delivered(&self, module: &str, target: Target) -> Option<Box<Receipt>> {
        self.receipt(&code_name(module, target)).map(Box::new)
    }

    fn receipt(&self, name: &str) -> Option<Receipt> {
        let (stamp, receipt) = self.ledger.get(&ledger_id(name))?;
        let now = rustix::fs::statat(self.handle.as_ref()?, name, AtFlags::empty()).ok()?;
        (Stamp::of_stat(&now) == *stamp).then_some(*receipt)
    }

    /// Writes a code object. With a receipt, the next build need not read it or the store's copy.
    pub(super) fn put_code(
        &mut self,
        module: &str,
        target: Target,
        bytes: &[u8],
        receipt: Option<Receipt>,
    ) -> Result<()> {
        let name = code_name(module, target);
        if !self.holds(&name, bytes) {
            // However the build ends, the bundle must not be older than its parts.
            self.remove_bundle(module, target)?;
            self.write(&name, bytes)?;
        }
        self.written.add(&name, bytes);
        self.enter(&name, receipt)
    }

    /// Removes what a failed job would otherwise leave looking current.
    pub(super) fn discard(&mut self, module: &str, target: Target) -> Result<()> {
        self.remove_bundle(module, target)?;
        self.remove(&code_name(module, target))
    }

    /// The bundle is an output of this build only if the module has an AMD target.
    fn remove_bundle(&mut self, module: &str, target: Target) -> Result<()> {
        match target.amd() {
            Some(_) => self.remove(&bundle_name(module)),
            None => self.remove_if_ours(&bundle_name(module)),
        }
    }

    /// Bundles a module's code objects, and removes those of targets that it no longer has.
    pub(super) fn complete(&mut self, module: &str, built: &[(Target, Digest)]) -> Result<()> {
        let (name, mut key) = (bundle_name(module), Key::new("bundle"));
        for (target, code) in built {
            key = key.with(target.to_string()).with(code);
        }
        let key = key.finish();
        if self.scratch.is_none()
            || self
                .receipt(&name)
                .is_some_and(|receipt| receipt.key == key)
        {
            return Ok(());
        }
        for file in paths::names_in(self.path(module)) {
            let target = file
                .strip_suffix(".co")
                .and_then(|stem| stem.parse::<Target>().ok());
            if target.is_some_and(|target| built.iter().all(|(kept, _)| *kept != target)) {
                self.remove_if_ours(&join(module, &file))?;
            }
        }
        let mut codes = Vec::new();
        for amd in built.iter().filter_map(|(target, _)| target.amd()) {
            let path = self.path(&code_name(module, amd.into()));
            codes.push((amd, fs::read(&path).doing("read", &path)?));
        }
        if codes.is_empty() {
            return self.remove_if_ours(&name);
        }
        let entries: Vec<_> = codes
            .iter()
            .map(|(target, code)| (*target, &code[..]))
            .collect();
        let bytes = bundle::write(&entries);
        if !self.holds(&name, &bytes) {
            self.write(&name, &bytes)?;
        }
        self.written.add(&name, &bytes);
        self.enter(
            &name,
            Some(Receipt {
                key,
                ..Receipt::default()
            }),
        )
    }

    /// A file that is right already keeps its time, which spares whatever depends on it.
    fn holds(&self, name: &str, bytes: &[u8]) -> bool {
        fs::read(self.path(name)).is_ok_and(|old| old == bytes)
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let Some(scratch) = self.scratch else {
            return Ok(());
        };
        atomic::write(
            join(scratch.folder()?, "output").as_ref(),
            self.path(name).as_ref(),
            bytes,
        )
    }

    fn enter(&mut self, name: &str, receipt: Option<Receipt>) -> Result<()> {
        self.changed |= self.ledger.remove(&ledger_id(name)).is_some();
        if let (Some(receipt), Some(_)) = (receipt, &self.scratch) {
            let path = self.path(name);
            let stamp = Stamp::of(&fs::metadata(&path).doing("read", &path)?);
            self.ledger.insert(ledger_id(name), (stamp, receipt));
            self.changed = true;
        }
        Ok(())
    }

    /// Removes a file that is no output of this build, if it is as an earlier build left it.
    fn remove_if_ours(&mut self, name: &str) -> Result<()> {
        match fs::read(self.path(name)) {
            Ok(bytes) if self.written.has(name, &bytes) => self.remove(name),
            _ => Ok(()),
        }
    }

    fn remove(&mut self, name: &str) -> Result<()> {
        self.enter(name, None)?;
        if self.scratch.is_none() {
            return Ok(());
        }
        match fs::remove_file(self.path(name)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
            result => result.doing("remove", self.path(name)),
        }
    }

    pub fn save(self, context: &Context) {
        let files = &context.inputs.files;
        if self.scratch.is_some() {
            self.written.save();
        }
        if self.scratch.is_some() && self.changed {
            context.state.put(&LEDGERS, &self.folder, &self.ledger);
        }
        if self.scratch.is_some() && files.has_news(|_| true) {
            context
                .state
                .put(&INPUTS, &self.folder, &files.to_remember(|_| true));
        }
    }
}
