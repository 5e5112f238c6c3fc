//! The streams of one device.

use std::sync::{Arc, Mutex, Weak};

use super::context::Context;
use super::queue::Queue;
use crate::error::Result;
use crate::sync::lock;

pub(crate) struct QueueSet {
    context: Arc<Context>,
    /// Every stream that the user has been given.
    registered: Mutex<Vec<Weak<Queue>>>,
    /// Streams without work, so that an upload need not wait behind other work.
    idle: Mutex<Vec<Arc<Queue>>>,
}

impl QueueSet {
    pub fn new(context: &Arc<Context>) -> QueueSet {
        QueueSet {
            context: context.clone(),
            registered: Mutex::default(),
            idle: Mutex::default(),
        }
    }

    pub fn register(&self, queue: &Arc<Queue>) {
        lock(&self.registered).push(Arc::downgrade(queue));
    }

    /// The stream must be idle.
    pub fn unregister(&self, queue: &Arc<Queue>) {
        lock(&self.registered).retain(|known| known.as_ptr() != Arc::as_ptr(queue));
    }

    /// The streams on which the user may have queued work.
    pub fn registered(&self) -> Vec<Arc<Queue>> {
        let registered = lock(&self.registered);
        registered.iter().filter_map(Weak::upgrade).collect()
    }

    /// Lends a stream that has no work, and waits behind no other. `work` must leave it idle.
    pub fn with_idle(&self, work: impl FnOnce(&Arc<Queue>) -> Result<()>) -> Result<()> {
        let idle = lock(&self.idle).pop();
        let queue = match idle {
            Some(queue) => queue,
            None => Queue::urgent(&self.context)?,
        };
        work(&queue)?;
        lock(&self.idle).push(queue);
        Ok(())
    }
}
