//! `HIPKILN_MAP_PATHS`: keeps the base folder, or Spack's stage, away from the compiler.
//!
//! Each path below it is given relative to the working folder. The line is then the same in every
//! checkout, and so is all that the compiler can know of its paths.

use std::path::Path;

use hipkiln_engine::base::paths;
use hipkiln_engine::base::variables::{MAP_PATHS, Variables};
use hipkiln_engine::clang::flags::Property;
use hipkiln_engine::context::origin::Origin;
use hipkiln_engine::error::{Error, Result};
use hipkiln_engine::events::progress::Progress;

use super::note::warn_once;
use crate::line::{Argument, Invocation, Meaning, Mode};

/// Debug information then names its files from the folder in which the debugger runs.
const HIDE_WORKING_FOLDER: &str = "-ffile-compilation-dir=.";

/// Changes a line that compiles HIP, if the variable asks for that.
pub(crate) fn map_paths(
    invocation: &mut Invocation,
    variables: &Variables,
    progress: &mut dyn Progress,
) -> Result<()> {
    let line = &invocation.line;
    if !line.compiles_hip() || variables.switch(MAP_PATHS)? != Some(true) {
        return Ok(());
    }
    // What only lists or prints its paths must show the real ones.
    if line.mode() < Mode::Assembly || line.is_cut_short() || line.has(Meaning::EndOfOptions) {
        return Ok(());
    }
    let (Some(dir), false) = (&invocation.dir, invocation.is_configure_probe()) else {
        return Ok(());
    };
    let origin = Origin::of(variables)?;
    if !origin.relocates() {
        return Err(Error::Usage(format!(
            "{MAP_PATHS} is set, but there is no folder to map away; set HIPKILN_BASE_DIR to the \
             absolute path of the checkout, or use `hipkiln run --map-paths`"
        )));
    }

    let mut words = Vec::new();
    if origin.base_of(dir).is_some() {
        for argument in line.arguments() {
            words.extend(relative_words(argument, &origin, dir));
        }
    } else {
        // A relative path would lead through the base folder's name.
        let warning = "warning: a compile runs outside the base folder, so in another checkout it \
                       will run its front end again; put the build folder below HIPKILN_BASE_DIR";
        warn_once(warning, progress);
        words.extend(line.words().cloned());
        let bases = line
            .inputs()
            .iter()
            .filter_map(|input| origin.base_of(&input.path));
        words.extend(
            bases
                .take(1)
                .map(|base| format!("-ffile-prefix-map={base}=.")),
        );
    }
    words.push(HIDE_WORKING_FOLDER.into());
    invocation.replace_words(&words);
    Ok(())
}

/// The words of an argument, with a path below the base folder made relative to `dir`.
fn relative_words(argument: &Argument, origin: &Origin, dir: &str) -> Vec<String> {
    let mut words = argument.words().to_vec();
    if let Some((_, map)) = argument.first_word().split_once("-prefix-map=") {
        // No path that it could map is left, and it would differ from checkout to checkout.
        let from = map.split('=').next().unwrap_or(map);
        if origin.base_of(from).is_some() {
            words.clear();
        }
        return words;
    }
    let is_separate = words.len() > 1;
    let mut options = Property::PathValue.names();
    let option = match options.find(|option| argument.first_word().starts_with(option)) {
        _ if argument.meaning() == Meaning::Input => "",
        Some(_) if is_separate => "",
        Some(option) => option,
        None => return words,
    };
    let last = words.len() - 1;
    let path = &words[last][option.len()..];
    if let Some(relative) = relative_path(path, origin, dir) {
        words[last] = format!("{option}{relative}");
    }
    words
}

/// `dir` is a real path, so each `..` that this adds leads where it seems to.
fn relative_path(path: &str, origin: &Origin, dir: &str) -> Option<String> {
    let base = origin.base_of(path)?;
    let below = Path::new(path).strip_prefix(base).ok()?;
    let real = Path::new(&paths::canonical(base)?).join(below);
    let relative = paths::path_from(Path::new(dir), &real);
    Some(match relative.to_str()? {
        "" => ".".into(),
        // It must not look like an option, a response file or a folder below the system root.
        text if text.starts_with(['-', '@', '=', '$']) => format!("./{text}"),
        text => text.into(),
    })
}
