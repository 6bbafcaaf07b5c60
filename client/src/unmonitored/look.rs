//! Reads the stacks and calls of this host's processes that have no shim.

use std::time::Duration;

use mpitask_analysis::stacks::has_changed_call;
use mpitask_analysis::why::PATIENCE;
use mpitask_host::memory::{self, Span};
use mpitask_host::tracer;
use mpitask_protocol::recovered::Recovered;
use mpitask_protocol::snapshot::{Motion, Process};
use mpitask_protocol::stack::{Target, Traced};
use serde::{Deserialize, Serialize};

/// How much is read.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Depth {
    Stacks,
    Calls,
    /// The calls twice, to see which ranks move.
    Motion,
}

pub async fn at(processes: &mut [&mut Process], depth: Depth) {
    let earlier = once(processes, depth).await;
    if depth != Depth::Motion || processes.is_empty() {
        return;
    }
    let before: Vec<Process> = processes.iter().map(|process| (**process).clone()).collect();
    // A quick loop may look the same at every pause, if it spends nearly all of its time in one call.
    let spans = before.iter().zip(&earlier).flat_map(|(process, recovered)| {
        let saved = recovered.iter().flat_map(|it| &it.calls).filter_map(|call| call.saved_on_entry);
        saved.map(|(address, length)| Span { pid: process.pid, address, length })
    });
    let gap = tokio::time::sleep(Duration::from_secs_f64(PATIENCE));
    let calling = memory::changing(spans, Duration::from_secs_f64(PATIENCE));
    gap.await;
    let later = once(processes, depth).await;
    for ((process, before), calls) in processes.iter_mut().zip(before).zip(earlier.into_iter().zip(later)) {
        let moved = match calls {
            _ if calling.contains(&process.pid) => true,
            (Some(earlier), Some(later)) => earlier != later || later.calls.iter().any(|it| it.callers.is_none()),
            (earlier, later) => earlier != later || has_changed_call(&before, process),
        };
        process.motion = Some(Motion { moved, ..Motion::default() }.into());
        process.books.threads.iter_mut().filter(|_| !moved).for_each(|thread| thread.seconds = PATIENCE);
    }
}

async fn once(processes: &mut [&mut Process], depth: Depth) -> Vec<Option<Recovered>> {
    let target =
        |pid| Target { pid, spared: Vec::new(), in_mpi: Vec::new(), dying: None, wants_calls: depth != Depth::Stacks };
    let traced = tracer::trace(&processes.iter().map(|process| target(process.pid)).collect::<Vec<_>>()).await;
    let adopt = |(process, traced): (&mut &mut Process, Traced)| {
        process.set_trace(traced.trace, &traced.modules);
        process.set_recovered(traced.recovered.as_ref());
        traced.recovered
    };
    processes.iter_mut().zip(traced).map(adopt).collect()
}
