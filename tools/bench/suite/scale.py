"""hipkiln's own costs, with a stand-in compiler."""

import os
import random
import subprocess
import time
from pathlib import Path

from .bench import JOBS, ROOT, Bench, compiled

TEN = "gfx900;gfx906;gfx908;gfx90a;gfx942;gfx1030;gfx1100;gfx1101;gfx1200;gfx1201"


def stand_in(bench: Bench, variants: str) -> None:
    """Uses the stand-in compiler on a manifest with these variants."""
    program = bench.folder / "clang"
    if not program.exists():
        bench.run(["cc", "-O2", "-static", "-o", program, ROOT / "tests/stand-in/clang.c"])
    bench.env["HIPKILN_CLANG"] = str(program)
    (bench.folder / "k.hip").write_text("// a kernel\n" * 400)
    manifest = f'[[module]]\nsource = "k.hip"\nvariants = {{ {variants} }}\n'
    (bench.folder / "kiln.toml").write_text(manifest)


def many_jobs(bench: Bench) -> None:
    """10,000 and 100,000 jobs: variants of one source, for ten targets."""
    each = []
    for jobs in (10_000, 100_000):
        stand_in(bench, f"A = {list(range(100))}, B = {list(range(jobs // 1000))}")
        arguments = [JOBS, "-t", TEN, "--cache", f"cache-{jobs}", "-o", f"out-{jobs}"]
        _, report = bench.build(*arguments)
        assert len(compiled(report)) == jobs
        cpu, memory = report["own_cpu_seconds"] / jobs * 1000, report["own_peak_rss_bytes"] / 2**20
        each.append((cpu, memory / jobs))
        bench.row(f"{jobs:,} jobs: own CPU", f"{cpu:.2f} ms a job", "at most 1 ms", cpu <= 1)
        bench.row(f"{jobs:,} jobs: own memory", f"{memory:.0f} MiB", "at most 300", memory <= 300)
        idle = bench.run([bench.hipkiln, "build", *arguments])
        figure = f"{idle.wall:.2f} s, {idle.cpu:.2f} CPU s"
        bench.row(f"{jobs:,} jobs: nothing to do", figure, "at most 2 s", idle.wall <= 2)
    for what, small, large in zip(("CPU", "memory"), *each, strict=True):
        # CPU time varies by a tenth between runs of one size.
        growth = 10 * large / small
        bench.row(f"{what} for 10 times the jobs", f"{growth:.1f} times", "linear", growth <= 11)


def long_tail(bench: Bench) -> None:
    """64 tokens, and 1,280 sleeping jobs: most are short, and a few are very long."""
    generator = random.Random(1)
    lengths = [*generator.sample(range(100, 1500), 124), 4000, 6000, 8000, 10000]
    generator.shuffle(lengths)
    stand_in(bench, f"SLEEP = {lengths}")
    ideal = max(max(lengths), 10 * sum(lengths) / 64) / 1000
    for number, known in enumerate(("nothing known", "costs recorded")):
        (bench.folder / "k.hip").write_text(f"// edit {number}\n")
        cost, report = bench.build("-j64", "-t", TEN)
        assert len(compiled(report)) == 10 * len(lengths)
        share = ideal / cost.wall
        figure = f"{cost.wall:.2f} s, of an ideal {ideal:.2f} s: {share:.1%}"
        bench.row(f"64 tokens, {known}", figure, "at least 95%", share >= 0.95)


def switches(pid: int) -> int:
    lines = [
        line
        for thread in Path(f"/proc/{pid}/task").iterdir()
        for line in (thread / "status").read_text().splitlines()
    ]
    return sum(int(line.split()[1]) for line in lines if "ctxt_switches" in line)


def waiting(bench: Bench) -> None:
    """One job runs on the implicit token, and the others wait for a jobserver that has none."""
    stand_in(bench, "SLEEP = [60000]")
    os.mkfifo(bench.folder / "fifo")
    read, write = os.pipe()
    os.set_blocking(read, False)
    forms = {"pipe": f"{read},{write}", "fifo": f"fifo:{bench.folder}/fifo"}
    for form, address in forms.items():
        log = bench.folder / f"{form}.log"
        env = {**bench.env, "MAKEFLAGS": f"-j2 --jobserver-auth={address}"}
        with subprocess.Popen(
            [bench.hipkiln, "build", "-t", TEN],
            cwd=bench.folder,
            env={**env, "STAND_IN_LOG": str(log)},
            pass_fds=(read, write),
            stderr=subprocess.DEVNULL,
        ) as build:
            while not log.exists():
                assert build.poll() is None
                time.sleep(0.1)
            time.sleep(1)
            before = switches(build.pid)
            time.sleep(5)
            wakeups = switches(build.pid) - before
            build.terminate()
        bench.row(f"waiting 5 s on a {form}", f"{wakeups} wake-ups", "none", wakeups == 0)
