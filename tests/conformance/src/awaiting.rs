//! Events as futures, on the smallest executor that there can be. These cases run alone.

use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use hipkiln::{Device, Event};

use crate::gate::Gate;
use crate::support::{Outcome, cases};

cases![each_awaited_event_wakes_its_task_once_and_in_time];

struct Task(&'static str, mpsc::Sender<&'static str>);

impl Wake for Task {
    fn wake(self: Arc<Task>) {
        _ = self.1.send(self.0);
    }
}

fn each_awaited_event_wakes_its_task_once_and_in_time(device: &Device) -> Outcome {
    let (stream, (sender, woken)) = (device.new_stream()?, mpsc::channel());
    let poll = |event: &mut Event, task| {
        let waker = Waker::from(Arc::new(Task(task, sender.clone())));
        Pin::new(event)
            .poll(&mut Context::from_waker(&waker))
            .map(Result::unwrap)
    };
    let next = |seconds| woken.recv_timeout(Duration::from_secs_f64(seconds)).ok();
    let (first_gate, mut early) = (Gate::on(&stream)?, stream.record()?);
    let (second_gate, mut late) = (Gate::on(&stream)?, stream.record()?);
    let (mut abandoned, mut last) = (stream.record()?, stream.record()?);
    // The later event is awaited first, and the earlier one then moves to another task.
    assert_eq!(poll(&mut late, "late"), Poll::Pending);
    assert_eq!(poll(&mut early, "replaced"), Poll::Pending);
    assert_eq!(poll(&mut early, "early"), Poll::Pending);
    assert_eq!(poll(&mut abandoned, "last"), Poll::Pending);
    assert_eq!(poll(&mut last, "last"), Poll::Pending);
    drop(abandoned);
    assert_eq!(next(0.05), None);

    let _first = first_gate.open();
    assert_eq!((next(20.0), next(0.05)), (Some("early"), None));
    assert_eq!(poll(&mut early, "early"), Poll::Ready(()));
    second_gate.assert_closed();
    drop(second_gate);
    let mut rest = [next(20.0), next(20.0), next(20.0)];
    rest.sort();
    assert_eq!(rest, [Some("last"), Some("last"), Some("late")]);
    assert_eq!(
        [poll(&mut late, "late"), poll(&mut last, "last")],
        [Poll::Ready(()); 2]
    );

    let mut done = stream.record()?;
    done.synchronize()?;
    assert_eq!(
        (poll(&mut done, "done"), next(0.05)),
        (Poll::Ready(()), None)
    );
    Ok(())
}
