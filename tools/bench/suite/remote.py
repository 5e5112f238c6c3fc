"""Hits in a remote cache whose every answer takes 20 ms."""

import asyncio
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .bench import DEPS, JOBS, Bench
from .scale import TEN, stand_in

COUNT = 10_000
LATENCY = 0.02
# ccache has one process for each compile, so it gets as many at once as hipkiln has look-ups.
AT_ONCE = 64


def hits(bench: Bench) -> None:
    """hipkiln has the stand-in compiler. ccache has GCC and one line of C, and neither runs either."""
    stand_in(bench, f"A = {list(range(100))}, B = {list(range(COUNT // 1000))}")
    (bench.folder / "k.c").write_text("int k = N;\n")
    rules = "rule cc\n command = ccache gcc -DN=$n -S k.c -o $out\n"
    rules += "".join(f"build objects/{n}.s: cc\n n = {n}\n" for n in range(COUNT))
    (bench.folder / "build.ninja").write_text(rules)

    with nginx(bench) as near, delayed(near) as far:
        use(bench, near, "first")
        bench.env["HIPKILN_REMOTE_WRITE"] = "1"
        bench.build(JOBS, "-t", TEN, "-o", "first")
        bench.run(["ninja", JOBS])
        bench.remove("objects")

        use(bench, far, "second")
        del bench.env["HIPKILN_REMOTE_WRITE"]
        ours, report = bench.build(JOBS, "-t", TEN, "-o", "second")
        theirs = bench.run(["ninja", f"-j{AT_ONCE}"])

    found = sum(job.get("remote", False) for job in report["jobs"])
    bench.row("hipkiln: remote hits", f"{found:,}", f"{COUNT:,}", found == COUNT)
    figure = (
        f"{ours.wall:.1f} s, {ours.cpu:.1f} CPU s, {ours.wall / theirs.wall:.2f} of ccache's time"
    )
    bench.row("hipkiln", figure, "at most 20 s", ours.wall <= 20)
    counts = subprocess.check_output(["ccache", "--print-stats"], env=bench.env, text=True)
    found = int(dict(line.split("\t") for line in counts.splitlines())["remote_storage_hit"])
    bench.row("ccache: remote hits", f"{found:,}")
    bench.row(f"ccache, {AT_ONCE} at once", f"{theirs.wall:.1f} s, {theirs.cpu:.1f} CPU s")


def use(bench: Bench, port: int, machine: str) -> None:
    """Gives both tools the server, and empty caches of their own."""
    bench.env["HIPKILN_REMOTE"] = f"http://127.0.0.1:{port}/hipkiln"
    bench.env["HIPKILN_CACHE"] = str(bench.folder / f"cache-{machine}")
    timeouts = "connect-timeout=10000|operation-timeout=10000"
    bench.env["CCACHE_REMOTE_STORAGE"] = f"http://127.0.0.1:{port}/ccache|{timeouts}"
    bench.env["CCACHE_DIR"] = str(bench.folder / f"ccache-{machine}")


@contextmanager
def nginx(bench: Bench) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (bench.folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid pid; events { worker_connections 1024; } http { "
        + "".join(f"{kind}_temp_path temporary; " for kind in kinds)
        + f"access_log off; log_not_found off; server {{ listen 127.0.0.1:{port}; root served; "
        "dav_methods PUT; create_full_put_path on; } }"
    )
    program = DEPS / "nginx/usr/sbin/nginx"
    with subprocess.Popen(
        [program, "-e", "stderr", "-p", bench.folder, "-c", "nginx.conf"]
    ) as server:
        try:
            while server.poll() is None:
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
            yield port
        finally:
            server.terminate()


@contextmanager
def delayed(port: int) -> Iterator[int]:
    """A port that leads to the same server, and holds every request back."""

    async def copy(
        reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float
    ) -> None:
        with suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                await asyncio.sleep(delay)
                writer.write(data)
        writer.close()

    async def connect(client_in: asyncio.StreamReader, client_out: asyncio.StreamWriter) -> None:
        server_in, server_out = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(copy(client_in, server_out, LATENCY), copy(server_in, client_out, 0))

    loop = asyncio.new_event_loop()
    proxy = loop.run_until_complete(asyncio.start_server(connect, "127.0.0.1", 0, backlog=512))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield proxy.sockets[0].getsockname()[1]
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
