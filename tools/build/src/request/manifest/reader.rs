//! Checks the tables of a manifest, and makes modules of them.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use hipkiln_engine::base::paths;
use hipkiln_engine::clang::flags;
use hipkiln_engine::clang::targets::TargetList;
use hipkiln_engine::error::{AnyError, Result};
use hipkiln_jobs::Form;
use hipkiln_object::TargetPattern;
use toml::{Spanned, Value};

use super::file::{File, START};
use super::memory::{self, Budget};
use super::schema::{Document, FlagsFor, Jobserver, Table, Words};
use super::variants::Variants;
use super::{Manifest, inputs};
use crate::generator::{Generator, PLACEHOLDERS, template};
use crate::request::module::{self, Flags, Input, Module, Settings};

const MOST_MODULES: usize = 2_000_000;

pub(super) struct Reader<'a> {
    /// What has been read so far.
    pub manifest: Manifest,
    file: File<'a>,
    /// The manifest's folder, with the flags and spellings of the build itself.
    inherited: Settings,
    names: HashSet<String>,
    budget: Budget,
}

impl<'a> Reader<'a> {
    pub fn new(file: File<'a>, inherited: Settings) -> Reader<'a> {
        Reader {
            manifest: Manifest::default(),
            file,
            inherited,
            names: HashSet::new(),
            budget: Budget::default(),
        }
    }

    pub fn read(&mut self) -> Result<()> {
        let file = self.file;
        memory::check_text(file.text).map_err(|why| file.mistake(START, why))?;
        let document: Document = toml::from_str(file.text).map_err(|error| {
            file.mistake(error.span().unwrap_or(START), error.message().trim_end())
        })?;
        if let Some(targets) = &document.targets {
            self.manifest.targets = Some(self.targets(targets)?);
        }
        if document.module.is_empty() {
            return Err(file.mistake(START, "there is no [[module]]; add one with a `source`"));
        }
        let common = self.flags(document.flags.as_ref(), &document.flags_for)?;
        for table in &document.module {
            let settings = self.settings(table, &common, document.cuda_spellings)?;
            let input = self.input(table)?;
            self.add_variants(table, &input, Arc::new(settings))?;
        }
        Ok(())
    }

    /// Counts memory that this part of the file is about to take.
    fn spend(&mut self, span: Range<usize>, bytes: u64) -> Result<()> {
        self.budget
            .spend(bytes)
            .map_err(|why| self.file.mistake(span, why))
    }

    /// `targets` is a string, or a list of them.
    fn targets(&self, targets: &Spanned<Value>) -> Result<TargetList> {
        let values = match targets.get_ref() {
            Value::Array(values) => &values[..],
            value => std::slice::from_ref(value),
        };
        let mut words = Vec::new();
        for value in values {
            let Some(word) = value.as_str() else {
                let why = "write `targets` as [\"gfx90a\", …]";
                return Err(self.file.mistake(targets.span(), why));
            };
            words.push(word);
        }
        let origin = self.file.place(targets.span());
        Ok(TargetList::new(words.join(";"), origin))
    }

    /// The flags for all targets, then those for each pattern in the order written.
    fn flags(&mut self, for_all: Option<&Words>, for_some: &FlagsFor) -> Result<Vec<Flags>> {
        let mut groups = Vec::new();
        if let Some(words) = for_all {
            groups.push(self.flag_group(None, words)?);
        }
        let mut for_some: Vec<(&String, &Words)> = for_some.iter().collect();
        for_some.sort_by_key(|(_, words)| words.span().start);
        for (pattern, words) in for_some {
            let only = self.pattern(pattern, words.span())?;
            groups.push(self.flag_group(Some(only), words)?);
        }
        Ok(groups)
    }

    fn flag_group(&mut self, only: Option<TargetPattern>, written: &Words) -> Result<Flags> {
        let files_read = &mut self.manifest.files_read;
        let words = flags::expand(written.get_ref(), &self.inherited.dir, files_read)
            .map_err(|error| self.file.mistake(written.span(), error))?;
        flags::check(&words).map_err(|why| self.file.mistake(written.span(), why))?;
        Ok(Flags { only, words })
    }

    fn pattern(&self, text: &str, span: Range<usize>) -> Result<TargetPattern> {
        TargetPattern::parse(text).map_err(|error| self.file.mistake(span, error))
    }

    /// `common` and `cuda_spellings` are those at the top of the file.
    fn settings(
        &mut self,
        spanned: &Spanned<Table>,
        common: &[Flags],
        cuda_spellings: bool,
    ) -> Result<Settings> {
        let table = spanned.get_ref();
        let own = self.flags(table.flags.as_ref(), &table.flags_for)?;
        let all = common.iter().chain(&own).chain(&self.inherited.flags);
        self.spend(spanned.span(), all.map(memory::of_flags).sum())?;

        let mut only = None;
        if let Some(texts) = &table.only {
            let mut patterns = Vec::new();
            for text in texts {
                patterns.push(self.pattern(text.get_ref(), text.span())?);
            }
            only = Some(patterns);
        }
        let cuda_spellings = table.cuda_spellings.unwrap_or(cuda_spellings);
        Ok(Settings {
            dir: self.inherited.dir.clone(),
            flags: [common, &own, &self.inherited.flags].concat(),
            cuda_spellings: cuda_spellings || self.inherited.cuda_spellings,
            only,
            role: self.inherited.role,
        })
    }

    fn input(&mut self, spanned: &Spanned<Table>) -> Result<Input> {
        let table = spanned.get_ref();
        match (&table.source, &table.sources, &table.generate) {
            (Some(source), None, None) => {
                self.sources(table, std::slice::from_ref(source.get_ref()), source.span())
            }
            (None, Some(sources), None) => self.sources(table, sources.get_ref(), sources.span()),
            (None, None, Some(command)) => self.generator(table, command),
            _ => {
                let why = "a module needs one of `source`, `sources` and `generate`";
                Err(self.file.mistake(spanned.span(), why))
            }
        }
    }

    fn sources(&self, table: &Table, files: &[String], span: Range<usize>) -> Result<Input> {
        let keys_of_generators = [
            table.inputs.as_ref().map(Spanned::span),
            table.env.as_ref().map(Spanned::span),
            table.jobserver.as_ref().map(Spanned::span),
        ];
        if let Some(key) = keys_of_generators.into_iter().flatten().next() {
            let why = "this key is for `generate`; a source's inputs are found for you";
            return Err(self.file.mistake(key, why));
        }
        Input::of_sources(files, &self.inherited.dir)
            .map_err(|error| self.file.mistake(span, error))
    }

    fn generator(&mut self, table: &Table, command: &Words) -> Result<Input> {
        let mut arguments = command.get_ref().iter().skip(1);
        if !arguments.any(|word| word.contains("{out}")) {
            let why = "`generate` needs a program, and `{out}` for the folder that it writes to";
            return Err(self.file.mistake(command.span(), why));
        }
        let mut inputs = Vec::new();
        for pattern in table.inputs.iter().flat_map(Spanned::get_ref) {
            let searched = &mut self.manifest.files_read;
            let files = inputs::expand(pattern.get_ref(), &self.inherited.dir, searched)
                .map_err(|error| self.file.mistake(pattern.span(), error))?;
            self.spend(pattern.span(), 2 * memory::of_strings(&files))?;
            inputs.extend(files);
        }
        let env = match &table.env {
            Some(names) => names.get_ref().clone(),
            None => Vec::new(),
        };
        let jobserver = match table.jobserver.as_ref().map(Spanned::get_ref) {
            None => Form::Both,
            Some(Jobserver::Pipe) => Form::Pipe,
            Some(Jobserver::Fifo) => Form::Fifo,
        };
        Ok(Input::Generator(Box::new(Generator {
            command: command.get_ref().clone(),
            inputs: inputs.into(),
            env,
            jobserver,
        })))
    }

    /// Adds a module for each combination of a table's variants.
    fn add_variants(
        &mut self,
        spanned: &Spanned<Table>,
        input: &Input,
        settings: Arc<Settings>,
    ) -> Result<()> {
        let table = spanned.get_ref();
        let variants = Variants::read(table, self.file)?;
        let count = variants.count();
        if count > MOST_MODULES - self.manifest.modules.len() {
            let why = format!("the variants make more than {MOST_MODULES} modules");
            return Err(self.file.mistake(spanned.span(), why));
        }
        let template = self.name_template(spanned, input, &variants)?;
        let each = memory::of_variant(template.get_ref(), input, &variants);
        self.spend(spanned.span(), each.saturating_mul(count as u64))?;

        for number in 0..count {
            let values = variants.combination(number);
            let mut input = input.clone();
            if let (Input::Generator(generator), Some(command)) = (&mut input, &table.generate) {
                for word in &mut generator.command {
                    *word = template::fill(word, &values, &PLACEHOLDERS)
                        .map_err(|why| self.file.mistake(command.span(), why))?;
                }
            }
            let name = self
                .new_name(template.get_ref(), &values, &variants)
                .map_err(|why| self.file.mistake(template.span(), why))?;
            let variant = values.iter().map(|(axis, value)| format!("{axis}={value}"));
            self.manifest.modules.push(Module {
                name: name.into(),
                input,
                settings: settings.clone(),
                variant: variant.collect(),
            });
        }
        Ok(())
    }

    /// The table's `name`, or else its source's stem followed by the value of each axis.
    fn name_template(
        &self,
        spanned: &Spanned<Table>,
        input: &Input,
        variants: &Variants,
    ) -> Result<Spanned<String>> {
        if let Some(name) = &spanned.get_ref().name {
            return Ok(name.clone());
        }
        let why = match input {
            Input::Source(source) => {
                let mut words = vec![template::escape(paths::stem(source))];
                words.extend(variants.placeholders());
                return Ok(Spanned::new(spanned.span(), words.join("_")));
            }
            Input::Sources(_) => "a module with several sources needs a `name`",
            Input::Generator(_) => "a generated module needs a `name`",
        };
        Err(self.file.mistake(spanned.span(), why))
    }

    /// The name of one variant, which no other module of the manifest may have.
    fn new_name(
        &mut self,
        template: &str,
        values: &[(&str, &str)],
        variants: &Variants,
    ) -> std::result::Result<String, AnyError> {
        let name = template::fill(template, values, &[])?;
        module::check_name(&name)?;
        if self.names.insert(name.clone()) {
            return Ok(name);
        }
        let cure = if values.is_empty() {
            "give this one another `name`".into()
        } else {
            format!(
                "tell them apart with {}",
                variants.placeholders().join(", ")
            )
        };
        Err(format!("two modules are named `{name}`; {cure}").into())
    }
}
