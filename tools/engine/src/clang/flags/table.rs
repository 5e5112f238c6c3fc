//! The one table of the options of clang and hipcc: how each takes its value, and what it means.
//!
//! An option that is not here is one word without a meaning, and is passed on as it is. If it has a
//! separate value, that looks like a further input, which only makes hipkiln more careful.

use self::Meaning::*;
use self::Syntax::*;

/// How far the driver goes. Of several on one line, the earliest in this order wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    /// `-M` or `-MM`.
    Dependencies,
    /// `-E`.
    Preprocess,
    /// `--precompile`.
    Precompile,
    /// `-fsyntax-only`.
    Check,
    /// `-S`.
    Assembly,
    /// `-c`.
    Object,
    /// No option stops it.
    Link,
}

/// What an argument says, however it is spelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// It is no option.
    Input,
    /// It is an option that only the compiler need understand.
    Other,
    /// Every word after it is an input.
    EndOfOptions,
    /// The language of the inputs after it.
    Language,
    /// The file to write.
    Output,
    /// The driver stops before the link.
    Stop(Mode),
    /// The output is LLVM's code, and not the machine's.
    EmitLlvm,
    /// The outputs of all targets go into one file.
    Bundle,
    /// Each target has an output of its own.
    NoBundle,
    /// The driver only prints its steps.
    PrintSteps,
    /// The compiler prints or writes something more than its output, or something else.
    ExtraOutput,

    /// A depfile is wanted.
    Depfile,
    /// A depfile is wanted, without the system's headers.
    UserDepfile,
    /// A depfile is wanted of the preprocessor. The value is empty, or a comma and its path.
    PreprocessorDepfile,
    /// The depfile's path.
    DepfilePath,
    /// A target of the depfile's rule, as the rule spells it.
    DepfileTarget,
    /// The same, still to be escaped for make.
    DepfileQuotedTarget,
    /// Each header gets an empty rule in the depfile.
    PhonyHeaders,

    /// Target ids, between commas.
    AddTargets,
    /// Target ids to take away again, or `all`.
    RemoveTargets,
    /// The value is a flag for the passes of the target that is joined to the name.
    ForTarget,
    /// The value is a flag for the device's linker. A triple may be joined to the name.
    ForDeviceLinker,
    /// The devices are of another kind, such as SPIR-V.
    DeviceKind,
    /// The processor, where there is only one pass.
    Processor,
    /// There is no host pass.
    DeviceOnly,
    /// There is a host pass.
    WithHost,
    /// The device code is left to be linked with that of other sources.
    Relocatable,
    /// The device code is linked on its own.
    NotRelocatable,
    /// The objects to link hold HIP.
    HipLink,
    /// The id that the passes of one source share.
    UnitId,
    /// How the driver makes that id.
    UnitIdMethod,
    /// How many passes may run at once.
    ParallelJobs,

    /// A macro, as `NAME[=VALUE]`.
    Define,
    /// A folder to search for headers.
    IncludeFolder,
    /// The level of optimisation.
    Optimisation,
    /// The language's standard.
    Standard,
    /// The sanitizers to switch on.
    Sanitize,

    /// The line is for clang's front end, and not for its driver.
    FrontEnd,
    /// The line is for clang's own assembler.
    Assembler,
    /// For either of those two, the name of the source from which its input was made.
    MainFile,
    /// For either of those two, the processor.
    TargetCpu,
    /// For either of those two, a feature such as `+xnack`.
    TargetFeature,
}

impl Meaning {
    /// Whether it says what to write, or where.
    pub fn chooses_output(self) -> bool {
        match self {
            Stop(mode) => mode != Mode::Dependencies,
            Output | EmitLlvm | Bundle => true,
            _ => false,
        }
    }
}

/// Where an option's value stands. The names are those of LLVM's own table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Syntax {
    /// It has none.
    Flag,
    /// In the rest of the word.
    Joined,
    /// In the next word.
    Separate,
    /// In the rest of the word, or in the next word if there is no rest.
    JoinedOrSeparate,
    /// In the next word, and the rest of the word says whom it is for.
    JoinedAndSeparate,
}

#[rustfmt::skip]
const TABLE: &[(Meaning, Syntax, &[&str])] = &[
    (EndOfOptions, Flag, &["--"]),
    (Language, JoinedOrSeparate, &["-x"]),
    (Language, Separate, &["--language"]),
    (Language, Joined, &["--language="]),
    (Output, JoinedOrSeparate, &["-o"]),
    (Output, Separate, &["--output"]),
    (Output, Joined, &["--output="]),
    // These only look like `-o` with a file joined on.
    (Other, Flag, &["-object"]),
    (Other, Separate, &["-object-file-name"]),
    (Other, Joined, &["-object-file-name=", "-objcmt-"]),

    (Stop(Mode::Dependencies), Flag, &["-M", "-MM", "--dependencies", "--user-dependencies"]),
    (Stop(Mode::Preprocess), Flag, &["-E", "--preprocess"]),
    (Stop(Mode::Precompile), Flag, &["--precompile"]),
    (Stop(Mode::Check), Flag, &["-fsyntax-only"]),
    (Stop(Mode::Assembly), Flag, &["-S", "--assemble"]),
    (Stop(Mode::Object), Flag, &["-c", "--compile"]),
    (EmitLlvm, Flag, &["-emit-llvm"]),
    (Bundle, Flag, &["--gpu-bundle-output"]),
    (NoBundle, Flag, &["--no-gpu-bundle-output"]),
    (PrintSteps, Flag, &["-###"]),
    (ExtraOutput, Flag, &["-v", "-H", "-MG"]),
    (ExtraOutput, JoinedOrSeparate, &["-MJ"]),
    (ExtraOutput, Joined, &[
        "-save-temps", "--save-temps", "-Wp,-M", "--version", "--help", "-print", "--print",
    ]),

    (Depfile, Flag, &["-MD", "--write-dependencies"]),
    (UserDepfile, Flag, &["-MMD", "--write-user-dependencies"]),
    (PreprocessorDepfile, Joined, &["-Wp,-MD", "-Wp,-MMD"]),
    (DepfilePath, JoinedOrSeparate, &["-MF"]),
    (DepfileTarget, JoinedOrSeparate, &["-MT"]),
    (DepfileQuotedTarget, JoinedOrSeparate, &["-MQ"]),
    (PhonyHeaders, Flag, &["-MP"]),

    // `--amdgpu-target=` and `--genco` are hipcc's own.
    (AddTargets, Joined, &["--offload-arch=", "--cuda-gpu-arch=", "--amdgpu-target="]),
    (RemoveTargets, Joined, &["--no-offload-arch=", "--no-cuda-gpu-arch="]),
    (ForTarget, JoinedAndSeparate, &["-Xarch_"]),
    (ForDeviceLinker, JoinedAndSeparate, &["-Xoffload-linker"]),
    (DeviceKind, Joined, &["--offload="]),
    (Processor, Joined, &["-mcpu="]),
    (DeviceOnly, Flag, &["--offload-device-only", "--cuda-device-only", "--genco"]),
    (WithHost, Flag, &[
        "--offload-host-only", "--cuda-host-only", "--offload-host-device",
        "--cuda-compile-host-device",
    ]),
    (Relocatable, Flag, &["-fgpu-rdc", "-fcuda-rdc"]),
    (NotRelocatable, Flag, &["-fno-gpu-rdc", "-fno-cuda-rdc"]),
    (HipLink, Flag, &["--hip-link"]),
    (UnitId, Joined, &["-cuid="]),
    (UnitIdMethod, Joined, &["-fuse-cuid="]),
    (ParallelJobs, Joined, &["-parallel-jobs="]),

    (Define, JoinedOrSeparate, &["-D"]),
    (IncludeFolder, JoinedOrSeparate, &["-I"]),
    (Optimisation, Joined, &["-O"]),
    (Standard, Joined, &["-std="]),
    (Sanitize, Joined, &["-fsanitize="]),

    // These are only here so that their values are not taken for inputs or options.
    (Other, Separate, &[
        "-U", "--define-macro", "--undefine-macro", "-include", "--include", "-imacros",
        "--imacros", "-include-pch", "--include-directory", "-isystem", "-isystem-after",
        "-cxx-isystem", "-stdlib++-isystem", "-iquote", "-idirafter", "-iprefix", "-iwithprefix",
        "-iwithprefixbefore", "-iwithsysroot", "-isysroot", "--sysroot", "-ivfsoverlay",
        "-resource-dir", "-B", "-L", "-l", "-z", "-u", "-T", "-rpath", "--param", "--config",
        "-target", "-mllvm", "-mthread-model", "-dumpdir", "-working-directory",
        "-serialize-diagnostics", "--serialize-diagnostics", "-gen-cdb-fragment-path",
        "-Xclang", "-Xlinker", "-Xassembler", "-Xpreprocessor", "-Xanalyzer", "-Xcuda-ptxas",
        "-Xcuda-fatbinary",
    ]),
    (Other, JoinedAndSeparate, &["-Xoffload", "-Xopenmp-target"]),

    // A driver gives these to its front end. A measured build shows such lines too, also GCC's.
    (FrontEnd, Flag, &["-cc1"]),
    (Assembler, Flag, &["-cc1as"]),
    (MainFile, Separate, &["-main-file-name"]),
    (TargetCpu, Separate, &["-target-cpu"]),
    (TargetFeature, Separate, &["-target-feature"]),
    (Other, Separate, &["-aux-target-feature", "-dumpbase", "-dumpbase-ext"]),
];

/// One name of the table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Spelling {
    pub name: &'static str,
    pub syntax: Syntax,
    pub meaning: Meaning,
}

/// The option that a word is. As for clang, the longest name that fits wins.
pub(super) fn look_up(word: &str) -> Option<Spelling> {
    let mut best: Option<Spelling> = None;
    for &(meaning, syntax, names) in TABLE {
        for &name in names {
            let fits = match syntax {
                Flag | Separate => word == name,
                Joined | JoinedOrSeparate | JoinedAndSeparate => word.starts_with(name),
            };
            if fits && best.is_none_or(|best| name.len() > best.name.len()) {
                best = Some(Spelling {
                    name,
                    syntax,
                    meaning,
                });
            }
        }
    }
    best
}

/// The meaning of a word that is just an option's name, with no value joined on.
pub fn meaning_of_name(word: &str) -> Option<Meaning> {
    let spelling = look_up(word)?;
    (spelling.name == word).then_some(spelling.meaning)
}

/// Whether a word is an option whose value is the next word.
pub fn takes_next_word(word: &str) -> bool {
    look_up(word).is_some_and(|spelling| spelling.takes_next(word))
}

impl Spelling {
    /// Whether the value follows `word`, which has this spelling.
    pub fn takes_next(self, word: &str) -> bool {
        match self.syntax {
            Flag | Joined => false,
            Separate | JoinedAndSeparate => true,
            JoinedOrSeparate => word == self.name,
        }
    }
}
