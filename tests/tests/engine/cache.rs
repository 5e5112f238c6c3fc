//! The cache as a store: shared, limited, damaged, moved.

use std::process::Stdio;

use hipkiln_tests::{Project, wait_until};
use serde_json::Value;

fn stats(project: &Project, action: &str) -> Value {
    project
        .sh(&format!("hipkiln cache {action} --json"))
        .ok()
        .json()
}

#[test]
fn damage_is_a_miss() {
    let project = Project::stand_in("N = [1, 2], PAD = [20000]");
    project.build("-t gfx90a -o good");
    for damage in [
        "truncate -s -1 $f",
        ": >$f",
        "printf @ | dd of=$f bs=1 seek=20 conv=notrunc",
        "cp $first $f; first=$f.old",
    ] {
        for area in ["records", "blobs"] {
            let each = format!(
                "first=k.hip; for f in ../cache/*/{area}/*/*; do cp $f $f.old; {damage}; done; rm ../cache/*/*/*/*.old"
            );
            project.sh(&format!("{each}; rm -rf kernels")).ok();
            assert_eq!(
                project.build("-t gfx90a").ran("compile").len(),
                2,
                "{area}: {damage}"
            );
            project.sh("diff -r good kernels && rm -r kernels").ok();
            assert!(project.build("-t gfx90a").all_cached());
        }
    }
}

#[test]
fn verify_finds_damage() {
    let project = Project::stand_in("N = [1, 2], PAD = [20000]");
    project.build("-t gfx90a");
    project.sh("truncate -s -1 ../cache/*/blobs/*/*").ok();
    project
        .sh("hipkiln cache verify")
        .says(1, &["the cache was damaged"]);
    assert_eq!(stats(&project, "verify")["damaged"], serde_json::json!([]));
}

#[test]
fn what_was_used_longest_ago_is_evicted() {
    let mut project = Project::stand_in("N = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10], PAD = [12000]");
    project.build("-t gfx90a");
    let one = stats(&project, "stats")["bytes"].as_u64().unwrap();
    project.build("-t gfx942");
    project
        .sh("sleep 0.05; rm -r kernels; hipkiln build -t gfx90a")
        .ok();
    project
        .env
        .insert("HIPKILN_CACHE_SIZE", (one * 5 / 2).to_string());
    project.build("-t gfx1100");
    assert!(stats(&project, "stats")["bytes"].as_u64().unwrap() <= one * 5 / 2);
    assert!(project.build("-t gfx90a,gfx1100").all_cached());
    assert!(!project.build("-t gfx942").all_cached());

    assert!((1..=40 << 10).contains(&stats(&project, "trim 40K")["bytes"].as_u64().unwrap()));
    project.write("../cache/mine.txt", "kept");
    assert_eq!(stats(&project, "clear")["files"], 0);
    assert_eq!(project.text("../cache/mine.txt"), "kept");
}

#[test]
fn no_cache_means_that_none_is_touched() {
    let project = Project::stand_in("N = [1]");
    for _ in 0..2 {
        assert_eq!(
            project.build("-t gfx90a --no-cache").ran("compile").len(),
            1
        );
    }
    assert_eq!(
        project.sh("ls -A kernels ../cache").out,
        "kernels:\n.hipkiln-outputs\nk1\nk1.hipfb\n"
    );
}

#[test]
fn builds_that_share_a_cache_agree_even_while_it_is_trimmed() {
    let project = Project::stand_in(&format!("N = {:?}", (0..60).collect::<Vec<_>>()));
    let start = |out: &str| {
        project
            .command("hipkiln")
            .args(["build", "-q", "-t", "gfx90a,gfx942", "-o", out])
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let builds = ["a", "b", "c", "a"].map(start);
    project
        .sh("for i in 1 2 3 4 5 6; do hipkiln cache trim 100K || exit; done")
        .ok();
    for build in builds {
        project.ended(build.wait_with_output().unwrap()).ok();
    }
    project.build("-t gfx90a,gfx942 -o d --no-cache");
    project
        .sh("diff -r a d && diff -r b d && diff -r c d && hipkiln cache verify")
        .ok();
}

#[test]
fn a_second_build_into_one_folder_waits_its_turn() {
    let project = Project::stand_in("N = [1], GATE = ['open']");
    let first = project.start_build();
    wait_until(|| project.started() == 1);
    let mut second = project
        .command("sh")
        .args(["-c", "hipkiln build -t gfx90a 2>said"])
        .spawn()
        .unwrap();
    wait_until(|| project.text("said").contains("waiting for another build"));
    project.write("open", "");
    assert!(first.wait_with_output().unwrap().status.success() && second.wait().unwrap().success());
    assert_eq!(project.started(), 1);
}

#[test]
fn another_checkout_hits_unless_the_output_could_hold_its_path() {
    let project = Project::default();
    for checkout in ["one", "two"] {
        project.write(
            format!("{checkout}/k.hip"),
            "#include <n.h>\n__attribute__((global)) void k(const char **x) { *x = __FILE__; }",
        );
        project.write(format!("{checkout}/inc/n.h"), "");
        project.write(
            format!("{checkout}/kiln.toml"),
            "flags = ['-Iinc']\n[[module]]\nsource = 'k.hip'\n",
        );
    }
    for (arguments, hits) in [
        ("k.hip -- -Iinc", true),
        ("-f $PWD/kiln.toml -- -O2", true),
        ("k.hip -- -Iinc -g", false),
        ("$PWD/k.hip -- -Iinc", false),
    ] {
        let build = |checkout| {
            project
                .sh(&format!(
                    "cd {checkout}; hipkiln build -t gfx90a {arguments} -nogpuinc"
                ))
                .ok()
        };
        build("one");
        assert_eq!(build("two").all_cached(), hits, "{arguments}");
        assert_eq!(
            project.text("two/kernels/k/gfx90a.co").contains("work/two"),
            !hits
        );
    }
    project.write("two/inc/n.h", "#error only here");
    project
        .sh("cd two; hipkiln build -t gfx90a k.hip -- -Iinc -nogpuinc")
        .says(1, &["only here"]);
}
