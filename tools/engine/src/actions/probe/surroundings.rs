//! What clang's driver consults besides its arguments: its configuration files, and the installed
//! GCCs and ROCms among which it chooses. These are a probe's dependencies.

use std::collections::HashSet;
use std::path::Path;

use crate::base::paths::{canonical, file_name, join, names_in, parent};
use crate::clang::flags;
use crate::clang::recipe::WRAPPER;
use crate::context::Context;
use crate::inputs::{Dependencies, Files, Search};

/// Below a ROCm's prefix, the files that give its version and the folders of its libraries.
const ROCM_VERSIONS: [&str; 2] = ["share/hip/version", "bin/.hipVersion"];
const ROCM_FOLDERS: [&str; 3] = ["amdgcn/bitcode", "lib/bitcode", "lib/llvm/amdgcn/bitcode"];

struct Finder<'a> {
    dependencies: Dependencies,
    files: &'a Files,
    dir: &'a str,
}

/// `printed` is what the driver answered, and `searches` are those of its passes.
pub(super) fn of(
    context: &Context,
    program: &str,
    args: &[String],
    dir: &str,
    searches: &[&Search],
    printed: &str,
) -> Dependencies {
    let mut finder = Finder {
        dependencies: Dependencies::default(),
        files: &context.inputs.files,
        dir,
    };
    let mut homes = vec![parent(program).to_owned()];
    homes.extend(canonical(program).map(|real| parent(&real).to_owned()));
    homes.extend(
        printed
            .lines()
            .filter_map(|line| line.strip_prefix("InstalledDir: "))
            .map(String::from),
    );

    let mut folders = homes.clone();
    folders.push("/etc/clang".into());
    folders.extend(
        context
            .variables
            .get("HOME")
            .map(|home| join(home, ".config/clang")),
    );
    for file in printed
        .lines()
        .filter_map(|line| line.strip_prefix("Configuration file: "))
    {
        finder.content(file);
        folders.push(parent(file).into());
    }
    for folder in folders {
        finder.configurations(&folder);
    }

    let mut prefixes: Vec<String> = Vec::new();
    prefixes.extend(
        ["ROCM_PATH", "HIP_PATH"]
            .iter()
            .filter_map(|name| context.variables.get(name))
            .map(String::from),
    );
    let mut sysroot = "";
    for (option, value) in args.iter().filter_map(|arg| arg.split_once('=')) {
        if ["--rocm-path", "--hip-path"].contains(&option) {
            prefixes.push(value.into());
        } else if option.ends_with("device-lib-path") || option.starts_with("--gcc") {
            finder.listing(value);
        } else if option == "--sysroot" {
            sysroot = value;
        }
    }
    for folder in context
        .variables
        .get("HIP_DEVICE_LIB_PATH")
        .into_iter()
        .flat_map(|list| list.split(':'))
    {
        finder.listing(folder);
    }
    finder.rocms(prefixes, &homes, sysroot);
    finder.gccs(searches);

    // `-include x.h` becomes `-include-pch` once such a file exists.
    for header in searches
        .iter()
        .flat_map(|search| &search.forced)
        .filter(|name| *name != WRAPPER)
    {
        for suffix in ["pch", "gch"] {
            finder
                .dependencies
                .add_search(finder.files, dir, "", &format!("{header}.{suffix}"));
        }
    }
    finder.dependencies
}

impl Finder<'_> {
    fn content(&mut self, path: &str) {
        self.dependencies.add_content(self.files, self.dir, path);
    }

    fn listing(&mut self, path: &str) {
        self.dependencies.add_listing(self.files, self.dir, path);
    }

    fn configurations(&mut self, folder: &str) {
        self.listing(folder);
        for name in names_in(join(self.dir, folder))
            .iter()
            .filter(|name| name.ends_with(".cfg"))
        {
            self.content(&join(folder, name));
        }
    }

    /// With none named, the driver takes the first ROCm that it finds: above itself, beside itself
    /// in a Spack tree, the newest in `/opt`, or the system's.
    fn rocms(&mut self, mut prefixes: Vec<String>, homes: &[String], sysroot: &str) {
        for home in homes {
            for above in Path::new(home)
                .ancestors()
                .skip(1)
                .take(3)
                .filter_map(Path::to_str)
            {
                if file_name(above).starts_with("llvm-amdgpu-") {
                    self.listing(parent(above));
                }
                prefixes.push(above.into());
            }
        }
        let opt = format!("{sysroot}/opt");
        self.listing(&opt);
        let installed = names_in(join(self.dir, &opt))
            .into_iter()
            .filter(|name| name.starts_with("rocm"));
        prefixes.extend(installed.map(|name| join(&opt, &name)));
        prefixes.extend(["/usr/local", "/usr"].map(|prefix| format!("{sysroot}{prefix}")));
        for prefix in prefixes {
            for file in ROCM_VERSIONS {
                self.content(&join(&prefix, file));
            }
            for folder in ROCM_FOLDERS {
                self.listing(&join(&prefix, folder));
            }
        }
    }

    fn gccs(&mut self, searches: &[&Search]) {
        let mut folders: Vec<String> = ["/usr/lib/gcc", "/usr/include/c++", "/opt/rh"]
            .map(Into::into)
            .into();
        for folder in searches.iter().flat_map(|search| search.folders()) {
            let Some((prefix, rest)) = folder.split_once("/gcc/") else {
                continue;
            };
            let triple = format!("{prefix}/gcc/{}", rest.split('/').next().unwrap_or(rest));
            if !folders.contains(&triple) {
                folders.extend(
                    names_in(join(self.dir, &triple))
                        .iter()
                        .map(|name| join(&triple, name)),
                );
                folders.extend([format!("{prefix}/gcc"), triple]);
            }
        }
        for folder in folders {
            self.listing(&folder);
        }
    }
}

/// The words of the configuration files among these dependencies.
pub(super) fn settings(dependencies: &Dependencies, dir: &str) -> Vec<String> {
    let mut words = Vec::new();
    for path in dependencies
        .read_paths()
        .filter(|path| path.ends_with(".cfg"))
    {
        words.extend(flags::split(
            &std::fs::read_to_string(join(dir, path)).unwrap_or_default(),
        ));
    }
    words
}

/// The words of a configuration file, and of the neighbours that it names.
pub(super) fn neighbouring_settings(file: &str) -> Vec<String> {
    let mut words = vec![format!("@{}", file_name(file))];
    let mut read = HashSet::new();
    let mut at = 0;
    while let Some(word) = words.get(at) {
        if (at == 0 || is_neighbour(word)) && read.insert(word.clone()) {
            let text = std::fs::read_to_string(join(parent(file), &word[1..]));
            words.extend(flags::split(&text.unwrap_or_default()));
        }
        at += 1;
    }
    words
}

pub(super) fn names_more_flags(word: &str) -> bool {
    word.starts_with('@') || word.starts_with("--config")
}

/// Whether a configuration file's word names another in its folder, which is a dependency too.
pub(super) fn is_neighbour(word: &str) -> bool {
    word.starts_with('@') && word.ends_with(".cfg") && !word.contains('/')
}
