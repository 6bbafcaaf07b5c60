//! What a rank that is outside MPI does instead, by what the operating system shows.

use mpitask_protocol::snapshot::Process;
use mpitask_protocol::vitals::{SystemCall, ThreadState};
use strum::IntoStaticStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Occupation {
    Computing,
    Sleeping,
    DiskWait,
    Swapping,
}

#[derive(Clone, Copy)]
pub struct OsActivity<'a> {
    pub occupation: Occupation,
    pub system_call: Option<&'a SystemCall>,
}

/// Reading a library's pages causes a few major faults too.
const LEAST_FAULTS: u64 = 4;

impl<'a> OsActivity<'a> {
    /// `None` if the threads of the process were not looked at.
    pub fn of(Process { vitals, motion, books, .. }: &'a Process) -> Option<Self> {
        vitals.threads.first()?;
        let (is_computing, faults) =
            motion.as_ref().map_or((false, 0), |it| (!it.computing.is_empty(), it.major_faults));
        let held = vitals.threads.iter().find(|thread| thread.state == ThreadState::DiskWait);
        let call_of = |tid| vitals.system_calls.iter().find(|call| call.tid == tid);
        let is_outside = |call: &&SystemCall| !books.threads.iter().any(|it| it.tid == call.tid && it.is_in_mpi());
        let (occupation, system_call) = match held {
            _ if vitals.swapped_bytes > 0 && faults >= LEAST_FAULTS => (Occupation::Swapping, None),
            Some(thread) => (Occupation::DiskWait, call_of(thread.tid)),
            None if is_computing => (Occupation::Computing, None),
            None => (Occupation::Sleeping, vitals.system_calls.iter().find(is_outside)),
        };
        Some(Self { occupation, system_call })
    }
}

#[cfg(test)]
mod tests {
    use mpitask_protocol::snapshot::Motion;
    use mpitask_protocol::vitals::OsThread;

    use super::*;

    #[test]
    fn faults_mean_swapping_only_with_memory_in_swap() {
        let mut process = crate::fixtures::node(0, 1, "a", 0..1).snapshot.processes.remove(0);
        process.vitals.threads = vec![OsThread { tid: 7, state: ThreadState::DiskWait, ..OsThread::default() }].into();
        process.vitals.system_calls =
            vec![SystemCall { tid: 7, name: "fsync".into(), file: Some("/scratch/out".into()) }];
        process.motion = Some(Motion { major_faults: 50, ..Motion::default() }.into());
        assert_eq!(OsActivity::of(&process).unwrap().occupation, Occupation::DiskWait);
        assert_eq!(OsActivity::of(&process).unwrap().system_call.unwrap().name, "fsync");
        process.vitals.swapped_bytes = 1 << 30;
        assert_eq!(OsActivity::of(&process).unwrap().occupation, Occupation::Swapping);
    }
}
