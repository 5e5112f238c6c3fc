//! Pragmas, the ways to hide one in a macro, and code that shows which are in force.

use fastrand::Rng;

use super::fragments::{Fragment, expand, pick};

/// A pragma, and the one that ends its effect, if there is one.
const PRAGMAS: &[(&str, &str)] = &[
    (
        "clang fp contract(`off|on|fast`)",
        "clang fp contract(fast)",
    ),
    (
        "clang fp eval_method(`double|extended`)",
        "clang fp eval_method(source)",
    ),
    (
        "clang fp `reassociate|reciprocal`(`on|off`)",
        "clang fp reassociate(off) reciprocal(off)",
    ),
    (
        "clang fp exceptions(`maytrap|strict`)",
        "clang fp exceptions(ignore)",
    ),
    (
        "float_control(precise, `on|off`, push)",
        "float_control(pop)",
    ),
    ("STDC FP_CONTRACT `ON|OFF`", "STDC FP_CONTRACT DEFAULT"),
    ("STDC FENV_ACCESS ON", "STDC FENV_ACCESS OFF"),
    ("STDC FENV_ROUND FE_UPWARD", "STDC FENV_ROUND FE_DYNAMIC"),
    ("STDC CX_LIMITED_RANGE ON", "STDC CX_LIMITED_RANGE OFF"),
    ("pack(push, `1|2`)", "pack(pop)"),
    ("pack(`1|2`)", "pack()"),
    ("options align=packed", "options align=reset"),
    ("ms_struct on", "ms_struct off"),
    (
        "GCC visibility push(`hidden|protected|default`)",
        "GCC visibility pop",
    ),
    ("push_macro(\"SAVED\")", "pop_macro(\"SAVED\")"),
    (
        "clang attribute push(__attribute__((`noinline|cold|minsize`)), apply_to = function)",
        "clang attribute pop",
    ),
    ("clang optimize off", "clang optimize on"),
    (
        "clang section text = \".text.own\" data = \".data.own\"",
        "clang section text = \"\" data = \"\"",
    ),
    (
        "clang force_cuda_host_device begin",
        "clang force_cuda_host_device end",
    ),
    ("redefine_extname renamed_s other_name", ""),
    ("weak renamed_s", ""),
    ("clang diagnostic push", "clang diagnostic pop"),
    (
        "`clang|GCC` diagnostic `error|ignored` \"-Wunused-variable\"",
        "clang diagnostic ignored \"-Wunused-variable\"",
    ),
    ("GCC poison unused_s", ""),
    ("GCC system_header", ""),
    ("clang deprecated(SAVED)", ""),
    ("comment(lib, \"m\")", ""),
];

/// Code whose output, or whose success, depends on each of those pragmas. `%` names the copy.
const SENSITIVE: &str = "\
struct Layout_% { char a; double b; char c : 2; int d : 3; };
__device__ inline int side_%(long) { return 1; }
inline int side_%(int) { return 2; }
template <class T> __device__ T real_%(T *x) { return (x[0] * x[1] + x[2] + 0.1f + 0.3f) / 3; }
__device__ inline float sense_%(float *x) {
  return real_%(x) + sizeof(Layout_%) + side_%(0) + SAVED;
}
";

/// The same, with symbols of its own.
const SENSITIVE_DEFINITIONS: &str = "\
__device__ int global_s = 5;
int host_global_s = 6;
extern \"C\" __attribute__((noinline)) __host__ __device__ int renamed_s(int a) { return a + 1; }
float host_real_s(float *x) { return (x[0] * x[1] + x[2] + 0.1f + 0.3f) / 3; }
void host_complex_s(_Complex float *z) { z[0] = z[1] * z[2]; }
";

/// What every header starts with.
pub const HELPERS: &str = "#define SAVED 1\n";

/// Ends a case's declarations, so that a pragma which is still in force leaves a trace.
pub fn sensitive_source() -> Fragment {
    Fragment {
        below: SENSITIVE.replace('%', "s") + SENSITIVE_DEFINITIONS,
        device: "x[12] += sense_s(x) + global_s + renamed_s(*n);".into(),
        ..Fragment::default()
    }
}

/// A line that has the pragma's effect, and the definitions that it needs.
fn spell(rng: &mut Rng, pragma: &str, role: &str) -> (String, String) {
    if pragma.is_empty() {
        return Default::default();
    }
    let quoted = format!("{pragma:?}");
    let name = format!("{role}@");
    match rng.u8(..8) {
        0 => (format!("_Pragma({quoted})"), String::new()),
        1 => (name.clone(), format!("#define {name} _Pragma({quoted})\n")),
        2 => (
            format!("{name}({pragma})"),
            format!("#define {name}(...) _Pragma(#__VA_ARGS__)\n"),
        ),
        3 => (
            format!("{name}(_Pra, gma)({quoted})"),
            format!("#define {name}(a, b) a##b\n"),
        ),
        _ => (format!("#pragma {pragma}"), String::new()),
    }
}

pub fn pragma(rng: &mut Rng) -> Fragment {
    let (opening, closing) = pick(rng, PRAGMAS);
    let opening = expand(rng, opening);
    let (mut open, open_macro) = spell(rng, &opening, "OPEN");
    let (close, close_macro) = spell(rng, closing, "CLOSE");
    let mut fragment = Fragment {
        device: "x[13] += sense_h@(x);".into(),
        ..Fragment::default()
    };
    if opening.starts_with("push_macro") {
        open += "\n#undef SAVED\n#define SAVED 2";
    }
    if opening.ends_with("diagnostic push") {
        open += "\n#pragma clang diagnostic `error|ignored` \"-Wunused-variable\"";
    }
    if opening.contains("diagnostic") || opening.contains("poison") {
        fragment.host = "`|{ int unused_s; }`".into();
    }

    let macros = open_macro.clone() + &close_macro;
    let code = SENSITIVE.replace('%', "h@");
    let form = match rng.u8(..8) {
        0 | 1 => {
            fragment.header = format!("{macros}{open}\n{code}{close}");
            "balanced"
        }
        2 | 3 => {
            fragment.header = format!("{macros}{open}\n{code}");
            "left open"
        }
        4 => {
            fragment.header = format!("{macros}{open}\n{code}");
            fragment.below = close;
            "closed at the top of the source"
        }
        5 => {
            fragment.header = format!("{macros}{code}{open}");
            fragment.end = close;
            "closed at the end of the source"
        }
        6 => {
            fragment.header = format!("{macros}{code}");
            fragment.below = open;
            fragment.end = close;
            "opened by the source"
        }
        _ => {
            fragment.above = format!("{open_macro}{open}");
            fragment.header = format!("{close_macro}{code}{close}");
            "opened above the include"
        }
    };
    fragment.name = format!("pragma {opening}, {form}");
    fragment
}
