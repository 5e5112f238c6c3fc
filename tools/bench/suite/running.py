"""What deferring costs a program whose kernels have been generated, on the mock GPU."""

import statistics
import subprocess

from .bench import CLANG, DEPS, ROCM, ROOT, Bench, Cost

MOCK = ROOT / "tests/mock-gpu"
RUNTIME = DEPS / "hip-6.3/lib"
ROUNDS = 41

# With an argument, it prints the CPU seconds of its fastest thousand launches.
PROGRAM = """
#include <hip/hip_runtime.h>
#include <cstdio>
#include <ctime>
#include <utility>

template <int N> __global__ void numbered(int *out) { *out = N; }
template <int... N> auto kernel(int at, std::integer_sequence<int, N...>) {
    static void (*const all[])(int *) = {numbered<N>...};
    return all[at];
}
static double now() {
    timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}
int main(int count, char **) {
    auto chosen = kernel(0, std::make_integer_sequence<int, KERNELS>());
    double least = 1;
    for (int round = 0; round < (count > 1 ? 30 : 1); round++) {
        double start = now();
        for (int launch = 0; launch < (count > 1 ? 1000 : 1); launch++)
            chosen<<<1, 1>>>(nullptr);
        least = std::min(least, now() - start);
        if (hipGetLastError() || hipDeviceSynchronize())
            return 1;
    }
    printf("%.9f", least);
}
"""


def launch_and_start(bench: Bench) -> None:
    (bench.folder / "app.hip").write_text(PROGRAM)
    (bench.folder / "twin.c").write_text("_Bool mock_gpu_run_twin(void *launch) { return 1; }\n")
    bench.run(["cc", "-shared", "-fPIC", "twin.c", "-o", "twin.so"])
    bench.run([MOCK / "build.sh", bench.folder / "mock.so"])
    for kernels in (1, 1000):
        program(bench, kernels)


def program(bench: Bench, kernels: int) -> None:
    """It has so many small kernels, and launches one."""
    line = [CLANG, f"--rocm-path={ROCM}", "-O2", "-fPIC", "--offload-arch=gfx90a", "-c", "app.hip"]
    line.append(f"-DKERNELS={kernels}")
    hip = [f"{RUNTIME}/libamdhip64.so.6", f"-Wl,-rpath,{RUNTIME}"]
    deferring = [str(bench.hipkiln), "run", "--on-demand", "--"]
    for name, wrapper in (("plain", []), ("deferred", deferring)):
        bench.run([*wrapper, *line])
        bench.run(["g++", "app.o", *hip, "-Wl,--allow-shlib-undefined", "-o", name])

    mock = ["env", f"LD_PRELOAD={bench.folder}/mock.so", "MOCK_GPU_LOG=/dev/null"]
    mock.append(f"MOCK_GPU_TWINS={bench.folder}/twin.so")
    first_use = bench.run([*mock, "./deferred"])
    bench.row(f"{kernels} kernels: a start that generates its kernel", f"{first_use.wall:.2f} s")
    starts(bench, f"{kernels} kernels: a start, with the kernel in the cache", mock, None)
    (bench.folder / "list").write_text("numbered<0>\n")
    bench.run([bench.hipkiln, "fill", "--kernels", "list", "deferred"])
    starts(bench, f"{kernels} kernels: a start, after `fill`", mock, 1)

    def launches(name: str) -> float:
        command = [*mock, f"./{name}", "many"]
        return float(subprocess.check_output(command, cwd=bench.folder, env=bench.env))

    pairs = [(launches("plain"), launches("deferred")) for _ in range(ROUNDS)]
    plain, deferred = (statistics.median(times) for times in zip(*pairs, strict=True))
    figure = f"{deferred * 1000:.2f} µs, {deferred / plain:.3f} of plain"
    bench.row(f"{kernels} kernels: a launch", figure, "at most 1.02", deferred <= 1.02 * plain)


def starts(bench: Bench, what: str, mock: list[str], most: float | None) -> None:
    """Whole runs with one launch, of the two programs in turn."""
    runs = [[bench.run([*mock, it]) for it in ("./plain", "./deferred")] for _ in range(ROUNDS)]
    plain, deferred = (
        Cost(statistics.median(cost.cpu for cost in costs), 0) for costs in zip(*runs, strict=True)
    )
    bench.ratio(what, deferred, plain, "plain", most)
