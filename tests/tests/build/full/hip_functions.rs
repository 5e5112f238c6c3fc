//! Holds the device functions of `host` and `sm_NN` against those that HIP's own headers declare.

use std::collections::BTreeSet;

use hipkiln_tests::{CLANG, Project, Toolchain};

const HEADERS: &str = "#include <hip/hip_runtime.h>\n#include <hip/hip_complex.h>\n\
    #include <hip/hip_fp16.h>\n#include <hip/hip_bf16.h>\n";

/// How the names start that HIP's headers only use to define the others.
const INTERNAL: &str = "__ocml_ __ockl_ __llvm_ __amdgcn_ __hip_get_ __hip_hc_ __hipGet __hipMap \
    _hip_ hip_cas_ __make_mantissa __to_local __local_to __get_dynamic __clock __named_sync \
    __barrier __work_group_barrier __clamp_01 __hip_ds_swizzle_N __hip_ds_swizzlef_N \
    __hip_move_dpp_N __hip_readfirstlane __reduce_op_sync get_native_vector make_vector_type \
    __isnan __isinf __finite __signbit";

/// What the manual says that `sm_NN` lacks.
const NOT_IN_PTX: &str = "__hip_ds_ j0 j1 jn y0 y1 yn";

/// A function's name, and its type unless it is a template.
type Function = (String, Option<String>);

/// The device functions at the top level of clang's dump of a syntax tree.
fn device_functions(dump: &str) -> BTreeSet<Function> {
    let mut functions = BTreeSet::new();
    let mut current = None;
    for line in dump.lines() {
        if line.starts_with("|-") || line.starts_with("`-") {
            current = declared_by(&line[2..]);
        } else if let Some(depth) = line.find("-CUDADeviceAttr") {
            if depth < 6 && !line.ends_with("Implicit") {
                functions.extend(current.take());
            }
        }
    }
    functions
}

fn declared_by(line: &str) -> Option<Function> {
    if line.contains(" operator") || line.contains(" implicit ") {
        return None;
    }
    if line.starts_with("FunctionTemplateDecl") {
        return Some((line.rsplit(' ').next()?.into(), None));
    }
    let mut parts = line.strip_prefix("FunctionDecl")?.split('\'');
    let name = parts.next()?.split_whitespace().last()?;
    Some((name.into(), Some(parts.next()?.into())))
}

/// C++ that uses the function with the types that HIP gives it.
fn usage(number: usize, (name, signature): &Function) -> String {
    let Some((result, rest)) = signature.as_ref().and_then(|it| it.split_once('(')) else {
        return format!("#ifndef {name}\nnamespace n{number} {{ using ::{name}; }}\n#endif\n");
    };
    let (mut parameters, mut arguments) = (Vec::new(), Vec::new());
    let types = rest.rsplit_once(')').unwrap().0.split(", ");
    for (at, name) in types.enumerate() {
        if !["", "void", "..."].contains(&name) {
            parameters.push(format!("{name} a{at}"));
            arguments.push(format!("a{at}"));
        }
    }
    let (parameters, arguments) = (parameters.join(", "), arguments.join(", "));
    let call = format!("{name}({arguments})");
    format!("__device__ {result} f{number}({parameters}) {{ return {call}; }}\n")
        .replace("__hip_int", "int")
        .replace("__hip_uint", "uint")
}

fn starts_with_any(name: &str, prefixes: &str) -> bool {
    prefixes.split(' ').any(|prefix| name.starts_with(prefix))
}

#[test]
fn every_device_function_of_hips_headers_compiles() {
    let mut functions = BTreeSet::new();
    for toolchain in Toolchain::all() {
        let project = Project::with(&[("all.hip", HEADERS)]).on(toolchain);
        // The newest clang cannot read the half types of the newest HIP.
        let line = format!(
            "{CLANG} --cuda-device-only --offload-arch=gfx90a -nogpulib -fsyntax-only \
             -Xclang -ast-dump all.hip > dump"
        );
        project.sh(&line).ok();
        let found = device_functions(&project.text("dump"));
        assert!(found.len() > 700, "only {} were found", found.len());
        functions.extend(found);
    }
    // clang's own overloads for `_Float16` are not HIP's.
    functions.retain(|(name, signature)| {
        let is_clangs = signature.as_ref().is_some_and(|it| it.contains("_Float16"));
        !is_clangs && !starts_with_any(name, INTERNAL)
    });

    let project = Project::default();
    for (target, lacking) in [("host", "-"), ("sm_90", NOT_IN_PTX)] {
        let mut text = String::from(HEADERS);
        // A kernel must reach each use, or it would not have to link.
        let mut kernel = String::from("__global__ void k(void **kept) {\n");
        for (number, function) in functions.iter().enumerate() {
            if starts_with_any(&function.0, lacking) {
                continue;
            }
            text += &usage(number, function);
            if function.1.is_some() {
                kernel += &format!("*kept++ = (void *)f{number};\n");
            }
        }
        project.write("k.hip", text + &kernel + "}\n");
        project.build(&format!("k.hip -t {target} -- -O0 -w"));
    }
}
