"""Times each workload and its peer in one run, and checks that they agree.

tools/bench/workloads installs the peers and starts this. It fails if a goal is missed.
"""

import argparse
import ctypes
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from suite.bench import ROOT, Bench

DATA = ROOT / "tests/data"
CHANNELS = 61_200 * 1000
# The default weights of the amplitude, in millionths. Those of the time cost the same.
WEIGHTS = "-121016 -119899 -120923 -84895.9 261041 509881 373591 134899 -23360.5 -91319.5 "
WEIGHTS += "-112452 -118596 -121737 -121737 -121737 -121737"


def timed(runs: int, work: Callable[[], Any]) -> tuple[float, Any]:
    """The median of the seconds, over runs of up to 3 s in all, and the last result."""
    seconds: list[float] = []
    while len(seconds) < runs and sum(seconds) <= 3:
        result = None
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return median(seconds), result


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:,.{0 if seconds > 0.1 else 2}f} ms"


class Workloads:
    def __init__(self, bench: Bench, million: Path, on_host: bool) -> None:
        self.bench, self.million, self.on_host = bench, million, on_host

    def ours(self, name: str, data: bytes, *arguments: str) -> Any:
        file = self.bench.folder / "input"
        file.write_bytes(data)
        return json.loads(subprocess.check_output([self.bench.hipkiln, name, file, *arguments]))

    def beside(self, what: str, ours: float, name: str, peer: float, least: float | None) -> None:
        figure = f"{ms(ours)}; {name} {ms(peer)}: {peer / ours:.3g} times as fast"
        goal = f"at least {least:g}" if least else ""
        self.bench.row(what, figure, goal, not least or peer / ours >= least)

    def ecal(self) -> None:
        sample = np.load(DATA / "ecal/event.digis.npy")
        ours = self.ours("ecal", sample.tobytes())
        what, kernel = f"ECAL, 1,000 events on {ours['device']}", median(ours["kernel"])
        if self.on_host:
            self.beside(what, kernel, "C", self.ecal_in_c(sample, ours["sum"]), 0.5)
        else:
            rate, copy = 44e-9 * CHANNELS / kernel, 64e-9 * CHANNELS / median(ours["copy"])
            figure = f"{ms(kernel)}, {rate:.0f} GB/s; a copy {copy:.0f} GB/s: {rate / copy:.0%}"
            self.bench.row(what, figure, "at least 80%", rate >= 0.8 * copy)
        self.bench.row("the same from and to ordinary memory", ms(median(ours["with_copies"])))
        self.bench.row("one event from and to ordinary memory", ms(median(ours["one_event"])))

    def ecal_in_c(self, sample: Any, expected: float) -> float:
        source, library = Path(__file__).with_name("workloads_ecal.c"), self.bench.folder / "c.so"
        flags = ["-O3", "-march=native", "-ffast-math", "-fopenmp", "-fPIC", "-shared"]
        subprocess.check_call(["cc", *flags, source, "-o", library])
        samples = np.tile(np.resize(sample, (CHANNELS // 1000, 16)), (1000, 1))
        weights = (np.array(WEIGHTS.split() * 2, "f8") / 1e6).astype("f4")
        outputs = np.ones((3, CHANNELS), "f4")
        pointers = [ctypes.c_void_p(it.ctypes.data) for it in (samples, weights, *outputs)]
        loop = ctypes.CDLL(str(library)).ecal
        seconds, _ = timed(11, lambda: loop(ctypes.c_size_t(CHANNELS), *pointers))
        assert np.isclose(outputs[0].sum(dtype="f8"), expected)
        return seconds

    def hamming(self) -> None:
        if not self.million.exists():
            draw_million(self.million)
        for file in DATA / "hamming/trb_100k.txt.gz", self.million:
            text = gzip.decompress(file.read_bytes())
            ours, strings = self.ours("hamming", text), np.unique(text.decode().split())
            what = f"Hamming, {len(strings):,} sequences on {ours['device']}"
            seconds = median(ours["sorted"])
            if self.on_host:
                self.beside(what, seconds, "symscan", symscan(strings.tolist(), ours), 1)
            elif ours["device"].startswith("cuda"):
                least = 50 if file == self.million else None
                self.beside(what, seconds, "scirpy", scirpy(strings, ours), least)
            else:
                self.bench.row(what, ms(seconds))
            self.bench.row(
                f"the same unsorted; {ours['entries']:,} entries", ms(median(ours["unique"]))
            )
            self.bench.row("the same from and to the device", ms(median(ours["resident"])))

    def scale_fit(self) -> None:
        gemmi = import_module("gemmi")
        mtz = gemmi.read_mtz_file(str(DATA / "scale-fit/5orl.mtz"))
        rows = np.array(mtz, "f4")
        rows[:, :3] = rows[:, :3].astype("i4").view("f4")
        ours = self.ours("scale-fit", rows.tobytes(), *map(str, mtz.cell.parameters))
        peer = median(gemmi_grid(gemmi, mtz, ours["table"]) for _ in range(3))
        what = f"scale fit, {len(ours['table'])} pairs of 5orl on {ours['device']}"
        self.beside(what, median(ours["whole"]), "gemmi", peer, 1 if self.on_host else 100)
        self.bench.row("the same with the points on the device", ms(median(ours["resident"])))
        self.bench.row("and with a robust fine pass", ms(median(ours["robust"])))


def draw_million(file: Path) -> None:
    """Distinct junctions from OLGA's human TRB model, as are the 100,000."""
    print("drawing a million sequences", file=sys.stderr)
    models, drawing = import_module("olga.load_model"), import_module("olga.sequence_generation")
    folder = Path(str(models.__file__)).parent / "default_models/human_T_beta"
    genes, model = models.GenomicDataVDJ(), models.GenerativeModelVDJ()
    names = "model_params.txt", "V_gene_CDR3_anchors.csv", "J_gene_CDR3_anchors.csv"
    genes.load_igor_genomic_data(*(str(folder / name) for name in names))
    model.load_and_process_igor_model(str(folder / "model_marginals.txt"))
    source = drawing.SequenceGenerationVDJ(model, genes)
    np.random.seed(1)
    drawn: dict[str, None] = {}
    while len(drawn) < 1_000_000:
        drawn[source.gen_rnd_prod_CDR3()[1]] = None
    file.write_bytes(gzip.compress("\n".join(drawn).encode()))


def symscan(strings: list[str], ours: Any) -> float:
    """It lists each pair once, and makes no matrix."""
    search = import_module("symscan").get_neighbors_within
    seconds, (rows, columns, distances) = timed(5, lambda: search(strings, 2, "hamming"))
    both = (rows.astype("i8") + columns) * (distances + 1)
    assert 2 * len(rows) + len(strings) == ours["entries"]
    assert both.sum() + np.arange(len(strings)).sum() == ours["sum"]
    return seconds


def scirpy(strings: Any, ours: Any) -> float:
    """Its default width fails on a million. A first, small call compiles its kernel."""
    metrics = import_module("scirpy.ir_dist.metrics")
    width = 1500 if len(strings) > 100_000 else 1000
    calculator = metrics.GPUHammingDistanceCalculator(cutoff=2, gpu_block_width=width)
    calculator.calc_dist_mat(strings[::100])
    seconds, matrix = timed(5, lambda: calculator.calc_dist_mat(strings))
    assert matrix.nnz == ours["entries"]
    assert (matrix.indices.astype("i8") * matrix.data).sum() == ours["sum"]
    return seconds


def gemmi_grid(gemmi: Any, mtz: Any, table: list[list[float]]) -> float:
    """Only its fits are timed, and not adding the solvent or preparing the points."""
    observed = mtz.get_value_sigma("FP", "SIGFP")
    atoms, mask = mtz.get_f_phi("FC", "PHIC"), mtz.get_f_phi("FMASK", "PHIMASK")
    s, total = atoms.make_1_d2_array() / 4, 0.0
    for k_sol, b_sol, r in table:
        model = atoms.copy()
        model.value_array[:] += k_sol * np.exp(-b_sol * s) * mask.value_array
        scaling = gemmi.Scaling(mtz.cell, mtz.spacegroup)
        scaling.use_solvent = False
        scaling.prepare_points(model, observed)
        start = time.perf_counter()
        scaling.fit_isotropic_b_approximately()
        scaling.fit_parameters()
        theirs = scaling.calculate_r_factor()
        total += time.perf_counter() - start
        assert abs(theirs - r) < 1e-4
    return total


def main() -> int:
    names = ["ecal", "hamming", "scale-fit"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("million", type=Path, help="where the million sequences are kept")
    parser.add_argument("cases", nargs="*", help=" ".join(names))
    parser.add_argument("--backend", choices=["hip", "cuda", "host"], required=True)
    parser.add_argument("--threads", type=int, help="the cores for us and for the peer")
    arguments = parser.parse_intermixed_args()
    if not set(arguments.cases) <= set(names):
        parser.error(f"the cases are {', '.join(names)}")
    os.environ["HIPKILN_BACKEND"] = arguments.backend
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.threads])
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder, "work"), arguments.program.resolve())
        workloads = Workloads(bench, arguments.million, arguments.backend == "host")
        for case in arguments.cases or names:
            getattr(workloads, case.replace("-", "_"))()
        bench.print()
    return int(bool(bench.missed))


if __name__ == "__main__":
    sys.exit(main())
