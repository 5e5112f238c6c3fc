//! Every public item of the release's `hipkiln-jobs`, with its signature.
//!
//! Nothing here runs. The test is that it compiles, as a user's code must.
#![allow(dead_code, clippy::type_complexity)]

use std::fmt::{Debug, Display};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::time::Instant;

use hipkiln_jobs::{
    Allocation, Cost, Error, Event, Form, Grant, Lock, Needs, Options, Output, Pool, Queue, Runner,
    die_of, dry_run, format_size, parse_size, serve,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

fn is_plain<T: Copy + Debug + Default + Send + Sync>() {}
fn is_choice<T: Copy + Debug + Eq + Send + Sync>() {}
fn is_saved<T: PartialEq + Serialize + DeserializeOwned>() {}

fn functions() {
    let _: fn() -> bool = dry_run;
    let _: fn(i32) -> ! = die_of;
    let _: fn(u64) -> String = format_size;
    let _: fn(&str) -> Result<u64, String> = parse_size;
    let _: fn(&Path, i64) -> io::Result<Lock> = Lock::wait;
}

fn errors(cause: io::Error) -> impl std::error::Error + Send + Sync + 'static {
    let _: fn(i32) -> Error = Error::Interrupted;
    let _: fn(io::Error) -> Error = Error::Io;
    let _: fn(String) -> Error = Error::Slurm;
    let _: fn(rustix::io::Errno) -> Error = Error::from;
    Error::from(cause)
}

fn pools(options: Options) {
    is_plain::<(Options, Form)>();
    is_choice::<(Grant, Form)>();
    let _: Option<usize> = options.jobs;
    let _: Option<usize> = options.jobs_alone;
    let _: Option<u64> = options.memory;
    let _: [Form; 3] = [Form::Both, Form::Pipe, Form::Fifo];
    let _: [Grant; 5] = [
        Grant::Jobserver,
        Grant::Asked,
        Grant::Make,
        Grant::Unreachable,
        Grant::Machine,
    ];
    let _: &dyn Display = &Grant::Machine;
    let _: fn(Options) -> Result<Pool, Error> = Pool::new;
    let _: fn(&mut Pool, PathBuf) = Pool::share_budget;
    let _: fn(&Pool) -> usize = Pool::jobs;
    let _: fn(&Pool) -> u64 = Pool::memory;
    let _: fn(&Pool) -> Grant = Pool::grant;
    let _: fn(&Pool) -> Option<String> = Pool::warning;
    let _: fn(&Pool) -> Result<(), Error> = Pool::check;
    let _: fn(&Pool, &mut Command, Form) -> io::Result<()> = Pool::offer;
}

fn run<T: Clone + Send, R: Send, X>(
    pool: &Pool,
    work: impl Fn(&T, &mut Runner) -> R + Sync,
    drive: impl FnOnce(&mut Queue<T, R>) -> X,
) -> X {
    pool.run(work, drive)
}

fn run_on<T: Clone + Send, R: Send, X>(
    pool: &Pool,
    allocation: Option<&Allocation>,
    work: impl Fn(&T, &mut Runner) -> R + Sync,
    drive: impl FnOnce(&mut Queue<T, R>) -> X,
) -> X {
    pool.run_on(allocation, work, drive)
}

fn queues<'scope, T: Clone + Send + 'scope, R: Send + 'scope>(
    queue: &mut Queue<'scope, '_, T, R>,
    task: T,
    needs: Needs,
    keep: impl FnMut(&T) -> bool,
) {
    is_plain::<Needs>();
    let _: Option<f64> = needs.seconds;
    let _: Option<u64> = needs.memory;
    let _: [u32; 3] = needs.groups;
    let _: bool = needs.urgent;
    let _: u32 = needs.rank;
    let () = queue.push(task, needs);
    let () = queue.retain(keep);
    let _: Result<Option<Event<T, R>>, Error> = queue.wait();
    let _: f64 = queue.end_steps();
}

fn events<T, R>(event: Event<T, R>) {
    let _: fn(T) -> Event<T, R> = Event::Started;
    let _: fn(T, Cost) -> Event<T, R> = Event::Retrying;
    let _: fn(usize) -> Event<T, R> = Event::Joined;
    let _: fn(String) -> Event<T, R> = Event::Left;
    if let Event::Finished {
        task,
        result,
        cost,
        started,
        lane,
        node,
        ..
    } = event
    {
        let _: (T, R, Cost, Instant, usize, Option<Arc<str>>) =
            (task, result, cost, started, lane, node);
    }
}

fn runners<'a, A: DeserializeOwned>(runner: &mut Runner<'a>, question: &impl Serialize) {
    let _: fn(&Runner<'a>) -> Cost = Runner::cost;
    let _: [fn(&mut Runner<'a>, &mut Command) -> io::Result<Output>; 2] =
        [Runner::run, Runner::run_tree];
    let _: fn(&mut Runner<'a>, &mut Command, Form) -> io::Result<Output> = Runner::run_served;
    let _: fn(&mut Runner<'a>, String) = Runner::reject_node;
    let _: Option<&str> = runner.node();
    let _: io::Result<A> = runner.ask::<A>(question);
}

fn outcomes(cost: Cost, output: Output) {
    is_plain::<Cost>();
    is_saved::<Cost>();
    let _: fn(&mut Cost, Cost) = Cost::add;
    let _: fn() -> Cost = Cost::own;
    let _: [f64; 2] = [cost.wall_seconds, cost.cpu_seconds];
    let _: [u64; 2] = [cost.peak_rss_bytes, cost.major_faults];
    let _: &dyn Debug = &output;
    let _: fn(&Output) -> bool = Output::out_of_memory;
    let _: ExitStatus = output.status;
    let _: Vec<u8> = output.text;
}

fn slurm<Q: DeserializeOwned, A: Serialize>(
    allocation: &Allocation,
    answer: impl Fn(Q) -> A + Sync,
) {
    let _: &dyn Debug = allocation;
    let _: fn(PathBuf, &str) -> Option<Allocation> = Allocation::current;
    let _: fn(&mut Allocation, String, String) = Allocation::require;
    let _: Result<(), Error> = serve::<Q, A>(answer);
}
