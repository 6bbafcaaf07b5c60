//! What `why` says of whole snapshots, beside what it says of their summaries.

use mpitask_analysis::sources::{SourceMap, Sources};
use mpitask_analysis::why::diagnose;
use mpitask_analysis::{System, join_worlds};
use mpitask_protocol::fold::cut_histories;
use mpitask_protocol::ids::Gps;
use mpitask_protocol::level::Level;
use mpitask_protocol::snapshot::Node;
use mpitask_report::cells::Cells;
use mpitask_report::json;
use mpitask_report::why::Report;

use crate::daemons::as_gathered;

/// As text and as JSON, with the processes whose histories were missed.
fn reports(nodes: &[Node], stall: f64, sources: &dyn Sources) -> (String, Vec<Gps>) {
    let joined = join_worlds(nodes, &[]);
    let (system, mut printed) = (System::new(&joined, &[]), Vec::new());
    for job in &system.jobs {
        let diagnosis = &diagnose(&system, job, stall, sources);
        printed
            .extend(Report { job, diagnosis, profile: None, names_job: false, is_whole: true }.text(sources).bytes());
        let record = json::job_with_diagnosis(job, job, diagnosis, None, &Cells::new(sources));
        json::print(&[], [record].into_iter(), &mut printed).expect("a vector takes any bytes");
    }
    (String::from_utf8_lossy(&printed).into_owned(), system.jobs.iter().flat_map(|it| it.missed_histories()).collect())
}

/// The summaries start without any history, and get those that the diagnosis misses.
pub fn whole_and_summarized(whole: &[Node], stall: f64, sources: &SourceMap) -> [String; 2] {
    let folded = as_gathered(whole.to_vec(), Level::Everything).expect("a summary can be read");
    let mut nodes = as_gathered(whole.to_vec(), Level::Diagnosis).expect("a summary can be read");
    nodes.iter_mut().flat_map(|node| &mut node.snapshot.processes).for_each(cut_histories);
    loop {
        let (summarized, missed) = reports(&nodes, stall, sources);
        if missed.is_empty() {
            return [reports(whole, stall, sources).0, summarized];
        }
        for (Node { id, snapshot }, later) in nodes.iter_mut().zip(&folded) {
            let pairs = snapshot.processes.iter_mut().zip(&later.snapshot.processes);
            let wanted = pairs.filter(|(process, _)| missed.contains(&Gps { node: *id, index: process.index }));
            wanted.for_each(|(process, later)| process.adopt_histories(later));
        }
    }
}
