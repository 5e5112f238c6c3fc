//! Lists of options that hipkiln must treat alike, most of them those of the steps that a driver
//! prints. Each judges one word; reading a line is the job of the table of arguments.

use self::Property::*;

/// Something that holds for an option.
#[derive(Clone, Copy, PartialEq)]
pub enum Property {
    /// A driver option whose value is a path, in the next word or joined on.
    PathValue,
    /// A driver option under which the driver itself writes or prints something that no step shows.
    DriverWrites,
    /// It may undefine or define a macro, so that its order among the `-D`s matters.
    OrdersMacros,
    /// A front-end option that puts the working folder into the output, outside the debug sections.
    RecordsFolder,
    /// A front-end option that puts all the others into the output, as they stand.
    EmbedsOptions,
    /// A front-end option whose value, in the next word, is a folder to search.
    FolderValue,
    /// A front-end option whose value is the next word, which may itself start with a dash.
    FrontEndValue,
    /// A front-end option that acts in the same way whether or not a header was precompiled.
    /// A line with any other option is compiled plainly.
    SafeWithPch,
    /// A front-end option that gives a preprocessed text no other meaning.
    BesideLanguage,
    /// A front-end option whose value, in the next word, only matters in making bitcode.
    FrontEndInput,
    /// The same, for an option that the back end may also be given.
    Preprocessor,
    /// It changes how the front end spells paths.
    MapsPaths,
    /// An option that the back end takes from the language's settings, which bitcode does not have.
    NeedsSource,
    /// A front-end option under which a host object depends on more of the bundle than its bytes,
    /// or is not laid out as usual.
    NeedsBundle,
}

/// A name that ends in `*` stands for every option that starts so.
const LISTS: &[(Property, &str)] = &[
    (
        PathValue,
        "-I -isystem -iquote -idirafter -include -imacros --sysroot=",
    ),
    (
        DriverWrites,
        "-save-temps* --save-temps* -fproc-stat-report* -MJ* -gen-cdb-fragment-path \
         -gen-reproducer* -time",
    ),
    (EmbedsOptions, "-fembed-bitcode=all -fembed-bitcode=marker"),
    (OrdersMacros, "-U* -Wp,* -X* --define* --undefine*"),
    (
        NeedsBundle,
        "-flto* -fembed-* -fgpu-rdc -mcmodel* -mlarge-data-threshold* -fsanitize* \
         --compress-debug-sections*",
    ),
    (
        RecordsFolder,
        "-fcoverage-mapping -fprofile* -coverage* -ftest-coverage",
    ),
    (
        FolderValue,
        "-I -isystem -iquote -idirafter -internal-isystem -internal-externc-isystem",
    ),
    (
        FrontEndValue,
        "-D -U -mllvm -target-feature -aux-target-feature",
    ),
    (
        BesideLanguage,
        "-target-cpu -target-feature -mlink-builtin-bitcode -mllvm -D* -U* -I* -isystem* -iquote* \
         -idirafter* -W* -w -pedantic* -ferror-limit -fcolor-diagnostics -fdiagnostics-* \
         -fmessage-length=* -fdebug-* -fcoverage-compilation-dir=* -debug-info-* -dwarf-* \
         -mrelocation-model -pic-level -pic-is-pie -fhalf-no-semantic-interposition \
         -ffunction-sections -fdata-sections -mframe-pointer=*",
    ),
    (
        FrontEndInput,
        "-x -include -mlink-builtin-bitcode -mlink-bitcode-file",
    ),
    (
        Preprocessor,
        "-D -U -resource-dir -isysroot -cxx-isystem -c-isystem",
    ),
    (
        MapsPaths,
        "-fmacro-prefix-map=* -fdebug-prefix-map=* -fcoverage-prefix-map=*",
    ),
    (
        NeedsSource,
        "-ffp-contract=fast -ffast-math -ffinite-math-only -funsafe-math-optimizations \
         -fno-signed-zeros -freciprocal-math -fapprox-func -mreassociate -menable-* -fno-builtin* \
         -mthread-model -exception-model* -mlink-builtin-bitcode-postopt -Rpass*",
    ),
    // The action, the target and the language.
    (
        SafeWithPch,
        "-cc1 -emit-obj -emit-llvm-bc -emit-llvm-uselists -o -x -std=* -triple -aux-triple \
         -target-* -aux-target-* -tune-cpu -main-file-name -cuid=* -disable-free -disable-llvm-* \
         -clear-ast-before-backend -discard-value-names -pthread -fgnuc-version=* -fgnu-keywords \
         -fno-gnu-keywords -fdeprecated-macro -fcxx-exceptions -fexceptions -exception-model=* \
         -fno-rtti -fchar8_t -fno-char8_t -fno-signed-char -fno-builtin* -fwrapv* \
         -fsized-deallocation -fno-sized-deallocation -faligned-allocation -fcoroutines* \
         -fno-implicit-modules -fskip-odr-check-in-gmf -fno-threadsafe-statics -ftemplate-depth* \
         -fconstexpr-* -fbracket-depth* -fclang-abi-compat=* -fnative-half-* -fdeclspec",
    ),
    // HIP.
    (
        SafeWithPch,
        "-fcuda-is-device -fcuda-allow-variadic-functions -fcuda-include-gpubinary \
         -foffload-include-binary -fhip-new-launch-api -fhip-kernel-arg-name \
         -fno-hip-fp32-correctly-rounded-divide-sqrt -fgpu-approx-transcendentals \
         -fgpu-default-stream=* --gpu-max-threads-per-block=* -foffload-uniform-block \
         -fgpu-rdc -fgpu-defer-diag \
         -fno-offload-uniform-block --offload-new-driver -fatomic-* -fconvergent-functions",
    ),
    // Macros and the search for headers.
    (
        SafeWithPch,
        "-D* -U* -I* -include -isystem* -iquote* -idirafter* -isysroot -cxx-isystem -c-isystem \
         -internal-isystem -internal-externc-isystem -resource-dir -nostdinc++ -nostdsysteminc \
         -nobuiltininc -nogpulib --no-offloadlib -fmacro-prefix-map=* -source-date-epoch",
    ),
    // Messages.
    (
        SafeWithPch,
        "-W* -w -pedantic* -ferror-limit -fcolor-diagnostics -fansi-escape-codes -fdiagnostics-* \
         -fno-diagnostics-* -fmessage-length=* -fno-caret-diagnostics -fno-show-* \
         -ftemplate-backtrace-limit* -fmacro-backtrace-limit* -Rpass*",
    ),
    // Code generation, which only sees the finished syntax tree.
    (
        SafeWithPch,
        "-O* -m* -flto* -pic-level -pic-is-pie -fhalf-no-semantic-interposition \
         -fsemantic-interposition -fno-plt -fvisibility* -fapply-global-visibility-to-externs \
         -ffunction-sections -fdata-sections -fno-common -faddrsig -fno-autolink -vectorize-* \
         -funroll-loops -fno-unroll-loops -floop-interchange -fno-inline* -finline* \
         -relaxed-aliasing -funwind-tables=* -fdwarf2-cfi-asm -stack-protector* \
         -fstack-clash-protection -fcf-protection=* -ftls-model=* -fno-use-init-array \
         -ffat-lto-objects -fzero-call-used-regs=* -ftrivial-auto-var-init=* \
         -fstrict-flex-arrays=* -fno-jump-tables -fno-delete-null-pointer-checks -fno-strict-* -fstrict-enums",
    ),
    // Floating point.
    (
        SafeWithPch,
        "-ffast-math -ffinite-math-only -ffp-contract=* -fmath-errno -fno-rounding-math \
         -frounding-math -fno-signed-zeros -freciprocal-math -fapprox-func -fdenormal-fp-math* \
         -funsafe-math-optimizations -ffp-exception-behavior=* -complex-range=*",
    ),
    // Debug sections. Only line tables get a precompiled header.
    (
        SafeWithPch,
        "-debug-info-* -debugger-tuning=* -dwarf-* -gno-column-info -ggnu-pubnames \
         -gheterogeneous-dwarf* -generate-arange-section \
         -gkey-instructions -gsimple-template-names=* -fdebug-* --compress-debug-sections* \
         -fcoverage-compilation-dir=* -fcoverage-prefix-map=*",
    ),
];

impl Property {
    /// The options that have it.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        let rows = LISTS.iter().filter(move |(property, _)| *property == self);
        rows.flat_map(|(_, names)| names.split(' '))
    }

    /// Whether `word` is an option with this property.
    pub fn of(self, word: &str) -> bool {
        self.names().any(|name| match name.strip_suffix('*') {
            Some(start) => word.starts_with(start),
            None => word == name,
        })
    }
}
