//! `hipkiln hamming`, with SciPy reading its output.

use hipkiln_tests::mock::Runtime;
use hipkiln_tests::{Run, binary, command};
use serde_json::Value;

use super::Workload;

fn workload() -> Workload {
    let prelude =
        "def save(name, text, encoding='utf-8'): open(name, 'wb').write(text.encode(encoding))
airr = ''.join(gzip.open('data/melanoma_igh.airr.tsv.gz', 'rt').readlines()[:200])
names = [line.split('\\t')[-1] for line in airr.splitlines()[1:]]";
    Workload::new("hamming", prelude)
}

#[test]
fn a_matrix_too_large_for_memory_is_refused_with_its_size() {
    let workload = workload();
    workload
        .project
        .write("copies.txt", "CASS\n".repeat(14_000));
    let mut limited = command("prlimit");
    limited
        .arg("--as=1100000000")
        .arg(binary())
        .env("MALLOC_ARENA_MAX", "1");
    let mut run = workload.command(
        limited,
        "copies.txt --order input -o out.npz --backend host",
    );
    run.run()
        .exits(1)
        .shows(&["196000000 entries would take 1.18 GB", "lower the cutoff"]);
    assert_eq!(
        std::fs::read_dir(workload.project.path(""))
            .unwrap()
            .count(),
        2
    );
}

/// Runs the command on a file with this text, which must succeed, and gives the rows' labels.
#[track_caller]
fn rows_of(workload: &Workload, text: &str, options: &str) -> String {
    workload.project.write("input", text);
    workload
        .on_host(&format!("input -o out.mtx --order input{options}"))
        .run()
        .ok();
    String::from_utf8(workload.project.read("out.rows.txt")).unwrap()
}

#[test]
fn options_choose_rows() {
    let table =
        "chain,productive,cdr3\nTRB,True,CA\nTRA,True,CC\ntrb,None,CG\nTRB,T,nan\nTRB,T,NONE\n";
    let workload = workload();
    workload.project.write("t.csv", table);
    workload
        .on_host("t.csv -o t.npz --locus TRB --productive")
        .run()
        .ok();
    assert_eq!(workload.project.read("t.rows.txt"), b"CA\nNONE\n");
}

#[test]
fn the_marks_of_trust4_are_missing_values() {
    let workload = workload();
    let report = "#count\tCDR3aa\n9\tCASSF\n7\tout_of_frame\n3\tout_of_frame\n1\tpartial\n";
    assert_eq!(rows_of(&workload, report, " --column CDR3aa"), "CASSF\n");
    assert_eq!(rows_of(&workload, "out_of_frame\nCASSF\n", ""), "CASSF\n");
}

#[test]
fn a_word_among_the_sequences_is_refused() {
    let workload = workload();
    for (text, fault) in [
        (
            "aaSeqCDR3\nCASSF\n",
            "line 1 has aaseqcdr3; name one with --column",
        ),
        ("cdr3b\n", "line 1 has cdr3b; name one with --column"),
        (
            "aminoAcid\nCASSF\n",
            "line 1: `aminoAcid` looks like a word",
        ),
        ("\"x\"\n\"CASSF\"\n", "line 1: `x` looks like a word"),
        ("aa\nCASSF\n", "line 1: `aa` looks like a word"),
        ("chain1\nassf\n", "line 1: `chain1` looks like a word"),
        ("CASSF\n-\n", "line 2: `-` looks like a word"),
        (
            "id,cdr3\n1,CASSF\n2,failed\n3,failed\n",
            "line 3: `failed` looks like a word",
        ),
    ] {
        workload.project.write("input", text);
        workload
            .on_host("input -o out.mtx")
            .run()
            .exits(1)
            .shows(&[fault]);
    }
}

#[test]
fn unusual_sequences_are_no_words() {
    let workload = workload();
    assert_eq!(
        rows_of(&workload, "aaSeqCDR3\nCASSF\n", " --column aaSeqCDR3"),
        "CASSF\n"
    );
    let many: String = (0..11).map(|number| format!("A{number}\n")).collect();
    for text in [
        "CASSF\ncassf\nCASg_ctYEQ\nCA*X\ntgtgcc\n",
        "assl\nasrq\n",
        &format!("CAS\n{many}"),
    ] {
        assert_eq!(rows_of(&workload, text, ""), text.to_uppercase());
    }
}

#[test]
fn labels_that_belong_to_something_else_are_not_replaced() {
    let workload = workload();
    rows_of(&workload, "CASSF\n", "");
    // The same labels serve both formats.
    workload.on_host("input -o out.npz").run().ok();
    workload.project.write("input", "CATSF\n");
    workload.project.write("mine.rows.txt", "CAWSF\n");
    for (name, labels) in [("out", "CASSF\n"), ("mine", "CAWSF\n")] {
        workload
            .on_host(&format!("input -o {name}.npz"))
            .run()
            .exits(2);
        assert_eq!(
            workload.project.read(format!("{name}.rows.txt")),
            labels.as_bytes()
        );
    }
}

mod full {
    use super::*;

    #[test]
    fn scipy_loads_scirpys_matrix_in_every_case() {
        let workload = workload();
        workload.python(
        "save('first.txt', ''.join(gzip.open('data/trb_100k.txt.gz', 'rt').readlines()[:20000]))",
    );
        for case in
            serde_json::from_slice::<Vec<Value>>(&workload.project.read("data/cases.json")).unwrap()
        {
            let text =
                |key: &str, before: &str| case[key].as_str().map(|it| format!("{before}{it}"));
            let words = [
                if case["first"] == 20000 {
                    Some("first.txt".into())
                } else {
                    text("a", "data/")
                },
                text("b", "data/"),
                text("column", "--column "),
                text("column_b", "--column-b "),
                text("order", "--order "),
                text("name", &format!("--cutoff {} -o ", case["cutoff"])).map(|name| name + ".npz"),
                (case["normalize"] == true).then(|| "--normalize".into()),
            ];
            let arguments = words.into_iter().flatten().collect::<Vec<_>>().join(" ");
            let entries = format!("{} entries", case["nnz"]);
            workload
                .on_host(&arguments)
                .run()
                .ok()
                .shows(&["running on host", &entries]);
        }
        workload.on_host("data/wu3k.txt -o market.mtx").run().ok();
        workload.python(
            "import hashlib, scipy.io, scipy.sparse as sparse
for case in json.load(open('data/cases.json')):
    m = sparse.load_npz(case['name'] + '.npz')
    parts = m.indptr.astype('<u8'), m.indices.astype('<u4'), m.data.astype('<u2')
    assert hashlib.sha256(b''.join(map(bytes, parts))).hexdigest() == case['sha256'], case
    labels = [len(open(f\"{case['name']}.{side}.txt\").readlines()) for side in ('rows', 'columns')]
    assert list(m.shape) == labels == case['shape'] and m.dtype == 'u1', case
assert open('market.rows.txt').read().split() == sorted(open('data/wu3k.txt').read().split())
assert (scipy.io.mmread('market.mtx') != scipy.io.mmread('data/wu3k-c2.mtx')).nnz == 0",
        );
        for runtime in Runtime::BOTH {
            let mut on_hip = workload.command(
                runtime.command("hipkiln", "gfx90a"),
                "data/wu3k.txt -o hip.npz",
            );
            on_hip.run().ok().shows(&["running on hip"]);
            assert!(workload.project.read("hip.npz") == workload.project.read("wu3k-c2.npz"));
        }
    }

    #[test]
    fn unusual_sizes_give_a_matrix_that_scipy_loads() {
        let workload = workload();
        workload.python("save('long.txt', 'A' * 300 + '\\n' + 'a' * 300); save('empty.txt', '')");
        workload
            .on_host("long.txt -o long.npz --cutoff 300 --order verbatim")
            .run()
            .ok();
        workload
            .on_host("empty.txt long.txt -o empty.npz")
            .run()
            .ok()
            .shows(&["0 by 1", "gives no sequence"]);
        workload.python(
            "from scipy.sparse import load_npz
assert load_npz('long.npz').toarray().tolist() == [[1, 301], [301, 1]]
assert load_npz('empty.npz').shape == (0, 1)",
        );
    }

    #[test]
    fn files_as_people_save_them_give_the_clean_files_result() {
        let workload = workload();
        workload.python(
            r#"head, body = airr.split('\n', 1)
quoted = '"' + airr.rstrip('\n').replace('\t', '","').replace('\n', '"\n"') + '"'
for number, text in enumerate([
    airr, airr.replace('\n', '\r\n'), airr.replace('\n', '\r'), '\ufeff' + airr, quoted,
    'sep=;\n' + airr.replace('\t', ';'), head.upper() + '\n' + body,
    airr.replace('\n', '\n\n') + '\t' * 7, 'Our contigs, junction_aa\n\n' + airr,
    airr.replace('\n', '\t\n'), head + '\n' + airr, quoted.replace('"T"', '"T\n""U"""'),
    'CDR3\n' + '\n'.join(names), '\n\n'.join(f' "{name}" ' for name in names if name),
    'A title\n' + ''.join(f'>x, y\r\n{name[:7]}\r\n{name[7:]}\r\n' for name in names if name),
]): save(f'{number}', text)
save('15', airr, 'utf-16'); open('16', 'wb').write(gzip.compress(airr.encode()))"#,
        );
        for number in 0..17 {
            workload
                .on_host(&format!("{number} -o {number}.npz --order input"))
                .run()
                .ok();
            for end in ["npz", "rows.txt"] {
                let [found, clean] =
                    [number, 0].map(|number| workload.project.read(format!("{number}.{end}")));
                assert!(found == clean && clean.len() > 2000, "{number}");
            }
        }
    }

    #[test]
    fn missing_cells_are_read_as_scirpy_reads_them() {
        let workload = workload();
        workload.python(
            r"head = 'sequence_id\tjunction_aa\tproductive\tnote\n'
save('last.tsv', head + 'a\tCASSF\tT\tx\nb\tCASTF\n'); save('none.tsv', head)
save('many.tsv', head + 'a\tCASSF\tT\n# a remark\nb\nc\tCAT\nd\tCASTF\tT')
save('r.csv', 'cdr3,region\nNA,\nCASSF,CDR3\n#N/A,\nNULL,\n<NA>,\nCASTF,\n')",
        );
        for (input, said) in [
            (
                "last.tsv",
                "1 of the rows, first at line 3, had fewer fields",
            ),
            (
                "many.tsv --productive",
                "4 of the rows, first at line 2, had fewer fields",
            ),
            ("r.csv", "2 by 2"),
        ] {
            workload
                .on_host(&format!("{input} -o out.npz"))
                .run()
                .ok()
                .shows(&[said, "4 entries"]);
            assert_eq!(
                workload.project.read("out.rows.txt"),
                b"CASSF\nCASTF\n",
                "{input}"
            );
        }
        workload
            .on_host("none.tsv -o out.npz")
            .run()
            .ok()
            .shows(&["none.tsv gives no sequence", "0 by 0"]);
    }

    #[test]
    fn a_bad_file_is_refused_with_its_fault() {
        let workload = workload();
        workload.python(
        r#"save('cut.tsv', 'A title\n\n' + airr.replace('\n', '\n\n')[:-60]); save('good.tsv', airr)
open('cut.gz', 'wb').write(gzip.compress(airr.encode())[:-200]); np.savez('book', 1)
save('twice.csv', 'cdr3,CDR3\nA,C\n'); save('other.csv', 'id,aa\n1,CASS\n')
save('airr.tsv', 'junction\tcdr3\nTGT\tG\n'); save('open.csv', 'cdr3,note\nCA,x\nCC,"y\nCG,z\n')
save('accent.txt', 'CASS\n\nCÄSS\n'); save('cut.fa', '>a\nCASS\n>b\n'); save('head.txt', 'junction\nTGT\n')
save('dash.csv', 'id,cdr3\n1,CA\n2,-\n'); save('sheet.csv', 'id,cdr3\n1,#NAME?\n')
save('joined.csv', 'id,cdr3,v,j\n1,CA,V1,J1\ncdr3,v\nCC,V2\n'); save('wide.csv', 'id,cdr3\n1,CA,x\n')
save('words.txt', 'Our list\nCASS\n'); save('out.rows.txt', 'CASS\n')"#,
    );
        for (input, fault) in [
            ("absent", "No such file"),
            ("cut.tsv", "cut short: line 401 has"),
            ("wide.csv", "line 2 has 3 fields"),
            ("joined.csv", "line 3 is a header with other columns"),
            ("dash.csv", "line 3: `cdr3` is `-`"),
            ("sheet.csv", "line 2: `cdr3` is `#NAME?`"),
            ("cut.gz", "cut short"),
            ("book.npz", "save it as CSV"),
            ("twice.csv", "two columns `cdr3`"),
            ("other.csv", "line 1 has id, aa; name one with --column"),
            ("head.txt", "line 1 has junction"),
            ("airr.tsv", "holds nucleotides"),
            ("open.csv", "line 3 opens a quote"),
            ("accent.txt", "line 3: `CÄSS` is not ASCII"),
            ("cut.fa", "no sequence follows line 3"),
            ("words.txt", "line 1: `Our list` holds ' '"),
            ("good.tsv --column cdr3", "no column `cdr3`"),
            ("data/wu3k.txt --column cdr3", "no table"),
            ("data/edges.fasta --productive", "no table"),
        ] {
            let file = input.split(' ').next().unwrap();
            workload
                .on_host(&format!("{input} -o new/out.npz"))
                .run()
                .exits(1)
                .shows(&[file, fault]);
        }
        workload.on_host("good.tsv -o new/out.csv").run().exits(2);
        workload.on_host("out.rows.txt -o out.npz").run().exits(2);
        assert!(
            !workload.project.path("new").exists()
                && workload.project.read("out.rows.txt") == b"CASS\n"
        );
    }
}
