//! Pruning for the shapes in a workload's logs.

use hipkiln_tests::Project;

use super::{BF16, F16, MAP, Row, Solution, json, list, names, simple};

/// The same call of 4096 by 512 by 4096 in bf16, in each form of log.
const LOGS: [&str; 5] = [
    "hipblaslt-bench --api_method c -m 4096 -n 512 -k 4096 --lda 4096  --alpha 1.000000 --transA T \
     --transB N --batch_count 1  --a_type bf16_r --b_type bf16_r --c_type bf16_r --d_type bf16_r \
     --compute_type f32_r --solution_index 67003 --activation_type none --any_stride --iters 0 \n",
    "- { function: matmul, M: 4096, N: 512, K: 4096, transA: T, transB: N, batch_count: 1, \
     gradient: false, use_e: false, a_type: bf16_r, b_type: bf16_r, d_type: bf16_r, call_count: 2 }\n",
    "- { function: matmul, M: 4096, N: 512, K: 4096, transA: T, transB: N, batch_count: 1, \
     a_type: bf16_r, b_type: bf16_r, d_type: bf16_r, solution_index: 67003, \
     solution_Name: Cijk_Alik_Bljk_BBS_MT160x128x64, kernel_name: Cijk_Alik_Bljk, call_count: 2 }\n",
    "./rocblas-bench -f gemm_ex --transposeA T --transposeB N -m 4096 -n 512 -k 4096 --alpha -1 \
     --a_type bf16_r --b_type bf16_r --c_type bf16_r --d_type bf16_r --compute_type f32_r\n",
    "- { rocblas_function: \"rocblas_gemm_ex\", a_type: \"bf16_r\", b_type: \"bf16_r\", \
     d_type: \"bf16_r\", transA: 'T', transB: 'N', M: 4096, N: 512, K: 4096, call_count: 1 }\n",
];

const EVEN: &str = "AssertFree0ElementMultiple: 2";

const SOLUTIONS: [Solution; 7] = [
    (10, EVEN),
    (11, "AssertFree0ElementMultiple: 3"),
    (12, "AssertFree0ElementMultiple: 2\nGlobalSplitU: 4"),
    (13, EVEN),
    (14, ""),
    (15, ""),
    (12, "AssertFree0ElementMultiple: 2\nGlobalSplitU: 8"),
];

const ROWS: [Row; 9] = [
    // It is the nearest, but the search rounds M up.
    ([4095, 512, 1, 4096], 0),
    // It refuses the size.
    ([8192, 512, 1, 4096], 1),
    // The choice if there is workspace, and the choice if there is none.
    ([8192, 512, 1, 5000], 2),
    ([8192, 512, 1, 1000], 3),
    ([8192, 512, 1, 9000], 0),
    // These serve any size, and the second wins more rows.
    ([16, 16, 1, 16], 4),
    ([32, 32, 1, 32], 5),
    ([64, 64, 1, 64], 5),
    // It has the kernel of the first choice.
    ([64, 64, 1, 9000], 6),
];

#[test]
fn every_form_of_log_thins_a_grid_to_its_choices_with_a_fallback() {
    let project = Project::with(&[(
        "in/g.yaml",
        &list("gfx90a", BF16, &SOLUTIONS, &ROWS, "GridBased"),
    )]);
    let kept = [2, 3, 5, 6].map(|index| SOLUTIONS[index]);
    let rows = [(2, 0), (3, 1), (6, 2), (7, 2), (8, 3)].map(|(row, index)| (ROWS[row].0, index));
    for log in LOGS {
        project.write("log", log);
        let summary = json(&project, "in --shapes log -o out");
        assert_eq!(
            project.text("out/g.yaml"),
            list("gfx90a", BF16, &kept, &rows, "GridBased")
        );
        assert_eq!(
            [&summary["before"]["kernels"], &summary["after"]["kernels"]],
            [6, 3]
        );
        assert!(
            summary["losses"][0]
                .as_str()
                .unwrap()
                .contains("may run much slower")
        );
    }
}

#[test]
fn classic_logic_keeps_the_nearest_row() {
    let project = Project::with(&[
        ("in/g.yaml", &list("gfx90a", BF16, &SOLUTIONS, &ROWS, "")),
        ("log", LOGS[3]),
    ]);
    project.sh("hipkiln logic in --shapes log -o out").ok();
    let rows = [(0, 0), (4, 0), (6, 1), (7, 1)].map(|(row, index)| (ROWS[row].0, index));
    let expected = list("gfx90a", BF16, &[SOLUTIONS[0], SOLUTIONS[5]], &rows, "");
    assert_eq!(project.text("out/g.yaml"), expected);
}

#[test]
fn the_map_format_is_thinned_with_its_defaults() {
    let project = Project::with(&[("in/m.yaml", MAP), ("log", LOGS[1])]);
    project.sh("hipkiln logic in --shapes log -o out").ok();
    let expected = MAP
        .replace("- - [64, 64, 1, 64]\n  - [0, 0.0]\n", "")
        .replace("- SolutionIndex: 0\n  MacroTile0: 16\n", "")
        .replace("[1, 0.0]", "[0, 0.0]")
        .replace("[2, 0.0]", "[1, 0.0]")
        .replace("Index: 1", "Index: 0")
        .replace("Index: 2", "Index: 1");
    assert_eq!(project.text("out/m.yaml"), expected);
}

#[test]
fn a_file_that_no_call_reaches_keeps_a_kernel_for_all_that_it_served() {
    let solutions = [
        (1, "AssertFree0ElementMultiple: 4"),
        (2, EVEN),
        (3, "AssertFree0ElementMultiple: 3"),
    ];
    let rows = [([4, 4, 1, 4], 0), ([2, 2, 1, 2], 1), ([3, 3, 1, 3], 2)];
    let project = Project::with(&[
        (
            "in/half.yaml",
            &list("gfx90a", F16, &solutions, &rows, "GridBased"),
        ),
        (
            "in/exact.yaml",
            &simple("gfx90a", BF16, &[1, 2, 3], "Equality"),
        ),
        ("in/free.yaml", &simple("gfx90a", BF16, &[4, 5], "FreeSize")),
        ("one", LOGS[0]),
        ("two", &LOGS[0].replace("4096", "2").replace("512", "2")),
    ]);
    assert_eq!(
        json(&project, "in --shapes one --shapes <(cat two two) -o out")["choices"]["shapes"],
        2
    );
    let rows = [([2, 2, 1, 2], 0), ([3, 3, 1, 3], 1)];
    assert_eq!(
        project.text("out/half.yaml"),
        list("gfx90a", F16, &solutions[1..], &rows, "GridBased")
    );
    assert_eq!(
        project.text("out/exact.yaml"),
        simple("gfx90a", BF16, &[2], "Equality")
    );
    assert_eq!(
        project.text("out/free.yaml"),
        simple("gfx90a", BF16, &[4], "FreeSize")
    );

    let ran = project.sh("hipkiln logic in --types f16 --shapes one -o out");
    ran.says(
        0,
        &["the logs have calls for which no logic is left: bf16 to bf16 (TN)"],
    );
    assert_eq!(names(&project, "out"), "half.yaml");
}

#[test]
fn other_lines_of_a_log_are_counted() {
    let project = Project::with(&[
        ("in/m.yaml", MAP),
        (
            "mixed",
            &format!("epoch 1\n3: {}./rocblas-bench -f axpy -n 5\n", LOGS[0]),
        ),
    ]);
    project
        .sh("hipkiln logic in --shapes mixed")
        .says(0, &["not multiplications: 2"]);
}

#[test]
fn a_bad_log_is_refused() {
    let project = Project::with(&[
        ("in/m.yaml", MAP),
        ("cut", &format!("{}{}", LOGS[1], &LOGS[1][..60])),
        ("trace", "rocblas_sgemm,N,N,1,2,3\n"),
    ]);
    for (log, said) in [
        ("cut", "log cut: line 2: the call has no closing brace"),
        ("trace", "ROCBLAS_LAYER=2 or 4"),
        ("missing", "log missing: No such file"),
        ("/dev/zero", "line 1 does not end"),
    ] {
        project
            .sh(&format!("hipkiln logic in --shapes {log} -o out"))
            .says(1, &[said]);
    }
    assert!(!project.path("out").exists());
}

#[test]
fn calls_and_logic_of_few_bits_have_their_types() {
    let four_bits = BF16.replacen('7', "21", 1);
    let call = |name: &str| {
        LOGS[0].replace(
            "_type bf16_r --b_type bf16_r",
            &format!("_type {name} --b_type {name}"),
        )
    };
    let log = ["f4_r", "f6_r", "bf6_r", "f2_r"].map(call).concat();
    let project = Project::with(&[
        (
            "in/bf16.yaml",
            &simple("gfx950", BF16, &[16, 4096], "GridBased"),
        ),
        (
            "in/f4.yaml",
            &simple("gfx950", &four_bits, &[16, 4096], "GridBased"),
        ),
        ("log", &log),
    ]);
    let kept = |options: &str| {
        project
            .sh(&format!("hipkiln logic in {options} -o out"))
            .ok();
        project.sh("grep -c MacroTile0 -H out/*").out
    };
    assert_eq!(kept("--types bf16"), "out/bf16.yaml:2\n");
    assert_eq!(kept("--types f4"), "out/f4.yaml:2\n");
    assert!(!kept("--shapes log").contains(":2"));
    assert!(project.text("out/f4.yaml").contains("MacroTile0: 4096"));
}
