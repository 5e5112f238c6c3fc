//! Reads `kiln.toml`.

mod memory;

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use hipkiln_jobs::Form;
use serde::Deserialize;
use toml::{Spanned, Value};

use self::memory::Budget;
use crate::generator::template::fill;
use crate::generator::{Generator, PLACEHOLDERS};
use crate::request::module::{self, Flags, Module, Origin, Settings};
use hipkiln_engine::base::paths;
use hipkiln_engine::clang::flags;
use hipkiln_engine::clang::targets::TargetList;
use hipkiln_engine::{Error, Result};

const MOST_MODULES: usize = 2_000_000;
const MOST_AXES: usize = 1000;
/// What a module takes with its name, apart from its variant, flags and command.
const MODULE_BYTES: u64 = 400;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    targets: Option<Spanned<Value>>,
    flags: Option<Spanned<Vec<String>>>,
    #[serde(default)]
    flags_for: FlagsFor,
    #[serde(default)]
    cuda_spellings: bool,
    #[serde(default)]
    module: Vec<Spanned<Table>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    source: Option<Spanned<String>>,
    sources: Option<Spanned<Vec<String>>>,
    name: Option<Spanned<String>>,
    #[serde(default)]
    variants: BTreeMap<String, Spanned<Vec<Value>>>,
    flags: Option<Spanned<Vec<String>>>,
    #[serde(default)]
    flags_for: FlagsFor,
    cuda_spellings: Option<bool>,
    only: Option<Vec<Spanned<String>>>,
    generate: Option<Spanned<Vec<String>>>,
    inputs: Option<Spanned<Vec<Spanned<String>>>>,
    env: Option<Spanned<Vec<String>>>,
    jobserver: Option<Spanned<Jobserver>>,
}

/// Flags by the pattern of the targets that get them.
type FlagsFor = BTreeMap<String, Spanned<Vec<String>>>;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Jobserver {
    Pipe,
    Fifo,
}

#[derive(Default)]
pub(crate) struct Manifest {
    pub targets: Option<TargetList>,
    pub modules: Vec<Module>,
    /// The files, and the folders of patterns, that it was read from.
    pub read: Vec<String>,
}

/// A mistake, and the bytes of the manifest that make it.
type Mistake = (Range<usize>, String);

fn at<T>(value: &Spanned<T>) -> impl FnOnce(String) -> Mistake {
    let span = value.span();
    |text| (span, text)
}

/// Reads `path` as seen from the folder of `outer`, whose flags and spellings go to every module.
pub(crate) fn read(path: &str, outer: &Settings) -> Result<Manifest> {
    let cwd = &*outer.dir;
    let file = paths::join(cwd, path);
    let text = paths::read_settings(&file);
    let text =
        text.map_err(|error| Error::Usage(format!("cannot read the manifest {path}: {error}")))?;
    let dir = paths::canonical(paths::parent(&file)).unwrap_or_else(|| cwd.to_owned());
    let (mut extra, cuda_spellings) = (outer.flags.clone(), outer.cuda_spellings);
    if dir != cwd {
        for Flags { words, .. } in &mut extra {
            *words = flags::rebase(words, cwd);
        }
    }
    let manifest = Manifest {
        read: vec![file],
        ..Manifest::default()
    };
    let (names, budget) = Default::default();
    let mut reader = Reader {
        path,
        text: &text,
        dir,
        extra,
        cuda_spellings,
        manifest,
        names,
        budget,
    };
    match reader.document() {
        Ok(()) => Ok(reader.manifest),
        Err((span, text)) => Err(Error::Usage(format!(
            "{}: {}",
            reader.place(span),
            text.trim_end()
        ))),
    }
}

struct Reader<'a> {
    path: &'a str,
    text: &'a str,
    dir: String,
    extra: Vec<Flags>,
    /// Whether the build itself asks for them.
    cuda_spellings: bool,
    manifest: Manifest,
    names: HashSet<String>,
    budget: Budget,
}

impl Reader<'_> {
    fn place(&self, span: Range<usize>) -> String {
        let before = self.text.bytes().take(span.start);
        format!(
            "{}:{}",
            self.path,
            1 + before.filter(|&byte| byte == b'\n').count()
        )
    }

    fn document(&mut self) -> std::result::Result<(), Mistake> {
        memory::check_text(self.text).map_err(|text| (0..0, text))?;
        let document: Document = toml::from_str(self.text)
            .map_err(|error| (error.span().unwrap_or(0..0), error.message().to_owned()))?;
        if let Some(targets) = &document.targets {
            let words = targets
                .get_ref()
                .as_array()
                .map_or(std::slice::from_ref(targets.get_ref()), |all| all);
            let words: Option<Vec<&str>> = words.iter().map(Value::as_str).collect();
            let words =
                words.ok_or_else(|| at(targets)("write `targets` as [\"gfx90a\", …]".into()))?;
            self.manifest.targets =
                Some(TargetList::new(words.join(";"), self.place(targets.span())));
        }
        if document.module.is_empty() {
            return Err((
                0..0,
                "there is no [[module]]; add one with a `source`".into(),
            ));
        }
        let common = self.flags(&document.flags, &document.flags_for)?;
        for table in &document.module {
            self.module(table, &common, document.cuda_spellings)?;
        }
        Ok(())
    }

    /// The flags for all targets, then those for each pattern in the order written.
    fn flags(
        &mut self,
        for_all: &Option<Spanned<Vec<String>>>,
        for_some: &FlagsFor,
    ) -> std::result::Result<Vec<Flags>, Mistake> {
        let mut lists: Vec<_> = for_some
            .iter()
            .map(|(only, list)| (Some(only), list))
            .collect();
        lists.extend(for_all.iter().map(|list| (None, list)));
        lists.sort_by_key(|(only, list)| (only.is_some(), list.span().start));
        let mut groups = Vec::new();
        for (only, list) in lists {
            let only = only
                .map(|text| module::pattern(text))
                .transpose()
                .map_err(at(list))?;
            let words = flags::expand(list.get_ref(), &self.dir, &mut self.manifest.read);
            let words = words.map_err(|error| at(list)(error.to_string()))?;
            flags::check(&words).map_err(at(list))?;
            groups.push(Flags { only, words });
        }
        Ok(groups)
    }

    fn module(
        &mut self,
        spanned: &Spanned<Table>,
        common: &[Flags],
        cuda_spellings: bool,
    ) -> std::result::Result<(), Mistake> {
        let table = spanned.get_ref();
        let only = table.only.as_ref().map(|only| {
            only.iter()
                .map(|p| module::pattern(p.get_ref()).map_err(at(p)))
                .collect()
        });
        let own = self.flags(&table.flags, &table.flags_for)?;
        for Flags { only, words } in common.iter().chain(&own).chain(&self.extra) {
            // A parsed pattern takes a token for each character.
            let pattern = only
                .as_ref()
                .map_or(0, |only| 128 + 40 * only.as_str().len() as u64);
            self.budget
                .spend(pattern + memory::of_strings(words))
                .map_err(at(spanned))?;
        }
        let settings = Arc::new(Settings {
            dir: self.dir.as_str().into(),
            flags: [common, &own, &self.extra].concat(),
            cuda_spellings: self.cuda_spellings || table.cuda_spellings.unwrap_or(cuda_spellings),
            only: only.transpose()?,
        });
        let origin = self.origin(spanned)?;
        let axes = axes(table)?;
        let count = axes
            .iter()
            .try_fold(1usize, |count, (_, values)| count.checked_mul(values.len()));
        let count = count.filter(|&count| count <= MOST_MODULES - self.manifest.modules.len());
        let count = count.ok_or_else(|| {
            at(spanned)(format!(
                "the variants make more than {MOST_MODULES} modules"
            ))
        })?;

        let span = table.name.as_ref().map_or(spanned.span(), Spanned::span);
        let template = match (&table.name, &origin) {
            (Some(name), _) => name.get_ref().clone(),
            (None, Origin::Source(source)) => {
                let stem = paths::stem(source).replace('{', "{{").replace('}', "}}");
                axes.iter()
                    .fold(stem, |name, (axis, _)| format!("{name}_{{{axis}}}"))
            }
            (None, Origin::Sources(_)) => {
                return Err((span, "a module with several sources needs a `name`".into()));
            }
            (None, Origin::Generator(_)) => {
                return Err((span, "a generated module needs a `name`".into()));
            }
        };
        let each = module_bytes(&template, &origin, &axes);
        self.budget
            .spend(each.saturating_mul(count as u64))
            .map_err(at(spanned))?;
        for mut number in 0..count {
            let mut chosen = Vec::new();
            for (axis, values) in axes.iter().rev() {
                chosen.insert(0, (*axis, values[number % values.len()].as_str()));
                number /= values.len();
            }
            let name = fill(&template, &chosen, &[]).and_then(|name| self.claim(name, &axes));
            let origin = match (&origin, &table.generate) {
                (Origin::Generator(generator), Some(command)) => {
                    let words = generator
                        .command
                        .iter()
                        .map(|word| fill(word, &chosen, &PLACEHOLDERS));
                    let command = words
                        .collect::<std::result::Result<_, _>>()
                        .map_err(at(command))?;
                    Origin::Generator(Box::new(Generator {
                        command,
                        ..Generator::clone(generator)
                    }))
                }
                _ => origin.clone(),
            };
            self.manifest.modules.push(Module {
                name: name.map_err(|text| (span.clone(), text))?.into(),
                origin,
                settings: settings.clone(),
                variant: chosen
                    .iter()
                    .map(|(axis, value)| format!("{axis}={value}"))
                    .collect(),
            });
        }
        Ok(())
    }

    fn claim(&mut self, name: String, axes: &[Axis]) -> std::result::Result<String, String> {
        module::check_name(&name)?;
        if self.names.insert(name.clone()) {
            return Ok(name);
        }
        let all: Vec<String> = axes.iter().map(|(axis, _)| format!("{{{axis}}}")).collect();
        Err(match all.is_empty() {
            true => format!("two modules are named `{name}`; give this one another `name`"),
            false => {
                format!(
                    "two modules are named `{name}`; tell them apart with {}",
                    all.join(", ")
                )
            }
        })
    }

    fn origin(&mut self, spanned: &Spanned<Table>) -> std::result::Result<Origin, Mistake> {
        let table = spanned.get_ref();
        let one = table
            .source
            .as_ref()
            .map(|one| Spanned::new(one.span(), vec![one.get_ref().clone()]));
        let command = match (&one, &table.sources, &table.generate) {
            (None, None, Some(command)) => command,
            (Some(sources), None, None) | (None, Some(sources), None) => {
                let spans = [
                    table.inputs.as_ref().map(Spanned::span),
                    table.env.as_ref().map(Spanned::span),
                ];
                if let Some(span) = spans
                    .into_iter()
                    .flatten()
                    .chain(table.jobserver.as_ref().map(Spanned::span))
                    .next()
                {
                    return Err((
                        span,
                        "this key is for `generate`; a source's inputs are found for you".into(),
                    ));
                }
                return module::check_sources(sources.get_ref(), &self.dir).map_err(at(sources));
            }
            _ => {
                return Err(at(spanned)(
                    "a module needs one of `source`, `sources` and `generate`".into(),
                ));
            }
        };
        if !command
            .get_ref()
            .iter()
            .skip(1)
            .any(|word| word.contains("{out}"))
        {
            return Err(at(command)(
                "`generate` needs a program, and `{out}` for the folder that it writes to".into(),
            ));
        }
        let mut inputs = Vec::new();
        for pattern in table.inputs.iter().flat_map(Spanned::get_ref) {
            let files = self.matches(pattern.get_ref()).map_err(at(pattern))?;
            self.budget
                .spend(2 * memory::of_strings(&files))
                .map_err(at(pattern))?;
            inputs.extend(files);
        }
        Ok(Origin::Generator(Box::new(Generator {
            command: command.get_ref().clone(),
            inputs: inputs.into(),
            env: table
                .env
                .iter()
                .flat_map(Spanned::get_ref)
                .cloned()
                .collect(),
            jobserver: match table.jobserver.as_ref().map(Spanned::get_ref) {
                None => Form::Both,
                Some(Jobserver::Pipe) => Form::Pipe,
                Some(Jobserver::Fifo) => Form::Fifo,
            },
        })))
    }

    /// The files that a pattern matches. A folder stands for all below it.
    fn matches(&mut self, pattern: &str) -> std::result::Result<Vec<String>, String> {
        let mut unread = vec![paths::join(&glob::Pattern::escape(&self.dir), pattern)];
        if let Some(wild) = pattern.find(['*', '?', '[']) {
            self.manifest
                .read
                .push(paths::join(&self.dir, paths::parent(&pattern[..wild])));
        }
        let (mut files, mut entered) = (Vec::new(), HashSet::new());
        while let Some(next) = unread.pop() {
            for path in glob::glob(&next)
                .map_err(|error| format!("`{pattern}` is not a pattern: {}", error.msg))?
            {
                let path = path.map_err(|error| error.to_string())?;
                let text = paths::text(&path).map_err(|error| error.to_string())?;
                if !path.is_dir() {
                    files.push(paths::below(&self.dir, &text).unwrap_or(&text).to_owned());
                } else if !text.ends_with("/__pycache__") && entered.insert(paths::canonical(&text))
                {
                    unread.push(format!("{}/*", glob::Pattern::escape(&text)));
                    self.manifest.read.push(text);
                }
            }
        }
        if files.is_empty() {
            return Err(format!(
                "the input `{pattern}` matches no file in {}",
                self.dir
            ));
        }
        Ok(files)
    }
}

type Axis<'a> = (&'a str, Vec<String>);

/// The most memory that one variant of a module takes, once its templates are filled in.
fn module_bytes(name: &String, origin: &Origin, axes: &[Axis]) -> u64 {
    let mut templates = vec![name];
    let mut bytes = MODULE_BYTES;
    if let Origin::Generator(generator) = origin {
        templates.extend(&generator.command);
        bytes += memory::of_strings(&generator.env);
    }
    let mut longest = 0;
    for (axis, values) in axes {
        let value = memory::of_strings(values.iter().max_by_key(|value| value.len()));
        longest = longest.max(value);
        bytes += axis.len() as u64 + value;
    }
    let placeholders: usize = templates.iter().map(|text| text.matches('{').count()).sum();
    bytes + memory::of_strings(templates) + placeholders as u64 * longest
}

/// The variants' names and values, in the order written.
fn axes(table: &Table) -> std::result::Result<Vec<Axis<'_>>, Mistake> {
    let mut variants: Vec<_> = table.variants.iter().collect();
    variants.sort_by_key(|(_, values)| values.span().start);
    if let Some((_, values)) = variants.get(MOST_AXES) {
        return Err(at(values)(format!(
            "`variants` has more than {MOST_AXES} names; define those of one value in a header"
        )));
    }
    let text = |value: &Value| match value {
        Value::String(text) => Some(text.clone()).filter(|text| !text.contains(['\n', '\r', '\0'])),
        Value::Integer(number) => Some(number.to_string()),
        Value::Float(number) => Some(format!("{number:?}")),
        Value::Boolean(truth) => Some(u8::from(*truth).to_string()),
        _ => None,
    };
    let mut axes = Vec::new();
    for (name, values) in variants {
        let is_macro = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_macro || PLACEHOLDERS.contains(&&**name) {
            return Err(at(values)(format!(
                "`{name}` cannot name a variant; use a macro name such as TILE_M"
            )));
        }
        let texts: Option<Vec<String>> = values.get_ref().iter().map(text).collect();
        let mistake = || {
            at(values)(format!(
                "`{name}` needs a list of numbers, one-line strings or booleans"
            ))
        };
        axes.push((
            name.as_str(),
            texts
                .filter(|texts| !texts.is_empty())
                .ok_or_else(mistake)?,
        ));
    }
    Ok(axes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hostile_manifests() {
        let samples = [
            "targets = ['gfx90a']\nflags = ['-DA']\n[[module]]\nsource = 'src/lib.rs'\nname = 'a{M}{{{N}}}'\n\
             variants = { M = [1, 2.5], N = ['x', true] }\nonly = ['gfx9*']\n\
             flags_for = { 'sm_*' = ['-DB'], host = [] }\ncuda_spellings = true\n",
            "[[module]]\nname = 'b..c'\ngenerate = ['p', '{target}{{', '{out}']\nenv = ['E']\njobserver = 'fifo'\n",
        ];
        hipkiln_hostile::check(&samples, |bytes| {
            let text = String::from_utf8_lossy(bytes);
            // These would have it read whatever path the damage spells.
            if text.contains("inputs") || text.contains('@') {
                return false;
            }
            let dir = env!("CARGO_MANIFEST_DIR").into();
            let (extra, cuda_spellings, manifest, names, budget) = Default::default();
            let mut reader = Reader {
                path: "",
                text: &text,
                dir,
                extra,
                cuda_spellings,
                manifest,
                names,
                budget,
            };
            let result = reader.document().map_err(|(span, _)| reader.place(span));
            for Module { name, origin, .. } in &reader.manifest.modules {
                let path = std::path::Path::new(&**name);
                assert!(
                    path.file_name() == Some(path.as_os_str()),
                    "{name} leaves the folder"
                );
                if let Origin::Generator(generator) = origin {
                    let values = PLACEHOLDERS.map(|name| (name, "{"));
                    generator
                        .command
                        .iter()
                        .for_each(|word| _ = fill(word, &values, &[]).unwrap());
                }
            }
            result.is_ok()
        });
    }
}
