//! `hipkiln ecal`, with NumPy writing its input and reading its output.

use std::path::Path;
use std::process::Command;

use hipkiln_tests::{command, deps, hipkiln, repo};

use crate::mock::Runtime;
use crate::{fails, finish, passes};

/// Runs Python in `dir`, with `digis` holding the reference input and `data` its folder.
fn numpy(dir: &Path, script: &str) {
    let prelude = "import gzip, sys, numpy as np; data = sys.argv[1]\n\
                   digis = np.load(data + '/event.digis.npy')\n";
    let mut python = command(deps().join("python/bin/python"));
    python.current_dir(dir).arg("-c").arg(prelude.to_string() + script);
    passes(python.arg(repo().join("tests/data/ecal")), &[]);
}

fn ecal(mut hipkiln: Command, dir: &Path, arguments: &str) -> Command {
    hipkiln.current_dir(dir).arg("ecal").args(arguments.split(' '));
    hipkiln
}

fn on_host(dir: &Path, arguments: &str) -> Command {
    ecal(hipkiln(), dir, &format!("{arguments} --backend host"))
}

fn outputs(folder: &Path) -> [Vec<u8>; 3] {
    ["amplitude", "jitter", "flags"]
        .map(|it| std::fs::read(folder.join(format!("{it}.npy"))).unwrap())
}

#[test]
fn it_matches_the_reference_on_the_host_and_on_hip() {
    let dir = tempfile::tempdir().unwrap();
    let dir = dir.path();
    numpy(dir, "np.save('in.npy', digis)");
    passes(&mut on_host(dir, "in.npy -o host"), &["running on host", "10007 channels"]);
    numpy(
        dir,
        "trace = (digis & 4095) * np.where(digis & 4096, 1.0, 10.0)
for name, kind, least in ('amplitude', '<f4', 0.023), ('jitter', '<f4', 0.072), ('flags', '<u4', 0):
    found, expected = np.load(f'host/{name}.npy'), np.load(f'{data}/event.{name}.npy')
    assert found.dtype == kind and found.shape == expected.shape
    assert (abs(found - expected) <= 2e-5 * least * trace.sum(1)).all(), name",
    );
    for runtime in Runtime::BOTH {
        for (arguments, device) in [("", "device 1"), (" --backend hip --device 2", "device 2")] {
            let hipkiln = runtime.run("hipkiln", "gfx908,gfx90a,gfx1030");
            passes(&mut ecal(hipkiln, dir, &format!("in.npy -o hip{arguments}")), &[device]);
            assert!(outputs(&dir.join("hip")) == outputs(&dir.join("host")));
        }
        let hipkiln = runtime.run("hipkiln", "gfx90a");
        fails(
            &mut ecal(hipkiln, dir, "in.npy -o hip --device 1"),
            &["no hip device 1", "device 0"],
        );
    }
}

#[test]
fn files_as_people_save_them_give_the_clean_files_result() {
    let dir = tempfile::tempdir().unwrap();
    numpy(
        dir.path(),
        "events = digis[:600].reshape(3, 200, 16)
np.save('clean.npy', events); np.save('fortran.npy', np.asfortranarray(events))
for kind in '>u2', '<i4', '>i8', '<u8': np.save(kind[1:] + '.npy', events.astype(kind))
np.lib.format.write_array(open('v3.npy', 'wb'), events, (3, 0))
with gzip.open('gzip.npy', 'wb') as file: np.save(file, events)",
    );
    for name in ["clean", "fortran", "u2", "i4", "i8", "u8", "v3", "gzip"] {
        passes(&mut on_host(dir.path(), &format!("{name}.npy -o {name}")), &["600 channels"]);
        assert!(outputs(&dir.path().join(name)) == outputs(&dir.path().join("clean")), "{name}");
    }
    numpy(dir.path(), "assert np.load('clean/flags.npy').shape == (3, 200)");
}

#[test]
fn weights_gains_and_an_empty_input_are_taken() {
    let dir = tempfile::tempdir().unwrap();
    let inputs = "np.save('in.npy', [[3] * 16, [4099] * 16]); np.save('none.npy', digis[:0])
np.save('w.npy', np.asfortranarray([[1.0] * 16, [-0.5] * 16]))";
    numpy(dir.path(), inputs);
    passes(&mut on_host(dir.path(), "in.npy -o out --weights w.npy --gains 1,10"), &[]);
    passes(&mut on_host(dir.path(), "none.npy -o none"), &["0 channels"]);
    let checks = "assert np.load('out/amplitude.npy').tolist() == [48, 480]
assert np.load('out/jitter.npy').tolist() == [-24, -240] and np.load('none/flags.npy').shape == (0,)";
    numpy(dir.path(), checks);
}

#[test]
fn a_bad_file_is_named_with_its_fault_and_nothing_is_written() {
    let dir = tempfile::tempdir().unwrap();
    numpy(
        dir.path(),
        "np.save('good.npy', digis); np.save('float.npy', digis * 1.0); np.savez('zip', digis)
np.save('turned.npy', digis.T); open('text.npy', 'w').write('12,12,12,91\\n')
wide = np.asfortranarray(digis.astype('i4')); wide[5, 7] = -3; np.save('negative.npy', wide)
good = open('good.npy', 'rb').read()
open('cut.npy', 'wb').write(good[:-1]); open('two.npy', 'wb').write(good * 2)
open('header.npy', 'wb').write(b'\\x93NUMPY\\2\\0\\xff\\xff\\xff\\xff')
for name, opener in ('huge.npy', open), ('huge.gz', gzip.open):
    with opener(name, 'wb') as file:
        np.lib.format.write_array_header_1_0(file, dict(descr='<u2', fortran_order=False, shape=(2**62, 2**62, 16)))
np.save('nan.npy', np.full((2, 16), np.nan)); np.save('short.npy', np.ones((2, 15)))",
    );
    for (input, fault) in [
        ("absent.npy", "No such file"),
        ("float.npy", "`<f8`, but must be an integer type"),
        ("zip.npz", ".npz archive"),
        ("turned.npy", "shape is (16, 10007)"),
        ("text.npy", "not a .npy file"),
        ("negative.npy", "element [5, 7] is -3"),
        ("cut.npy", "cut short"),
        ("two.npy", "more data follow"),
        ("header.npy", "claims 4294967295 bytes"),
        ("huge.npy", "cut short"),
        ("huge.gz", "cut short"),
        ("good.npy --weights nan.npy", "element [0, 0] is NaN"),
        ("good.npy --weights short.npy", "must be (2, 16)"),
    ] {
        let file = input.rsplit(' ').next().unwrap();
        fails(&mut on_host(dir.path(), &format!("{input} -o out")), &[file, fault]);
    }
    finish(&mut on_host(dir.path(), "good.npy -o out --gains 1"), 2);
    assert!(!dir.path().join("out").exists());

    std::fs::create_dir_all(dir.path().join("out/flags.npy")).unwrap();
    fails(&mut on_host(dir.path(), "good.npy -o out"), &["flags.npy is a folder"]);
    assert_eq!(std::fs::read_dir(dir.path().join("out")).unwrap().count(), 1);
}
