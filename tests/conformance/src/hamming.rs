//! The Hamming workload against scirpy's matrices in `tests/data/hamming`, and its definition.

use std::io::read_to_string;

use hipkiln::kernels::hamming::Cutoff::{self, Mismatches, Percent};
use hipkiln::kernels::hamming::{DeviceSequences, Hamming, Matrix, Sequences};
use hipkiln::{Device, ErrorKind};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Outcome, cases, files, refused};

cases![
    hamming_matches_scirpy,
    hamming_matches_its_definition,
    hamming_fills_whole_rows,
    hamming_works_in_pieces,
    hamming_takes_sequences_on_the_device,
    hamming_takes_empty_lists_and_refuses_bad_ones,
];

fn sequences(case: &Value, file: &str, column: &str) -> Option<Sequences> {
    let files = files!("hamming": "wu3k.txt", "edges.fasta", "trb_100k.txt.gz",
        "melanoma_igh.airr.tsv.gz", "pbmc3_t_filtered_contig_annotations.csv.gz");
    let (name, bytes) = files.into_iter().find(|(name, _)| case[file] == *name)?;
    let text = match name.ends_with(".gz") {
        true => read_to_string(flate2::read::GzDecoder::new(bytes)).unwrap(),
        false => read_to_string(bytes).unwrap(),
    };
    let mut all: Sequences = if let Some(column) = case[column].as_str() {
        let mut rows = text.lines().map(|line| line.split([',', '\t']));
        let place = rows.next()?.position(|name| name == column).unwrap();
        rows.flat_map(|mut row| row.nth(place))
            .filter(|it| !["", "None"].contains(it))
            .collect()
    } else if name.ends_with(".fasta") {
        text.split('>')
            .skip(1)
            .map(|it| it.lines().skip(1).collect::<String>())
            .collect()
    } else {
        text.lines()
            .take(case["first"].as_u64().map_or(usize::MAX, |it| it as usize))
            .collect()
    };
    all.make_uppercase();
    Some(if case["order"] == "unique" {
        all.unique()
    } else {
        all
    })
}

fn hamming_matches_scirpy(device: &Device) -> Outcome {
    let cases: Vec<Value> = serde_json::from_slice(files!("hamming": "cases.json")[0].1)?;
    assert_eq!(cases.len(), 13);
    for case in cases {
        let kind = if case["normalize"] == true {
            Percent
        } else {
            Mismatches
        };
        let hamming = Hamming::new(device, kind(case["cutoff"].as_u64().unwrap() as u32))?;
        let (a, b) = (
            sequences(&case, "a", "column").unwrap(),
            sequences(&case, "b", "column_b"),
        );
        let Matrix {
            shape,
            indptr,
            indices,
            data,
            ..
        } = hamming.run(&a, b.as_ref())?;
        let hash = Sha256::new().chain_update(bytemuck::cast_slice(&indptr));
        let hash = hash.chain_update(bytemuck::cast_slice(&indices));
        let hash = format!(
            "{:x}",
            hash.chain_update(bytemuck::cast_slice(&data)).finalize()
        );
        let expected = json!([case["shape"], case["nnz"], case["sha256"]]);
        assert_eq!(
            json!([shape, data.len(), hash]),
            expected,
            "{}",
            case["name"]
        );
    }
    Ok(())
}

/// Families of near copies, with lengths on both sides of the kernel's 32 slots.
fn families(mut seed: u64) -> Sequences {
    let mut below = move |end: usize| {
        seed = seed
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (seed >> 33) as usize % end
    };
    // These differ in single bits, the high ones too.
    let symbols = b"AaQ!C@";
    let mut all = Vec::new();
    for length in [0, 1, 2, 5, 6, 8, 15, 31, 32, 33, 64, 65, 201, 600] {
        for copy in 0..14 {
            let mut sequence: Vec<_> = (0..length).map(|at| symbols[at * at / 3 % 6]).collect();
            for _ in 0..[copy / 3, length * copy / 40, 2 * length][copy % 3].min(2 * length) {
                // Two changes that share a slot can cancel in it.
                let (at, symbol) = (below(length), symbols[below(6)]);
                sequence[at] = symbol;
                sequence[(at + 32 * below(2) * 3) % length] = symbol;
            }
            all.insert(below(all.len() + 1), sequence);
        }
    }
    all.into_iter().collect()
}

/// Row, column and mismatches, with the length, of every pair of one length.
fn all_pairs(a: &Sequences, b: &Sequences) -> Vec<[usize; 4]> {
    let mut pairs = Vec::new();
    for (row, x) in a.iter().enumerate() {
        for (column, y) in b.iter().enumerate().filter(|(_, y)| y.len() == x.len()) {
            pairs.push([
                row,
                column,
                x.iter().zip(y).filter(|(x, y)| x != y).count(),
                x.len(),
            ]);
        }
    }
    pairs
}

fn entries(
    Matrix {
        indptr,
        indices,
        data,
        ..
    }: &Matrix,
) -> Vec<[usize; 3]> {
    let rows = indptr.windows(2).enumerate();
    let entries =
        rows.flat_map(|(row, it)| (it[0] as usize..it[1] as usize).map(move |at| (row, at)));
    entries
        .map(|(row, at)| [row, indices[at] as usize, data[at].into()])
        .collect()
}

fn hamming_matches_its_definition(device: &Device) -> Outcome {
    let (a, b) = (families(1), families(2));
    let mismatches = [0, 1, 2, 3, 7, 31, 32, 300, u32::MAX].map(Mismatches);
    let cutoffs = [&mismatches[..], &[0, 2, 13, 50, 100, u32::MAX].map(Percent)].concat();
    for columns in [None, Some(&b)] {
        let pairs = all_pairs(&a, columns.unwrap_or(&a));
        assert!(pairs.iter().any(|&[_, _, mismatches, _]| mismatches > 300));
        for &cutoff in &cutoffs {
            let expected = pairs
                .iter()
                .filter_map(|&[row, column, mismatches, length]| {
                    let (distance, most) = match cutoff {
                        Percent(most) => ((200 * mismatches + length) / (2 * length).max(1), most),
                        Mismatches(most) => (mismatches, most),
                        _ => unreachable!(),
                    };
                    (distance <= most as usize).then_some([row, column, distance + 1])
                });
            let found = entries(&Hamming::new(device, cutoff)?.run(&a, columns)?);
            assert!(found.into_iter().eq(expected), "{cutoff:?}");
        }
    }
    Ok(())
}

fn hamming_fills_whole_rows(device: &Device) -> Outcome {
    // Each differs from the row in one position, so the groups' entries interleave.
    let changed = |at: usize| {
        [
            &b"CASSLGQETQYF"[..at % 12],
            b"*",
            &b"CASSLGQETQYF"[at % 12 + 1..],
        ]
        .concat()
    };
    let (rows, columns) = (
        Sequences::from_iter(["CASSLGQETQYF"; 2]),
        (0..70_000).map(changed),
    );
    let matrix = Hamming::new(device, Mismatches(2))?.run(&rows, Some(&columns.collect()))?;
    assert_eq!(matrix.indptr, [0, 70_000, 140_000]);
    assert!(matrix.indices.into_iter().eq((0..70_000).chain(0..70_000)));
    assert!(matrix.data == vec![2; 140_000]);
    Ok(())
}

fn hamming_works_in_pieces(device: &Device) -> Outcome {
    let (a, b) = (families(3), families(4));
    let copies = Sequences::from_iter(["CASS", "CAST", "CAS"].repeat(100));
    for (rows, columns, bytes) in [
        (&a, None, 200_000),
        (&a, Some(&b), 150_000),
        (&copies, None, 250_000),
    ] {
        let (hamming, mut shares) = (Hamming::new(device, Mismatches(2))?, Vec::new());
        let small = hamming.clone().with_memory_limit(bytes);
        let pieced = small.run_with_progress(rows, columns, |share| shares.push(share))?;
        let mut steps = 0;
        assert!(pieced == hamming.run_with_progress(rows, columns, |_| steps += 1)?);
        assert!(shares.len() > steps && shares.is_sorted() && shares.last() == Some(&1.0));
    }
    Ok(())
}

fn hamming_takes_sequences_on_the_device(device: &Device) -> Outcome {
    let (hamming, lists) = (
        Hamming::new(device, Percent(13))?,
        [families(5), families(6)],
    );
    let bytes = [
        device.upload(lists[0].bytes())?,
        device.upload(lists[1].bytes())?,
    ];
    let offsets = [
        device.upload(lists[0].offsets())?,
        device.upload(lists[1].offsets())?,
    ];
    let [a, b] = [0, 1].map(|at| DeviceSequences::new(&bytes[at], &offsets[at]));
    for (columns, on_host) in [(None, None), (Some(b), Some(&lists[1]))] {
        let (found, expected) = (
            hamming.run_on_device(a, columns)?,
            hamming.run(&lists[0], on_host)?,
        );
        assert!(found.shape == expected.shape && found.indptr.to_vec()? == expected.indptr);
        assert!(
            found.indices.to_vec()? == expected.indices && found.data.to_vec()? == expected.data
        );
    }
    let bytes = device.upload("CASé".as_bytes())?;
    for (offsets, fault) in [
        ([0u64, 2, 1], "offsets of row 1"),
        ([0, 6, 6], "offsets of row 0"),
        ([0, 2, 5], "row 1 holds"),
    ] {
        let offsets = device.upload(&offsets)?;
        let outcome = hamming.run_on_device(DeviceSequences::new(&bytes, &offsets), None);
        refused(outcome, ErrorKind::Invalid, &[fault]);
    }
    Ok(())
}

fn hamming_takes_empty_lists_and_refuses_bad_ones(device: &Device) -> Outcome {
    let run = |cutoff: Cutoff, a: &[&str], b: &[&str]| {
        Hamming::new(device, cutoff)?.run(&a.iter().collect(), Some(&b.iter().collect()))
    };
    let (tall, wide) = (
        run(Mismatches(2), &["A", "C"], &[])?,
        run(Mismatches(2), &[], &["A"])?,
    );
    assert_eq!(
        (tall.shape, tall.indptr, wide.shape, wide.indptr),
        ([2, 0], vec![0; 3], [0, 1], vec![0])
    );
    assert_eq!(run(Percent(2), &[""], &["", "A"])?.data, [1]);
    refused(
        run(Percent(2), &["A"], &["A", "É"]),
        ErrorKind::Invalid,
        &["column 1", "not ASCII"],
    );
    let [a, c] = ["A", "C"].map(|symbol| symbol.repeat(65_535));
    assert_eq!(
        run(Mismatches(70_000), &[&a[1..]], &[&c[1..]])?.data,
        [65_535]
    );
    refused(
        run(Mismatches(70_000), &[&a], &[&c]),
        ErrorKind::Invalid,
        &["lower the cutoff"],
    );
    Ok(())
}
