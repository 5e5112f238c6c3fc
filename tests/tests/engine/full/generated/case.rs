//! Turns a seed into a library header, the sources that include it, and their flags.

use std::path::Path;

use fastrand::Rng;
use hipkiln_tests::Toolchain;

use super::fragments::{self, Fragment, expand, pick};
use super::pragmas;

/// The name that makes hipkiln take a forced header for HIP's.
const WRAPPER: &str = "__clang_hip_runtime_wrapper.h";

/// The stems of the sources, which are enough users for a header to be made.
pub const MODULES: &[&str] = &["a", "b", "c"];

/// The way into hipkiln.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entry {
    Build,
    /// With a host pass.
    Launcher,
}

pub struct Case {
    pub entry: Entry,
    pub toolchain: Toolchain,
    /// For hipkiln.
    pub variables: Vec<(&'static str, String)>,
    pub target: &'static str,
    pub flags: Vec<String>,
    /// The text of each file, by its path from the folder of the sources.
    pub files: Vec<(String, String)>,
    /// Its random flags, and the names of all that is not ordinary in its text.
    pub traits: Vec<String>,
}

/// One flag of each row is given, with a chance of one in the row's number.
const FLAGS: &[(u8, &str)] = &[
    (2, "`-O1|-O2|-O2|-O3|-Os|-Oz|-O0`"),
    (
        4,
        "`-g|-g -gdwarf-4|-gline-tables-only|-gline-tables-only|-g0`",
    ),
    (6, "-ffast-math"),
    (4, "-ffp-contract=`off|on|fast|fast-honor-pragmas`"),
    (16, "-fprofile-instr-generate -fcoverage-mapping"),
    (3, "-DNDEBUG"),
    (3, "-std=`c++17|gnu++17|c++20`"),
    (16, "-Wall`| -Werror`"),
    (
        6,
        "`-fPIC|-ffunction-sections -fdata-sections|-fvisibility=hidden|-fno-exceptions`",
    ),
];

/// What surrounds a header's text. The first three are the usual guards.
const GUARDS: &[(&str, &str, &str)] = &[
    ("pragma once", "#pragma once\n", ""),
    ("ifndef", "#ifndef LIB_H\n#define LIB_H\n", "#endif\n"),
    (
        "if not defined",
        "// A library.\n#if !defined(LIB_H)\n#define LIB_H 1\n",
        "#endif // LIB_H\n",
    ),
    ("no guard", "", ""),
    ("guard by _Pragma", "_Pragma(\"once\")\n", ""),
    (
        "guard that is defined last",
        "#ifndef LIB_H\n",
        "#define LIB_H\n#endif\n",
    ),
    (
        "guard that is undefined",
        "#ifndef LIB_H\n#define LIB_H\n",
        "#undef LIB_H\n#endif\n",
    ),
    (
        "guard with an else",
        "#ifndef LIB_H\n#define LIB_H\n",
        "#else\n#undef SAVED\n#define SAVED 3\n#endif\n",
    ),
    (
        "code after the guard",
        "#ifndef LIB_H\n#define LIB_H\n",
        "#endif\nstatic_assert(__COUNTER__ >= 0, \"\");\n",
    ),
];

const REAL_INCLUDES: &str = "`|#include <vector>\n|#include <cstdio>\n#include <cmath>\n|#include <iostream>\n#include <map>\n`\
                             #include <hip/hip_runtime.h>\n`|#include <cassert>\n`";

impl Case {
    /// `root` is the absolute folder in which `work`, the folder of the sources, lies.
    pub fn new(seed: u64, root: &Path) -> Case {
        let rng = &mut Rng::with_seed(seed);
        let toolchain = if seed % 4 == 3 {
            Toolchain::Clang23
        } else {
            Toolchain::Clang19
        };
        // One case in 25 has the real headers, which gives each compiler its turn with them.
        let real_headers = seed % 25 == 24;
        let mut case = Case {
            entry: pick(rng, &[Entry::Build, Entry::Launcher]),
            toolchain,
            variables: Vec::new(),
            target: pick(rng, &["gfx90a", "gfx90a:xnack-", "gfx1030", "gfx1100"]),
            flags: Vec::new(),
            files: Vec::new(),
            traits: Vec::new(),
        };
        if !real_headers {
            case.use_small_runtime(root);
        }
        let is_named = rng.u8(..4) != 0;
        if is_named {
            case.variables.push(("HIPKILN_PRECOMPILE", "lib.h".into()));
            case.traits.push("named".into());
        }
        case.choose_flags(rng, root);
        let fragments = case.choose_fragments(rng, real_headers, is_named);
        case.add_library(rng, &fragments, real_headers);
        for module in MODULES {
            let mut text = source(rng, module, &fragments);
            // In quotes, the header is sought beside the source first.
            if seed % 3 == 2 {
                text = text.replace("<lib.h>", "\"lib.h\"");
            }
            case.files.push((format!("{module}.hip"), text));
        }
        case.files
            .push(("own.h".into(), "#pragma once\n#include <lib.h>\n".into()));
        case
    }

    fn use_small_runtime(&mut self, root: &Path) {
        let folder = "../runtime/include";
        self.files.push((
            format!("{folder}/{WRAPPER}"),
            include_str!("../../../../stand-in/runtime.h").into(),
        ));
        self.files.push((
            format!("{folder}/hip/hip_runtime.h"),
            "#pragma once\n".into(),
        ));
        let own = root.join("runtime").display().to_string();
        let flags = [
            "-nogpuinc",
            "-nogpulib",
            "-resource-dir",
            &own,
            "-include",
            WRAPPER,
        ];
        self.flags.extend(flags.map(String::from));
    }

    fn choose_flags(&mut self, rng: &mut Rng, root: &Path) {
        for &(odds, flags) in FLAGS {
            if rng.u8(..odds) == 0 {
                let flags = expand(rng, flags);
                self.flags.extend(flags.split(' ').map(String::from));
                self.traits.push(flags);
            }
        }
        // Every compile then has two stages, even with debug information.
        if rng.u8(..5) == 0 {
            self.variables
                .push(("HIPKILN_BASE_DIR", root.display().to_string()));
            self.flags
                .push(format!("-ffile-prefix-map={}=.", root.display()));
            self.traits.push("base folder".into());
        }
        let mut folder = "/library";
        if rng.u8(..8) == 0 {
            folder = pick(
                rng,
                &["/./library", "//library", "/library/", "/work/../library"],
            );
            self.traits.push(format!("folder spelled {folder}"));
        }
        let option = pick(rng, &["-I", "-I", "-isystem"]);
        if rng.u8(..5) == 0 {
            // The library then lies in the same prefix as HIP seems to.
            let forward = "#include_next <hip/hip_runtime.h>\n";
            self.files
                .push(("../library/hip/hip_runtime.h".into(), forward.into()));
            self.traits.push("beside HIP".into());
        }
        self.flags
            .extend([option.into(), format!("{}{folder}", root.display())]);
    }

    fn choose_fragments(
        &mut self,
        rng: &mut Rng,
        real_headers: bool,
        is_named: bool,
    ) -> Vec<Fragment> {
        let mut all = Vec::new();
        for _ in 0..rng.u8(2..7) {
            all.push(fragments::ordinary(rng));
        }
        if real_headers {
            all.push(fragments::library_calls());
        }
        // Most traits come alone, as one that makes hipkiln compile plainly would hide the others.
        for _ in 0..pick(rng, &[0, 0, 0, 1, 1, 1, 1, 1, 1, 2]) {
            let risk = match rng.u8(..20) {
                17.. if !is_named => fragments::limit_of_naming(rng),
                14.. => fragments::lost(rng),
                12.. => fragments::switch(rng),
                0..3 => fragments::device_variable(rng),
                3..5 => fragments::risky(rng),
                5 => fragments::late_overload(rng),
                _ => pragmas::pragma(rng),
            };
            self.traits.push(risk.name.clone());
            all.push(risk);
        }
        rng.shuffle(&mut all);
        let mut bound = Vec::new();
        for (number, fragment) in all.into_iter().enumerate() {
            bound.push(fragment.bind(rng, number));
        }
        bound
    }

    fn add_library(&mut self, rng: &mut Rng, fragments: &[Fragment], real_headers: bool) {
        let mut guard = pick(rng, &GUARDS[..3]);
        if rng.u8(..10) == 0 {
            guard = pick(rng, &GUARDS[3..]);
            self.traits.push(guard.0.into());
        }
        let runtime = if real_headers {
            &expand(rng, REAL_INCLUDES)
        } else {
            ""
        };
        let mut text = [guard.1, runtime, pragmas::HELPERS].concat();
        for (number, fragment) in fragments.iter().enumerate() {
            let code = expand(rng, &fragment.header) + "\n";
            if rng.u8(..4) == 0 {
                let name = format!("detail/{number}.h");
                text += &expand(
                    rng,
                    &format!("#include `<{name}>|\"{name}\"|\"./{name}\"`\n"),
                );
                self.files.push((format!("../library/{name}"), code));
            } else {
                text += &code;
            }
        }
        self.files.push(("../library/lib.h".into(), text + guard.2));
    }
}

/// A source that uses most of the fragments.
fn source(rng: &mut Rng, module: &str, fragments: &[Fragment]) -> String {
    let sensitive = pragmas::sensitive_source();
    let [mut above, mut below, mut device, mut host, mut end] = [const { String::new() }; 5];
    for fragment in fragments.iter().chain([&sensitive]) {
        above += &line(&fragment.above);
        below += &line(&fragment.below);
        end += &line(&fragment.end);
        if rng.u8(..6) != 0 {
            device += &line(&fragment.device);
            host += &line(&fragment.host);
        }
    }
    let start = pick(rng, &["", "", "// A kernel.\n\n", "#define OWN_MACRO 1\n"]);
    let include = pick(rng, &["<lib.h>", "<lib.h>", "<lib.h>", "\"own.h\""]);
    let again = if rng.u8(..12) == 0 {
        "#include <lib.h>\n"
    } else {
        ""
    };
    let parameters = "float *x, int *n, const char **s";
    let text = format!(
        "{start}{above}#include {include}\n{again}{below}\
         __global__ void {module}({parameters}) {{\n{device}n[10] += __COUNTER__;\n}}\n\
         void start_{module}({parameters}) {{\n{host}{module}<<<1, 64>>>(x, n, s);\n}}\n{end}"
    );
    expand(rng, &text)
}

fn line(text: &str) -> String {
    if text.is_empty() {
        String::new()
    } else {
        format!("{text}\n")
    }
}
