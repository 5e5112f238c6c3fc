//! `hipkiln scale-fit`. The conformance suite holds every fit against gemmi's; this tests the files.

use std::process::Command;

use hipkiln_tests::Run;
use hipkiln_tests::mock::Runtime;
use serde_json::Value;

use crate::workloads::Workload;

fn workload() -> Workload {
    let prelude = r"good = open('data/5wkd.mtz', 'rb').read()
end = 4 * int.from_bytes(good[4:8], 'little') - 4
rows = np.frombuffer(good[80:end], '<f4').reshape(-1, 9)
def save(name, *edits, rows=rows, start=good[:80]):
    records = [good[at:at + 80].decode() for at in range(end, len(good), 80)]
    for old, new in edits:
        assert any(record.startswith(old) for record in records)
        records = [new.ljust(80) if record.startswith(old) else record for record in records]
    open(name, 'wb').write(start + rows.tobytes() + ''.join(records).encode())";
    Workload::new("scale-fit", prelude)
}

fn fit(mut command: Command) -> Value {
    let text = command
        .arg("--json")
        .run()
        .ok()
        .shows(&["running on"])
        .text();
    serde_json::from_str(text.lines().next().unwrap()).unwrap()
}

#[track_caller]
fn agrees(found: &Value, expected: &Value) {
    for (key, most) in [
        ("/r", 1e-4),
        ("/k_sol", 1e-3),
        ("/b_sol", 0.5),
        ("/b_cart/0", 0.05),
        ("/b_cart/4", 0.05),
    ] {
        let [found, expected] =
            [found, expected].map(|it| it.pointer(key).unwrap().as_f64().unwrap());
        assert!(
            (found - expected).abs() <= most,
            "{key} is {found}, not {expected}"
        );
    }
    assert!(
        expected
            .as_object()
            .unwrap()
            .keys()
            .all(|key| found.get(key).is_some())
    );
}

#[test]
fn every_file_gives_gemmis_fit() {
    let workload = workload();
    let names = "5e5z 5wkd 1dur 1rx2 1g8a 5orl thaumatin synth-p1 synth-r3 synth-p213 synth-weak";
    for name in names.split(' ') {
        let found = fit(workload.on_host(&format!("data/{name}.mtz --mode fixed")));
        let expected = workload.project.json(format!("data/{name}.json"));
        agrees(&found, &expected["fixed"]);
        assert_eq!(found["n_points"], expected["n_points"]);
    }
}

#[test]
fn every_mode_gives_gemmis_fit() {
    let workload = workload();
    let expected = workload.project.json("data/1dur.json");
    for (arguments, key) in [
        ("", "/fine/best"),
        ("--robust", "/fine_robust/best"),
        ("--centre 0.4,80", "/fine/best"),
        ("--mode free", "/free"),
        ("--mode fixed --robust", "/fixed_robust"),
        ("--mode fixed --k-sol 0 --b-sol 0", "/no_solvent"),
    ] {
        agrees(
            &fit(workload.on_host(&format!("data/1dur.mtz {arguments}"))),
            expected.pointer(key).unwrap(),
        );
    }
    assert_eq!(
        fit(workload.on_host("data/1dur.mtz --b-max 30"))["b_sol"],
        30.0
    );
    workload
        .on_host("data/1dur.mtz")
        .run()
        .ok()
        .shows(&["3197 of 3253 rows", "pairs fitted  103"]);
    for runtime in Runtime::BOTH {
        let found = fit(workload.command(
            runtime.command("hipkiln", "gfx1030"),
            "data/1dur.mtz --backend hip",
        ));
        agrees(&found, &expected["fine"]["best"]);
        assert_eq!(found["n_grid"], expected["n_grid"]);
    }
}

#[test]
fn files_as_programs_write_them_give_the_clean_files_result() {
    let workload = workload();
    workload.python(
        r"save('big', rows=rows.astype('>f4'), start=b'MTZ ' + good[7:3:-1] + b'\x11\x11' + good[10:80])
save('long', start=b'MTZ \xff\xff\xff\xff' + good[8:12] + good[4:8] + good[16:80])
save('marked', ('VALM', 'VALM -999'), rows=np.nan_to_num(rows, nan=-999)); assert np.isnan(rows).any()
save('lower', ('COLUMN FP ', 'COLUMN fp F 0 1 1'), ('SORT', 'NEW record'))
save('own', ('CELL', 'CELL 9 9 9 90 90 90')); save('unset', ('DCELL', 'DCELL 1 0 0 0 0 0 0'))
save('named', ('COLUMN FP ', 'COLUMN F-obs F 0 1 1')); save('rare', ('SYMINF', 'SYMINF 4 2 C 0'))
save('unstamped', start=good[:8] + bytes(72)); save('dummy', ('DCELL', 'DCELL 1 1 1 1 90 90 90'))
save('padded', rows=np.vstack([rows, rows[:1]]), start=b'MTZ ' + (end // 4 + 10).to_bytes(4, 'little') + good[8:80])
save('bare', ('SYMINF', ''), ('SYMM', '')); save('maskless', ('COLUMN FMASK', 'COLUMN FWT F 0 1 1'))
open('gzip', 'wb').write(gzip.compress(good))
cell = json.load(open('data/5wkd.json'))['cell']
for name, turn, operator in ('a', [1, 2, 0], 'X,-Y,1/2-Z'), ('c', [2, 0, 1], '-x, -y, z'):
    sides = ' '.join(str(cell[at]) for at in turn + [3 + at for at in turn])
    save(name, ('CELL', 'CELL ' + sides), ('DCELL', ''), ('SYMM', 'SYMM ' + operator), rows=rows[:, turn + [*range(3, 9)]])",
    );
    let fixed = |arguments: &str| fit(workload.on_host(&format!("{arguments} --mode fixed")));
    let clean = fixed("data/5wkd.mtz");
    let named = "named --columns F-obs,SIGFP,FC,PHIC,FMASK,PHIMASK";
    let plain = "big long marked lower own unset dummy gzip rare unstamped padded".split(' ');
    for input in plain.chain([named, "bare --space-group 5"]) {
        assert_eq!(fixed(input), clean, "{input}");
    }
    let expected: Value = serde_json::from_slice(&workload.project.read("data/5wkd.json")).unwrap();
    for columns in ["", "--columns FP,SIGFP,FC,PHIC"] {
        let found = fit(workload.on_host(&format!("maskless --k-sol 0 --b-sol 0 {columns}")));
        agrees(&found, &expected["no_solvent"]);
    }
    // The same crystal with another unique axis has its one free cross term elsewhere.
    for (input, element) in [("a", 5), ("c", 3)] {
        let ratio = fixed(input)["b_star"][element].as_f64().unwrap()
            / clean["b_star"][4].as_f64().unwrap();
        assert!((ratio - 1.0).abs() < 0.01, "{input}: {ratio}");
    }
}

#[test]
fn a_space_group_needs_only_its_operators_or_only_its_number() {
    let workload = workload();
    let names = [
        "synth-p1",
        "1dur",
        "thaumatin",
        "5orl",
        "synth-r3",
        "synth-p213",
    ];
    workload.python(&format!(
        "for name in {names:?}:
    whole = open(f'data/{{name}}.mtz', 'rb').read()
    open(name, 'wb').write(whole.replace(b'SYMINF ', b'UNUSED '))
    open(name + '.numbered', 'wb').write(whole.replace(b'SYMM ', b'NONE '))"
    ));
    for name in names {
        let expected: Value =
            serde_json::from_slice(&workload.project.read(format!("data/{name}.json"))).unwrap();
        for input in [name, &format!("{name}.numbered")] {
            agrees(
                &fit(workload.on_host(&format!("{input} --mode fixed"))),
                &expected["fixed"],
            );
        }
    }
}

#[test]
fn a_bad_file_is_named_with_its_fault() {
    let workload = workload();
    workload.python(
        r"for name, size in ('start', 40), ('data.mtz', 5000), ('header', end + 800): open(name, 'wb').write(good[:size])
save('huge', ('NCOL', f'NCOL 9 {2**62} 0')); save('unmerged', ('NCOL', 'NCOL 9 406 3'))
save('cell', ('CELL', 'CELL 9 9 9 60 60 120'), ('DCELL', '')); save('word', ('CELL', 'CELL 9 x'))
save('mask', ('COLUMN FMASK', 'COLUMN FWT F 0 1 1')); save('twice', ('COLUMN FMASK', 'COLUMN FC F 0 1 1'))
save('intensity', ('COLUMN FP ', 'COLUMN FP J 0 1 1')); save('bare', ('SYMINF', 'SYMINF 4 2 C 0'), ('SYMM', ''))
save('dummy', ('CELL', 'CELL 1 1 1 90 90 90'), ('DCELL', 'DCELL 1 1 1 1 90 90 90'))
save('tiny', ('CELL', 'CELL 2 2 2 90 90 90'), ('DCELL', '')); save('marked', rows=np.nan_to_num(rows, nan=-999))
save('no-model', rows=rows * (np.arange(9) != 5)); save('no-mask', rows=rows * (np.arange(9) != 7))
save('axis', ('SYMM', '')); save('vax', start=good[:9] + b'\x21' + good[10:80])
for name, column, value in ('index', 1, 0.5), ('infinite', 5, np.inf):
    changed = np.nan_to_num(rows); changed[6, column] = value; save(name, rows=changed)",
    );
    for (input, fault) in [
        ("data/5wkd.json", "not an MTZ file"),
        ("start", "cut short"),
        ("data.mtz", "cut short: its header is at byte 14696"),
        ("header", "no END record"),
        ("huge", "claims 4611686018427387904 rows"),
        ("unmerged", "merge them"),
        ("cell", "is impossible"),
        ("word", "`CELL 9 x` is damaged"),
        ("mask", "no column FMASK, only H K L FP SIGFP FC PHIC FWT"),
        ("twice", "several columns FC"),
        ("intensity", "type J"),
        ("bare", "--space-group"),
        (
            "dummy",
            "cell [1.0, 1.0, 1.0, 90.0, 90.0, 90.0] is a placeholder",
        ),
        ("tiny", "finer than 0.1 Å"),
        ("marked", "has FP = -999, which cannot be negative"),
        ("no-model", "column FC is zero throughout"),
        ("no-mask", "column FMASK is zero throughout"),
        ("axis", "unique axis"),
        ("vax", "number format 2"),
        ("index", "row 7 has the impossible indices"),
        ("infinite", "infinite value"),
        ("data/synth-weak.mtz", "too few strong reflections"),
    ] {
        workload
            .on_host(input)
            .run()
            .exits(1)
            .shows(&[input, fault]);
    }
    workload
        .on_host("data/5wkd.mtz --space-group 19")
        .run()
        .exits(1)
        .shows(&["needs right angles"]);
    for arguments in [
        "--mode free --robust",
        "--k-sol 0.3",
        "--mode fixed --b-max 90",
        "--columns FP",
        "--columns FP,SIGFP,FC,PHIC",
    ] {
        workload
            .on_host(&format!("data/5wkd.mtz {arguments}"))
            .run()
            .exits(2);
    }
}
