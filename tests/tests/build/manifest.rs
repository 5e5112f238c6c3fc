//! `kiln.toml`: variants, subsets, assembly, generators and mistakes.

use hipkiln::{Backend, Device, Grid};
use hipkiln_object::CodeObject;
use hipkiln_tests::{Project, repo};

const BARE: &str = "extern \"C\" __attribute__((global)) void NAME() {}\n";

fn example(name: &str) -> Project {
    let project = Project::default();
    project
        .sh(&format!("cp -r '{}'/examples/{name}/* .", repo().display()))
        .ok();
    project
}

#[test]
fn each_module_is_built_as_its_table_says() {
    let manifest = "targets = ['gfx90a:xnack-', 'gfx1100']\nflags = ['-nogpuinc']\n\
        [[module]]\nsource = 'k.hip'\nname = '{NAME}_{W}'\nvariants = { NAME = ['a', 'b'], W = [1, 2] }\nonly = ['gfx90a']\n\
        [[module]]\nsource = 'k.hip'\nname = 'rdna'\nflags = ['-Iinc', '-include', 'n.h']\nonly = ['gfx1*']\n\
        [[module]]\nsource = 'k.hip'\nname = 'never'\nonly = []\n\
        [[module]]\nsource = 'data.s'\nvariants = { LETTER = [81] }\nonly = ['gfx1100']\n";
    let project = Project::with(&[
        ("lib/kiln.toml", manifest),
        ("lib/k.hip", BARE),
        ("lib/inc/n.h", "#define NAME forced"),
        ("lib/data.s", ".rodata\n.fill 9, 1, LETTER\n"),
    ]);
    let ran = project
        .build("-f lib/kiln.toml")
        .says(0, &["k.hip suits none of the targets"]);
    assert_eq!(
        ran.ran("compile"),
        [
            "a_1 gfx90a:xnack-",
            "a_2 gfx90a:xnack-",
            "b_1 gfx90a:xnack-",
            "b_2 gfx90a:xnack-",
            "rdna gfx1100"
        ]
    );
    assert_eq!(project.kernels_in("kernels/b_2/gfx90a-xnack-.co"), ["b"]);
    assert_eq!(project.kernels_in("kernels/rdna/gfx1100.co"), ["forced"]);
    assert!(
        project
            .text("kernels/data_81/gfx1100.co")
            .contains("QQQQQQQQQ")
    );

    let outside = project
        .sh("GPU_TARGETS=gfx1101 hipkiln build -f lib/kiln.toml")
        .ok();
    assert_eq!(outside.ran("compile"), ["rdna gfx1101"]);
    assert_eq!(
        project
            .sh("find kernels -type f ! -name .hipkiln-outputs | sort")
            .out,
        "kernels/rdna.hipfb\nkernels/rdna/gfx1101.co\n"
    );
    project
        .sh("hipkiln build lib/data.s -t host")
        .says(2, &["is AMDGPU assembly"]);
}

#[test]
fn merged_targets_are_fewer_compiles() {
    let project = Project::with(&[("k.hip", BARE)]);
    assert_eq!(
        project
            .build("k.hip -t all -- -nogpuinc")
            .ran("compile")
            .len(),
        9
    );
    let seven = project.build("k.hip -t all --merge-targets -- -nogpuinc");
    assert_eq!(
        seven
            .says(0, &["merged gfx90a:xnack+, gfx90a:xnack- into gfx90a"])
            .ran("compile"),
        ["k gfx908", "k gfx90a"]
    );
    let five = project.build("k.hip -t all --merge-targets=generic -- -nogpuinc");
    assert_eq!(
        five.says(0, &["into gfx11-generic, which needs ROCm 6.4"])
            .jobs()
            .len(),
        5
    );
    for (target, version) in [("gfx12-generic", 6), ("gfx942", 4)] {
        let code = CodeObject::parse(&project.read(format!("kernels/k/{target}.co"))).unwrap();
        assert_eq!(
            (code.target.to_string(), code.version),
            (target.into(), version)
        );
    }
}

#[test]
fn generated_hip_files_become_one_module() {
    let script =
        "for n in a b; do printf '#include <k.h>\\nKERNEL(%s)\\n' $n$SUFFIX >$1/$n.hip; done";
    let header = "#include <hip/hip_runtime.h>\n#define KERNEL(name) extern \"C\" __global__ void name() {}\n";
    let manifest = "[[module]]\nname = 'm'\ngenerate = ['sh', 'gen.sh', '{out}']\nenv = ['SUFFIX']\nflags = ['-Iinc']\n";
    let mut project = Project::with(&[
        ("gen.sh", script),
        ("inc/k.h", header),
        ("kiln.toml", manifest),
    ]);
    for suffix in ["1", "2"] {
        project.env.insert("SUFFIX", suffix.into());
        project.build("-t gfx90a,host");
        for target in ["gfx90a", "host"] {
            assert_eq!(
                project.kernels_in(format!("kernels/m/{target}.co")),
                ["a", "b"].map(|name| format!("{name}{suffix}"))
            );
        }
    }
    assert!(project.build("-t gfx90a,host").all_cached());
    project.edit_slyly("gen.sh", "a b", "a c");
    project.build("-t gfx90a");
    assert_eq!(project.kernels_in("kernels/m/gfx90a.co"), ["a2", "c2"]);
}

#[test]
fn a_mistake_is_reported_with_its_line() {
    let project = Project::with(&[("k.hip", "")]);
    for (lines, line, message) in [
        ("source = 'k.hip\n", 3, ""),
        ("source = 'k.hip'\nflag = []", 4, "unknown field `flag`"),
        ("source = 'k.hip'\nflags = '-O2'", 4, "expected a sequence"),
        ("source = 'gone.hip'", 3, "cannot read the source gone.hip"),
        ("name = 'x'", 2, "one of `source`, `sources` and `generate`"),
        ("source = 'k.hip'\nname = '../x'", 4, "cannot name a module"),
        (
            "source = 'k.hip'\nname = '{V}'\nvariants = { V = ['a/b'] }",
            4,
            "cannot name a module",
        ),
        (
            "source = 'k.hip'\nname = 'k{M}'\nvariants = { N = [1] }",
            4,
            "`{M}` means nothing here; use {N}",
        ),
        (
            "source = 'k.hip'\nname = 'k'\nvariants = { N = [1, 2] }",
            4,
            "tell them apart with {N}",
        ),
        (
            "source = 'k.hip'\n\nvariants = { N = [] }",
            5,
            "`N` needs a list",
        ),
        (
            "source = 'k.hip'\nvariants = { 'a b' = [1] }",
            4,
            "cannot name a variant",
        ),
        (
            "source = 'k.hip'\nonly = ['gfx9*',\n'mi250']",
            5,
            "`mi250` matches no target",
        ),
        (
            "source = 'k.hip'\nflags = ['-o', 'x']",
            4,
            "drop the flag `-o`",
        ),
        (
            "source = 'k.hip'\ninputs = ['k.hip']",
            4,
            "is for `generate`",
        ),
        ("name = 'g'\ngenerate = ['true']", 4, "`{out}`"),
        (
            "name = 'g'\ngenerate = ['true', '{out}', '{arch}']",
            4,
            "`{arch}` means nothing",
        ),
        (
            "name = 'g'\ngenerate = ['true', '{out}']\ninputs = ['*.yaml']",
            5,
            "matches no file",
        ),
        (
            "source = 'k.hip'\n[[module]]\nsource = 'k.hip'",
            4,
            "two modules are named `k`",
        ),
    ] {
        project.write(
            "kiln.toml",
            format!("targets = ['gfx90a']\n[[module]]\n{lines}\n"),
        );
        project
            .sh("hipkiln build")
            .says(2, &[&format!("kiln.toml:{line}: "), message]);
    }
    project.write(
        "kiln.toml",
        "\u{feff}\r\ntargets = ['mi250']\r\n[[module]]\r\nsource = 'k.hip'\r\n",
    );
    project
        .sh("hipkiln build")
        .says(2, &["kiln.toml:2: `mi250` is not a target"]);
    let huge: String = ('A'..='Z')
        .map(|name| format!("{name} = [0, 1, 2, 3, 4, 5, 6, 7, 8]\n"))
        .collect();
    project.write(
        "kiln.toml",
        format!("[[module]]\nsource = 'k.hip'\n[module.variants]\n{huge}"),
    );
    project
        .sh("hipkiln build")
        .says(2, &["kiln.toml:1: the variants make more than"]);
}

/// Small whole numbers make every sum exact, in either type.
fn check_gemm<T: bytemuck::Pod + hipkiln::Argument + From<i16> + PartialEq>(
    device: &Device,
    file: &std::path::Path,
    tile: [u32; 2],
) {
    let m = 70u32;
    let n = 83u32;
    let k = 21u32;
    let matrix = |size: u32, step: u32| {
        (0..size)
            .map(|i| (i * step % 7) as i16 - 3)
            .collect::<Vec<_>>()
    };
    let a = matrix(m * k, 1);
    let b = matrix(k * n, 3);
    let c = matrix(m * n, 5);
    let element = |i: u32| {
        let sum: i16 = (0..k)
            .map(|s| a[(i / n * k + s) as usize] * b[(s * n + i % n) as usize])
            .sum();
        T::from(2 * sum - c[i as usize])
    };
    let upload = |values: &[i16]| {
        device
            .upload(
                &values
                    .iter()
                    .map(|&value| T::from(value))
                    .collect::<Vec<_>>(),
            )
            .unwrap()
    };
    let left = upload(&a);
    let right = upload(&b);
    let mut result = upload(&c);
    let grid = Grid::new([n.div_ceil(tile[1]), m.div_ceil(tile[0])], [16, 16]);
    // SAFETY: this is the example's kernel, and the buffers have the sizes that it is told.
    unsafe {
        let gemm = device.load_file(file).unwrap().kernel("gemm").unwrap();
        gemm.launch(
            grid,
            (m, n, k, T::from(2), &left, &right, T::from(-1), &mut result),
        )
        .unwrap();
    }
    assert!(
        result.to_vec().unwrap() == (0..m * n).map(element).collect::<Vec<_>>(),
        "{}",
        file.display()
    );
}

mod full {
    use super::*;

    #[test]
    fn a_generator_runs_again_only_for_another_target_or_other_inputs() {
        let project = example("assembly");
        let arguments = "-t gfx90a:xnack-,gfx1100,gfx1201,gfx803";
        let cold = project.build(arguments);
        assert_eq!(
            cold.ran("generate"),
            ["ramps gfx1100", "ramps gfx1201", "ramps gfx90a:xnack-"]
        );
        assert_eq!(
            (cold.ran("assemble").len(), cold.ran("link").len()),
            (12, 3)
        );
        let all = ["ramp_by_1", "ramp_by_1000", "ramp_by_2", "ramp_by_3"];
        assert_eq!(project.kernels_in("kernels/ramps/gfx1201.co"), all);
        assert!(project.build(arguments).all_cached());
        assert!(
            project
                .build(&format!("{arguments} -o ../elsewhere"))
                .all_cached()
        );
        project.sh("diff -r kernels ../elsewhere").ok();

        project.write("logic/new.json", "{\"ramp_by_7\": 7}");
        let more = project.build("-t gfx1100");
        assert_eq!(
            [more.ran("generate"), more.ran("assemble"), more.ran("link")],
            [["ramps gfx1100"]; 3]
        );
        project.sh("rm logic/{new,large}.json").ok();
        project.edit_slyly("logic/small.json", "by_3", "by_9");
        project.build("-t gfx1100");
        assert_eq!(
            project.kernels_in("kernels/ramps/gfx1100.co"),
            ["ramp_by_1", "ramp_by_2", "ramp_by_9"]
        );

        project.write("logic/small.json", "{");
        project
            .sh("hipkiln build -t gfx1100")
            .says(1, &["ramps failed for gfx1100", "JSONDecodeError"]);
        assert!(!project.path("kernels/ramps.hipfb").exists());
    }

    #[test]
    fn every_variant_of_the_gemm_example_is_right_on_the_host() {
        let project = example("gemm");
        let modules = project.build("-t host").ran("compile");
        assert_eq!(modules.len(), 64);
        let device = Device::open(Backend::Host, 0).unwrap();
        for module in modules.iter().map(|job| job.trim_end_matches(" host")) {
            let words: Vec<&str> = module.split(['_', 'x']).collect();
            let check = if words[1] == "float" {
                check_gemm::<f32>
            } else {
                check_gemm::<f64>
            };
            check(
                &device,
                &project.path(format!("kernels/{module}/host.co")),
                [2, 3].map(|at| words[at].parse().unwrap()),
            );
        }
    }
}
