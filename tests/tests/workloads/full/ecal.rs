//! `hipkiln ecal`, with NumPy writing its input and reading its output.

use hipkiln_tests::Run;
use hipkiln_tests::mock::Runtime;

use crate::workloads::Workload;

fn workload() -> Workload {
    Workload::new("ecal", "digis = np.load('data/event.digis.npy')")
}

fn outputs(workload: &Workload, folder: &str) -> [Vec<u8>; 3] {
    ["amplitude", "jitter", "flags"]
        .map(|name| workload.project.read(format!("{folder}/{name}.npy")))
}

#[test]
fn it_matches_the_reference_on_each_back_end() {
    let workload = workload();
    workload.python("np.save('in.npy', digis)");
    workload
        .on_host("in.npy -o host")
        .run()
        .ok()
        .shows(&["running on host", "10007 channels"]);
    workload.python(
        "trace = (digis & 4095) * np.where(digis & 4096, 1.0, 10.0)
for name, kind, least in ('amplitude', '<f4', 0.023), ('jitter', '<f4', 0.072), ('flags', '<u4', 0):
    found, expected = np.load(f'host/{name}.npy'), np.load(f'data/event.{name}.npy')
    assert found.dtype == kind and found.shape == expected.shape
    assert (abs(found - expected) <= 2e-5 * least * trace.sum(1)).all(), name",
    );
    for runtime in Runtime::BOTH {
        for (arguments, device) in [("", "device 1"), (" --backend hip --device 2", "device 2")] {
            let hipkiln = runtime.command("hipkiln", "gfx908,gfx90a,gfx1030");
            workload
                .command(hipkiln, &format!("in.npy -o hip{arguments}"))
                .run()
                .ok()
                .shows(&[device]);
            assert!(outputs(&workload, "hip") == outputs(&workload, "host"));
        }
        let hipkiln = runtime.command("hipkiln", "gfx90a");
        workload
            .command(hipkiln, "in.npy -o hip --device 1")
            .run()
            .exits(1)
            .shows(&["no hip device 1", "device 0"]);
    }
}

#[test]
fn files_as_people_save_them_give_the_clean_files_result() {
    let workload = workload();
    workload.python(
        "events = digis[:600].reshape(3, 200, 16)
np.save('clean.npy', events); np.save('fortran.npy', np.asfortranarray(events))
for kind in '>u2', '<i4', '>i8', '<u8': np.save(kind[1:] + '.npy', events.astype(kind))
np.lib.format.write_array(open('v3.npy', 'wb'), events, (3, 0))
with gzip.open('gzip.npy', 'wb') as file: np.save(file, events)",
    );
    for name in ["clean", "fortran", "u2", "i4", "i8", "u8", "v3", "gzip"] {
        workload
            .on_host(&format!("{name}.npy -o {name}"))
            .run()
            .ok()
            .shows(&["600 channels"]);
        assert!(
            outputs(&workload, name) == outputs(&workload, "clean"),
            "{name}"
        );
    }
    workload.python("assert np.load('clean/flags.npy').shape == (3, 200)");
}

#[test]
fn every_optional_input_is_taken() {
    let workload = workload();
    let inputs = "np.save('in.npy', [[3] * 16, [4099] * 16]); np.save('none.npy', digis[:0])
np.save('events.npy', digis[:6].reshape(3, 2, 16)); np.save('ids.npy', [2**32 - 1, 5])
np.save('w.npy', np.asfortranarray([[1.0] * 16, [-0.5] * 16]))";
    workload.python(inputs);
    workload
        .on_host("in.npy -o out --weights w.npy --gains 1,10")
        .run()
        .ok();
    workload
        .on_host("none.npy -o none")
        .run()
        .ok()
        .shows(&["0 channels"]);
    workload
        .on_host("events.npy -o events --ids ids.npy")
        .run()
        .ok();
    let checks = "assert np.load('events/ids.npy').tolist() == [[2**32 - 1, 5]] * 3
assert np.load('out/amplitude_error.npy').tolist() == [1, 1]
assert np.load('out/amplitude.npy').tolist() == [48, 480]
assert np.load('out/jitter.npy').tolist() == [-24, -240] and np.load('none/flags.npy').shape == (0,)";
    workload.python(checks);
}

#[test]
fn a_bad_file_is_refused_with_its_fault() {
    let workload = workload();
    workload.python("np.save('good.npy', digis); np.save('float.npy', digis * 1.0); np.savez('zip', digis)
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
        ("good.npy --ids short.npy", "must be an integer type"),
        ("good.npy --ids negative.npy", "the channels' is (10007,)"),
    ] {
        let file = input.rsplit(' ').next().unwrap();
        workload
            .on_host(&format!("{input} -o out"))
            .run()
            .exits(1)
            .shows(&[file, fault]);
    }
    workload.on_host("good.npy -o out --gains 1").run().exits(2);
    assert!(!workload.project.path("out").exists());

    std::fs::create_dir_all(workload.project.path("out/flags.npy")).unwrap();
    workload
        .on_host("good.npy -o out")
        .run()
        .exits(1)
        .shows(&["flags.npy: it is a folder"]);
    assert_eq!(
        std::fs::read_dir(workload.project.path("out"))
            .unwrap()
            .count(),
        1
    );
}

#[test]
fn an_input_in_the_output_folder_is_not_replaced() {
    let workload = workload();
    workload.python("np.save('in.npy', digis[:3]); np.save('ids.npy', np.arange(3))");
    let ids = workload.project.read("ids.npy");
    workload.on_host("in.npy --ids ids.npy -o .").run().exits(2);
    assert!(
        workload.project.read("ids.npy") == ids && !workload.project.path("flags.npy").exists()
    );
}
