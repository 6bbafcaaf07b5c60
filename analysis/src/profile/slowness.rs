//! What late ranks do with their extra time, by the kernel's counts.

use mpitask_protocol::profile::Usage;

use super::rank_time::{RankTime, mean};

const LEAST_FAULTS_PER_SECOND: f64 = 20.0;
const LEAST_BYTES_PER_SECOND: f64 = 16_384.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Slowness {
    /// They run on a CPU.
    Computing,
    /// The share of their time in which they are ready to run, and have no CPU.
    SharedCpu(f64),
    /// The bytes that each reads and writes in a second.
    InputOutput(f64),
    /// The pages that each fetches from a disk in a second.
    Swapping(f64),
    /// They are off the CPU, and do not want one.
    Blocked,
}

/// Each for one second of one rank, on average.
struct Rates {
    user: f64,
    system: f64,
    queued: f64,
    bytes: f64,
    faults: f64,
}

impl Rates {
    fn of(ranks: &[RankTime], some: &[usize]) -> Option<Self> {
        let known = || some.iter().filter_map(|rank| ranks[*rank].profile.usage).filter(|usage| usage.seconds > 0.0);
        let rate = |part: fn(&Usage) -> f64| mean(known().map(|usage| part(&usage) / usage.seconds));
        known().next().map(|_| Self {
            user: rate(|it| it.user),
            system: rate(|it| it.system),
            queued: rate(|it| it.queued),
            bytes: rate(|it| it.bytes as f64),
            faults: rate(|it| it.major_faults as f64),
        })
    }

    fn blocked(&self) -> f64 {
        (1.0 - self.user - self.system - self.queued).max(0.0)
    }
}

/// `work` is the late ranks' share of time at work, and `lead` how much more that is than the others'. A cause must be able to explain
/// much of the lead.
pub fn of(ranks: &[RankTime], late: &[usize], punctual: &[usize], work: f64, lead: f64) -> Option<Slowness> {
    let (own, others) = (Rates::of(ranks, late)?, Rates::of(ranks, punctual)?);
    Some(if own.queued - others.queued >= lead / 2.0 {
        Slowness::SharedCpu(own.queued)
    } else if own.faults >= LEAST_FAULTS_PER_SECOND.max(4.0 * others.faults) && own.blocked() + own.system >= lead / 4.0
    {
        Slowness::Swapping(own.faults)
    } else if own.bytes >= LEAST_BYTES_PER_SECOND.max(4.0 * others.bytes) && own.blocked() + own.system >= lead / 2.0 {
        Slowness::InputOutput(own.bytes)
    } else if own.blocked() - others.blocked() >= lead / 2.0 || own.blocked() > 1.0 - work / 2.0 {
        Slowness::Blocked
    } else {
        Slowness::Computing
    })
}
