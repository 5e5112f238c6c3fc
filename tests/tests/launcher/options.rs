//! The options and targets of real builds are cached like any other.

use hipkiln_tests::{DEVICE_VARIABLE, Project, Toolchain};

use super::as_plain;

#[track_caller]
fn hits_the_second_time(project: &Project, arguments: &str) {
    assert!(
        !as_plain(project, arguments).jobs().is_empty(),
        "{arguments}"
    );
    assert!(as_plain(project, arguments).all_cached(), "{arguments}");
}

#[test]
fn a_distributions_flags_hit() {
    let flags = "-g -grecord-gcc-switches -pipe -Wp,-D_FORTIFY_SOURCE=2 -fexceptions \
                 -Xarch_host -fstack-protector-strong -Xarch_host -fcf-protection \
                 -fasynchronous-unwind-tables -ffile-prefix-map=$PWD=.";
    for toolchain in Toolchain::all() {
        let project = Project::with(&[("k.hip", DEVICE_VARIABLE)]).on(toolchain);
        hits_the_second_time(&project, &format!("{flags} --offload-arch=gfx90a k.hip"));
    }
}

#[test]
fn an_option_on_no_list_hits() {
    let project = Project::with(&[("k.hip", DEVICE_VARIABLE)]);
    hits_the_second_time(
        &project,
        "-fno-elide-constructors -fms-extensions --offload-arch=gfx90a k.hip",
    );
}

#[test]
fn a_build_of_its_own_kernels_refuses_spirv() {
    let project = Project::with(&[("k.hip", DEVICE_VARIABLE)]);
    project
        .sh("hipkiln build k.hip -t amdgcnspirv")
        .says(2, &["serves only existing builds"]);
}

mod full {
    use hipkiln_tests::deps;

    use super::*;

    fn newest() -> Project {
        Project::with(&[("k.hip", DEVICE_VARIABLE)]).on(Toolchain::Clang23)
    }

    #[test]
    fn options_for_the_linker_wrapper_hit() {
        for option in [
            "--offload-compress",
            "--offload-jobs=2",
            "-no-canonical-prefixes",
        ] {
            hits_the_second_time(&newest(), &format!("{option} --offload-arch=gfx90a k.hip"));
        }
    }

    #[test]
    fn spirv_is_a_pass_like_any_other() {
        let project = newest();
        let both = "--offload-arch=gfx950,amdgcnspirv k.hip";
        assert_eq!(
            as_plain(&project, both).ran("compile"),
            ["k amdgcnspirv", "k gfx950", "k host"]
        );
        assert!(as_plain(&project, both).all_cached());
    }

    #[test]
    fn a_run_hands_spirv_on_as_a_target() {
        let ran = newest()
            .sh("hipkiln run -t amdgcnspirv,gfx950 -- printenv GPU_TARGETS")
            .ok();
        assert_eq!(ran.out, "gfx950;amdgcnspirv\n");
    }

    #[test]
    fn mpis_wrapper_is_taken_only_around_hipcc() {
        let mut project = Project::with(&[("k.cpp", DEVICE_VARIABLE)]).with_hipcc();
        project.set_path("MPICXX", deps().join("mpich/usr/bin/mpicxx.mpich"));
        let line = "MPICH_CXX=$HIPCC hipkiln cc $MPICXX -nogpuinc --offload-arch=gfx90a -c k.cpp";
        assert_eq!(
            project.journalled(line).ok().ran("compile"),
            ["k gfx90a", "k host"]
        );
        assert!(project.journalled(line).ok().all_cached());

        project.write("plain.cpp", "int f();\n");
        let ran = project
            .journalled("MPICH_CXX=g++ hipkiln cc $MPICXX -c plain.cpp")
            .ok();
        assert!(ran.jobs().is_empty() && project.path("plain.o").exists());
    }
}
