//! Input that is huge or never ends gives an error, within 2 GB of address space.

use hipkiln_tests::{Project, Ran, repo};

const NO_MEMORY: &str = "more than this process may have";

/// `timeout` only turns a hang into a failure. In `line`, `$H` is the program.
fn capped(project: &Project, line: &str) -> Ran {
    let data = repo().join("tests/data");
    project.sh(&format!(
        "ulimit -v 2000000; export HIPKILN_BACKEND=host; H='timeout 300 hipkiln' DATA='{}'; {line}",
        data.display()
    ))
}

fn load_manifest(text: &str) -> Ran {
    let project = Project::stand_in("");
    project.write("kiln.toml", text);
    capped(&project, "$H plan --no-sample -t gfx90a")
}

const MODULE: &str = "[[module]]\nsource = 'k.hip'\n";

fn numbers(count: usize) -> String {
    format!("{:?}", (0..count).collect::<Vec<_>>())
}

#[test]
fn a_small_manifest_that_expands_too_far_is_refused() {
    let long = "x".repeat(100_000);
    let many = numbers(1000);
    let long_value = format!(
        "{MODULE}name = 'k{{A}}_{{B}}'\nvariants = {{ A = {many}, B = {many}, C = ['{long}'] }}"
    );
    load_manifest(&long_value).says(2, &["kiln.toml:1", "over the limit of 8.0 GiB"]);

    let long_name = format!(
        "{MODULE}name = '{}'\nvariants = {{ A = ['{long}'] }}",
        "{A}".repeat(40_000)
    );
    load_manifest(&long_name).says(2, &[NO_MEMORY]);

    let mut shared_flags = format!("flags = ['-DA={long}']\n");
    for number in 0..30_000 {
        shared_flags += &format!("{MODULE}name = 'k{number}'\n");
    }
    load_manifest(&shared_flags).says(2, &[NO_MEMORY]);

    let names: String = (0..2000)
        .map(|number| format!("variants.N{number} = [1]\n"))
        .collect();
    load_manifest(&format!("{MODULE}{names}")).says(2, &["kiln.toml:1003", "more than 1000 names"]);
}

#[test]
fn a_device_that_never_ends_is_refused_by_its_start() {
    let project = Project::default();
    for (command, status, cause) in [
        ("report", 1, "not a report"),
        ("inspect", 1, "not a code object"),
        ("watch", 2, "neither a folder nor a plain file"),
        ("hamming -o out.npz", 1, "not text"),
        ("ecal -o out", 1, "not a .npy file"),
        ("scale-fit", 1, "not an MTZ file"),
    ] {
        capped(&project, &format!("$H {command} /dev/zero")).says(status, &["/dev/zero", cause]);
    }
}

#[test]
fn a_pipe_gives_what_the_file_does() {
    let project = Project::default();
    // The padding takes these past the part that is read first.
    project
        .sh(&format!(
            "cp '{}'/tests/data/released/{{run.json,saxpy.hipfb}} . && truncate -s 3M saxpy.hipfb &&
             sed 's/^{{//' run.json | cat <(printf '{{%3000000s') - >padded.json",
            repo().display()
        ))
        .ok();
    for (command, file) in [
        ("report", "padded.json"),
        ("inspect", "saxpy.hipfb"),
        ("hamming -o out.npz", "\"$DATA\"/hamming/wu3k.txt"),
        ("scale-fit --mode free", "\"$DATA\"/scale-fit/5e5z.mtz"),
    ] {
        let direct = capped(&project, &format!("$H {command} {file}")).ok().out;
        let piped = capped(&project, &format!("cat {file} | $H {command} /dev/stdin"))
            .ok()
            .out;
        assert!(
            !direct.is_empty() && piped == direct,
            "{command}:\n{direct}\n{piped}"
        );
    }
}

mod full {
    use super::*;

    #[test]
    fn a_manifest_of_too_many_values_or_tables_is_refused() {
        let values = |count| format!("{MODULE}variants = {{ N = [{}] }}", "1,".repeat(count));
        load_manifest(&values(20_000_000)).says(2, &["kiln.toml", "more than 10000000 values"]);
        load_manifest(&values(9_000_000)).says(2, &["kiln.toml", NO_MEMORY]);
        load_manifest(&format!("targets = [{}]", "{a.a.a=1},".repeat(800_000)))
            .says(2, &[NO_MEMORY]);
        capped(&Project::default(), "$H plan -f /dev/zero").says(2, &["over the limit of 128 MiB"]);
    }

    #[test]
    fn large_manifests_within_the_limits_load() {
        let mut listed = String::new();
        for number in 0..100_000 {
            listed += &format!(
                "{MODULE}name = 'k{number}'\nflags = ['-DN={number}', '-O2']\nvariants = {{ M = [1] }}\n"
            );
        }
        assert!(load_manifest(&listed).ok().out.contains("and 99980 more"));

        // The mistake is found only once the million modules before it are held.
        let many = numbers(1000);
        let product =
            format!("{MODULE}variants = {{ A = {many}, B = {many} }}\n{MODULE}name = 'k_999_999'");
        load_manifest(&product).says(2, &["two modules are named `k_999_999`"]);
    }

    #[test]
    fn a_pipe_that_starts_well_but_never_ends_is_refused() {
        let project = Project::default();
        let endless = "goes on past 1.0 GiB";
        let letters = format!("yes {}", "A".repeat(1000));
        let hamming = "hamming -o out.npz";
        for (start, rest, command, cause) in [
            ("{", "cat /dev/zero", "report", endless),
            ("\\177ELF", "cat /dev/zero", "inspect", endless),
            ("MTZ ", "cat /dev/zero", "scale-fit", endless),
            ("\\377\\376", "cat /dev/zero", hamming, "not text"),
            (
                "CAS\\n",
                "tr '\\0' A </dev/zero",
                hamming,
                "line 2 is over the limit of 16 MiB",
            ),
            (
                ">a\\n",
                &letters,
                hamming,
                "the sequence after line 1 is over the limit",
            ),
            (
                "id,cdr3\\n1,CAS\\n2,\"",
                &letters,
                hamming,
                "the row at line 3 is over the limit",
            ),
            (
                "id,cdr3\\n1,CAS\\n",
                "yes ''",
                hamming,
                "the run of empty lines",
            ),
            ("", &letters, hamming, NO_MEMORY),
        ] {
            capped(
                &project,
                &format!("{{ printf '{start}'; {rest}; }} | $H {command} /dev/stdin"),
            )
            .says(1, &["cannot read /dev/stdin", cause]);
        }
    }

    #[test]
    fn a_file_that_memory_cannot_hold_is_refused() {
        let jobs = "{},".repeat(12_000_000);
        let report =
            format!(r#"{{"version":1,"wall_seconds":1,"cpu_seconds":1,"jobs":[{jobs}{{}}]}}"#);
        let project = Project::with(&[("many.json", &report), ("sparse.json", "{")]);
        project.sh("truncate -s 3G sparse.json").ok();
        capped(&project, "$H report many.json").says(1, &["many.json", NO_MEMORY]);
        capped(&project, "$H report sparse.json").says(1, &["sparse.json", NO_MEMORY]);
        capped(&project, "$H watch sparse.json").says(1, &["sparse.json is not a journal"]);
    }
}
