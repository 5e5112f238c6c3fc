//! The launcher of Tensile's one long compile, that of its helper kernels.
//!
//! It compiles parts of the source side by side, each through `hipkiln cc`, and links them as Tensile
//! links its other kernels. Whatever it does not understand goes to `hipkiln cc` as it is.

mod parts;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{anyhow, bail, ensure};
use hipkiln_jobs::{Event, Form, Needs, Options, Pool, TemporaryFolder};
use hipkiln_object::{AmdTarget, Target, bundle};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::tally;
use super::verify::is_drawn_for_verifying;
use hipkiln_launcher::cc;

/// The compile, as the generators write it.
struct Compile<'a> {
    compiler: &'a str,
    flags: Vec<&'a str>,
    linker_flags: Vec<&'a str>,
    targets: Vec<AmdTarget>,
    source: &'a Path,
    output: &'a Path,
}

/// The bytes of each kernel and of its descriptor, by name.
type Kernels = BTreeMap<String, Vec<u8>>;

/// Runs the compile of a generator's helper kernels, in parts if it can.
pub fn launch(command: Vec<OsString>) -> anyhow::Result<()> {
    let words: Option<Vec<&str>> = command.iter().map(|word| word.to_str()).collect();
    if let Some(compile) = words.as_deref().and_then(Compile::parse) {
        let parts = parts::split(&fs::read_to_string(compile.source).unwrap_or_default());
        if parts.len() > 1 {
            match compile.in_parts(&parts) {
                Ok(()) => {
                    tally::record(&tally::Event::Split(parts.len()));
                    return Ok(());
                }
                Err(error) if error.is::<hipkiln_engine::Error>() => return Err(error),
                Err(why) => {
                    tally::record(&tally::Event::NotSplit(hipkiln_io::output::describe(&why)))
                }
            }
        }
    }
    cc::run(&command)
}

impl<'a> Compile<'a> {
    fn parse(words: &[&'a str]) -> Option<Compile<'a>> {
        let [compiler, options @ .., source, "-c", "-o", output] = words else {
            return None;
        };
        let (mut flags, mut linker_flags, mut targets) = (Vec::new(), Vec::new(), Vec::new());
        let mut options = options.iter().copied();
        while let Some(option) = options.next() {
            if let Some(target) = option.strip_prefix("--offload-arch=") {
                targets.push(target.parse::<Target>().ok()?.amd()?);
            } else if option == "-Xoffload-linker" {
                linker_flags.extend(["-Xlinker", options.next()?]);
            } else if option == "-x" || option == "-I" {
                flags.extend([option, options.next()?]);
            } else if option.ends_with("-device-only")
                || ["-D", "-O", "-std="]
                    .iter()
                    .any(|start| option.starts_with(start))
            {
                flags.push(option);
            } else {
                return None;
            }
        }
        let is_for_device = flags.iter().any(|flag| flag.ends_with("-device-only"));
        let (source, output) = (Path::new(*source), Path::new(*output));
        let compile = Compile {
            compiler,
            flags,
            linker_flags,
            targets,
            source,
            output,
        };
        (is_for_device && !compile.targets.is_empty()).then_some(compile)
    }

    /// Writes the output. An error of `hipkiln_build`'s must end the build, and any other means
    /// that the source is to be compiled whole.
    fn in_parts(&self, parts: &[String]) -> anyhow::Result<()> {
        // A fixed place lets the next build's parts hit the cache.
        let path = self.output.with_extension("parts");
        let folder = TemporaryFolder::at(&path)
            .map_err(|error| anyhow!("{} cannot be made: {error}", path.display()))?;
        self.build_in(folder.path(), parts)
    }

    fn build_in(&self, folder: &Path, parts: &[String]) -> anyhow::Result<()> {
        let name = self
            .source
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy();
        let mut sources = Vec::new();
        for (index, part) in parts.iter().enumerate() {
            sources.push(folder.join(format!("{name}-{index}.cpp")));
            fs::write(&sources[index], part)?;
        }
        let is_verified = is_drawn_for_verifying()?;
        sources.extend(is_verified.then(|| self.source.to_owned()));
        let object = |target: AmdTarget, index: usize| folder.join(format!("{target}-{index}.o"));
        let mut jobs = Vec::new();
        for &target in &self.targets {
            for (index, source) in sources.iter().enumerate() {
                jobs.push((target, source.clone(), object(target, index)));
            }
        }
        self.compile_all(jobs)?;

        let mut linked = Vec::new();
        for &target in &self.targets {
            let objects: Vec<_> = (0..parts.len())
                .map(|index| object(target, index))
                .collect();
            let mut kernels = Kernels::new();
            for object in &objects {
                kernels.extend(kernels_of(object)?);
            }
            if is_verified && kernels_of(&object(target, parts.len())).ok() != Some(kernels) {
                bail!(hipkiln_engine::Error::Usage(format!(
                    "the parts of {} differ from the whole for {target}; build again with \
                     Tensile_CXX_COMPILER_LAUNCHER='hipkiln cc', which compiles it whole",
                    self.source.display()
                )));
            }
            linked.push((target, self.link(&objects, &folder.join("linked"))?));
        }
        let entries: Vec<_> = linked
            .iter()
            .map(|(target, code)| (*target, &code[..]))
            .collect();
        fs::write(folder.join("bundle"), bundle::write(&entries))?;
        Ok(fs::rename(folder.join("bundle"), self.output)?)
    }

    /// Compiles each source for its target into its object.
    fn compile_all(&self, jobs: Vec<(AmdTarget, PathBuf, PathBuf)>) -> anyhow::Result<()> {
        let exe = std::env::current_exe()?;
        let pool = Pool::new(Options::default()).map_err(hipkiln_engine::Error::from)?;
        let beside_source = std::path::absolute(self.source)?.with_file_name("");
        pool.run(
            |(target, source, object): &(AmdTarget, PathBuf, PathBuf), runner| {
                let mut command = Command::new(&exe);
                command.args(["cc", self.compiler]).args(&self.flags);
                command
                    .arg("-iquote")
                    .arg(&beside_source)
                    .arg(format!("--offload-arch={target}"));
                command.args(["-fhip-emit-relocatable", "--no-gpu-bundle-output", "-c"]);
                runner.run_served(command.arg(source).arg("-o").arg(object), Form::Fifo)
            },
            |queue| {
                for job in jobs {
                    queue.push(job, Needs::default());
                }
                while let Some(event) = queue.wait().map_err(hipkiln_engine::Error::from)? {
                    if let Event::Finished { result, .. } = event {
                        ensure!(result?.status.success(), "a part does not compile alone");
                    }
                }
                Ok(())
            },
        )
    }

    fn link(&self, objects: &[PathBuf], output: &Path) -> anyhow::Result<Vec<u8>> {
        let mut command = Command::new(self.compiler);
        command
            .arg("--target=amdgcn-amd-amdhsa")
            .args(&self.linker_flags);
        // What the headers define is in every part. All uses bind to the first copy.
        command.args(["-Xlinker", "--allow-multiple-definition"]);
        let linked = command.args(objects).arg("-o").arg(output).output()?;
        ensure!(linked.status.success(), "the parts do not link");
        Ok(fs::read(output)?)
    }
}

/// It is an error if the object has any other function, or a private variable. A function that is
/// not inlined is optimised for all its callers together, and each part would keep its own variable.
fn kernels_of(path: &Path) -> anyhow::Result<Kernels> {
    let bytes = fs::read(path)?;
    let file = object::File::parse(&*bytes)?;
    let (mut found, mut functions) = (Kernels::new(), Vec::new());
    for symbol in file.symbols() {
        let name = symbol.name()?;
        let Some(section) = symbol.section_index() else {
            continue;
        };
        match symbol.kind() {
            SymbolKind::Text => functions.push(name),
            SymbolKind::Data if name.ends_with(".kd") => {}
            SymbolKind::Data if symbol.is_local() => bail!("the kernels share {name}"),
            _ => continue,
        }
        let content = file
            .section_by_index(section)?
            .data_range(symbol.address(), symbol.size())?;
        found.insert(name.into(), content.unwrap_or_default().into());
    }
    match functions
        .iter()
        .find(|name| !found.contains_key(&format!("{name}.kd")))
    {
        Some(other) => bail!("the kernels share {other}"),
        None => Ok(found),
    }
}
