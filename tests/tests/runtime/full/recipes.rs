//! The examples that work with other libraries: code from hipRTC, and PyTorch's tensors.

use hipkiln_tests::mock::{self, Runtime};
use hipkiln_tests::{Project, Run, SYSTEM_PYTHON, command, deps, repo};

const LIBRARY: &str = "libsaxpy_torch.so";

#[test]
fn code_from_hiprtc_is_loaded_and_launched() {
    let project = Project::default();
    let twin = "extern \"C\" __global__ void apply(float *x, unsigned n) {
        if (threadIdx.x < n) x[threadIdx.x] *= x[threadIdx.x];
    }";
    project.write("twin.hip", twin);
    project.sh("hipkiln build twin.hip -t host").ok();
    let apply = |expression| {
        let mut run = Runtime::Hip63.command("hiprtc", "gfx90a:xnack-");
        run.env(
            "MOCK_GPU_HOST_MODULES",
            project.path("kernels/twin/host.co"),
        );
        run.arg(expression).run()
    };
    let result = "code for gfx90a:sramecc+:xnack- gives [1.0, 4.0, 9.0]";
    apply("x * x").ok().shows(&[result]);
    apply("x * y").says(1, &["undeclared identifier 'y'"]);
}

#[test]
fn pytorchs_tensors_on_the_cpu_get_the_result() {
    let script = r#"
import sys, torch, saxpy
saxpy.main()
run = saxpy.Saxpy(sys.argv[1])
x, y = torch.rand(2, 100_003)
assert torch.equal(run(2, x, y), 2 * x + y) and run(2, x[:0], y[:0]).numel() == 0
for wrong in x[1:], x.double(), x.to("meta"), x.clone().requires_grad_():
    try:
        run(2, wrong, y)
    except ValueError:
        print("refused")
"#;
    let mut python = command(deps().join("torch/bin/python"));
    python.current_dir(repo().join("examples/pytorch"));
    python
        .args(["-B", "-c", script])
        .arg(mock::program(LIBRARY));
    let result = "2x + y on cpu is [[10.0, 16.0], [12.0, 18.0], [14.0, 20.0]]\n";
    assert_eq!(
        python.run().ok().out,
        result.to_owned() + &"refused\n".repeat(4)
    );
}

/// No PyTorch for ROCm is at hand, so this script makes HIP's calls in its place. Its stream is
/// held up while hipkiln launches, which shows a launch that waits, or that takes another stream.
const AS_PYTORCH: &str = r#"
import sys, threading
from ctypes import *
hip, saxpy = CDLL(sys.argv[1]), CDLL(sys.argv[2]).saxpy
def call(name, *arguments):
    assert getattr(hip, name)(*arguments) == 0, name
stream, x, y, current = c_void_p(), c_void_p(), c_void_p(), c_int()
values, size = (c_float * 3)(1, 2, 3), c_size_t(12)
call("hipSetDevice", 1)
call("hipStreamCreateWithFlags", byref(stream), 1)
call("hipMalloc", byref(x), size)
call("hipMalloc", byref(y), size)
call("hipMemcpy", y, values, size, 1)
is_launched = threading.Event()
hold = CFUNCTYPE(None, c_void_p, c_int, c_void_p)(lambda *_: print(is_launched.wait(60)))
fail = CFUNCTYPE(None, c_void_p, c_size_t)(lambda text, size: print(string_at(text, size)))
def launch(index):
    saxpy(b"hip", c_size_t(index), stream, c_float(10), x, y, 3, fail)
call("hipSetDevice", 0)
launch(1)
call("hipGetDevice", byref(current))
call("hipSetDevice", 1)
call("hipStreamAddCallback", stream, hold, None, 0)
call("hipMemcpyAsync", x, y, size, 3, stream)
launch(1)
is_launched.set()
call("hipStreamSynchronize", stream)
call("hipMemcpy", values, y, size, 2)
print(list(values), "on", current.value)
launch(2)
"#;

#[test]
fn a_launch_joins_pytorchs_stream_without_waiting() {
    for runtime in Runtime::BOTH {
        let mut python = runtime.command(SYSTEM_PYTHON, "gfx90a:xnack-,gfx1030");
        python.args(["-c", AS_PYTORCH]).arg(runtime.library());
        python.arg(mock::program(LIBRARY)).run().ok().shows(&[
            "True\n[11.0, 22.0, 33.0] on 0\n",
            "there is no hip device 2",
        ]);
    }
}
