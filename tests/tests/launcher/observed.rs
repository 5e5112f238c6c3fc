//! A compile is judged by what it was seen to do, and not by what its text might do.

use hipkiln_tests::{DEVICE_VARIABLE, Project};

use super::{LINE, as_plain};

const ONE: &str = "--offload-arch=gfx90a k.hip";

fn with_source(text: &str) -> Project {
    Project::with(&[("k.hip", &format!("{text}\n{DEVICE_VARIABLE}"))])
}

#[test]
fn a_macro_around_has_include_hits_until_its_header_appears() {
    for wrapper in [
        "#define HAS(x) __has_include(x)",
        "#define HAS __has_include",
    ] {
        let project = with_source(&format!("{wrapper}\n#if HAS(<late.h>)\nint late;\n#endif"));
        project.write("inc/other.h", "");
        let arguments = format!("-Iinc {ONE}");
        as_plain(&project, &arguments);
        assert!(as_plain(&project, &arguments).all_cached());
        project.write("inc/late.h", "");
        assert!(!as_plain(&project, &arguments).all_cached());
    }
}

#[test]
fn a_date_that_is_never_expanded_hits() {
    let project = with_source("#define BUILT __DATE__ \" \" __TIME__");
    as_plain(&project, ONE);
    assert!(as_plain(&project, ONE).all_cached());
}

#[test]
fn a_date_that_is_fixed_hits_until_it_is_changed() {
    let mut project = with_source("extern const char built[] = __DATE__;");
    project.env.insert("SOURCE_DATE_EPOCH", "1700000000".into());
    as_plain(&project, ONE);
    assert!(as_plain(&project, ONE).all_cached());
    project.env.insert("SOURCE_DATE_EPOCH", "1800000000".into());
    assert!(!as_plain(&project, ONE).all_cached());
}

#[test]
fn a_time_is_noticed_although_warnings_are_off() {
    let project =
        with_source("#define JOIN(a, b) a##b\nextern const char built[] = JOIN(__TI, ME__);");
    for _ in 0..2 {
        let ran = project.journalled(&format!("hipkiln cc {LINE} -w {ONE}"));
        assert!(!ran.says(0, &["date or time"]).all_cached());
    }
}

#[test]
fn a_file_that_pasted_assembly_includes_is_an_input() {
    let project = with_source(
        "#define S(x) #x\n#define T(x) S(x)\n#define J(a, b) a##b\nasm(\".data\\n.\" T(J(inc, bin)) \" \\\"data\\\"\");",
    );
    for content in ["first", "other"] {
        project.write("data", content);
        assert!(!as_plain(&project, ONE).all_cached());
    }
    assert!(as_plain(&project, ONE).all_cached());
}

#[test]
fn a_file_that_an_unknown_option_reads_is_an_input() {
    let project = with_source("int f(int *p) { return *p; }");
    let arguments =
        format!("-Xarch_host -fsanitize=null -Xarch_host -fsanitize-ignorelist=list {ONE}");
    for content in ["fun:g\n", "fun:*\n"] {
        project.write("list", content);
        assert!(!as_plain(&project, &arguments).all_cached());
    }
    assert!(as_plain(&project, &arguments).all_cached());
}

#[test]
fn a_header_behind_an_overlay_is_an_input() {
    let project = with_source("#include \"virtual.h\"");
    let folder = project.path("").display().to_string();
    let overlay = serde_json::json!({"version": 0, "roots": [{"type": "file",
        "name": format!("{folder}virtual.h"), "external-contents": format!("{folder}real.h")}]});
    project.write("overlay", overlay.to_string());
    for content in ["int first;", "int other;"] {
        project.write("real.h", content);
        as_plain(&project, &format!("-ivfsoverlay overlay {ONE}"));
    }
}

mod full {
    use super::*;

    /// Nothing below a tracer can be traced again.
    const TRACED: &str = "strace -f -e trace=none -o /dev/null";

    #[test]
    fn below_a_debugger_a_compile_is_keyed_on_its_preprocessors_output() {
        let project = with_source("#if __has_include(\"late.h\")\nint late;\n#endif");
        let line = format!("{TRACED} hipkiln cc {LINE} {ONE}");
        project
            .sh(&line)
            .says(0, &["keyed on its preprocessor's output"]);
        let again = project.journalled(&line).ok();
        assert!(
            again
                .jobs()
                .iter()
                .all(|job| job["kind"] != "compile" || job["cached"] == true)
        );

        project.write("late.h", "");
        project
            .sh(&format!(
                "{line} && {LINE} {ONE} -o plain.o && cmp k.o plain.o"
            ))
            .ok();
    }

    #[test]
    fn a_line_that_is_not_cached_goes_to_the_projects_ccache() {
        let project = with_source("extern const char built[] = __DATE__;").with_build_tools();
        let line = format!("CCACHE_SLOPPINESS=time_macros hipkiln cc ccache {LINE} -x hip {ONE}");
        let ran = project
            .sh(&format!(
                "{line} && {line} && {line} && ccache --print-stats"
            ))
            .ok();
        assert!(ran.out.contains("direct_cache_hit\t1"), "{}", ran.out);
    }
}
