//! Where a job's time goes, and which ranks the others wait for.
//!
//! The time that ranks do not work has three parts. *Imbalance* is what the others work less than the busiest ranks. The rest is what
//! even those wait: for a rank that still works, which is *moving imbalance*, or for none, which is *communication*.

mod chains;
mod finding;
mod grid;
mod lateness;
mod lines;
mod links;
mod partners;
mod rank_time;
mod slowness;
mod stretch;

use itertools::Itertools;

pub use self::chains::Holdup;
use self::chains::Holdups;
pub use self::finding::{Imbalance, ProfileCause, ProfileFinding};
pub use self::grid::TimeGrid;
use self::lateness::Lateness;
pub use self::lines::CallLine;
use self::lines::LineNumbers;
use self::partners::PartnerMap;
pub use self::rank_time::RankTime;
use self::rank_time::mean;
pub use self::slowness::Slowness;
pub use self::stretch::Stretch;
use crate::job::Job;
use crate::process::Located;
use crate::sources::Sources;
use crate::why::Diagnosis;

/// In seconds. A shorter pause of all ranks is not worth a word.
const SHORTEST_STANDSTILL: f64 = 2.0;
/// A loop is *long* from so many seconds and rounds on, and has *few* calls up to so many.
const LONG_LOOP: (f64, u64) = (10.0, 100);
const FEW_CALLS: usize = 6;

pub struct JobProfile<'a> {
    /// Those that have samples, in order of rank.
    pub ranks: Vec<RankTime<'a>>,
    pub seconds: f64,
    /// Of each rank, on average.
    pub samples: u64,
    /// By how much sampling itself may have shifted a share of time.
    pub disturbance: f64,
    pub efficiency: Efficiency,
    pub findings: Vec<ProfileFinding<'a>>,
    /// How much longer the job must run before a rank that is a tenth slower would show.
    pub seconds_to_wait: Option<f64>,
    /// For how long no rank has moved, if some rank is in MPI.
    pub standstill: Option<f64>,
    pub grid: TimeGrid,
    lines: Vec<CallLine<'a>>,
    holdups: Holdups,
}

/// As the POP centre of excellence defines them, from each rank's share of time at work.
#[derive(Clone, Copy)]
pub struct Efficiency {
    /// The mean share.
    pub parallel: f64,
    /// The mean against the highest.
    pub load_balance: f64,
    /// The highest.
    pub communication: f64,
}

/// The time in the calls of one function on one line.
pub struct CallShare<'a> {
    pub line: CallLine<'a>,
    pub share: f64,
    /// `None` if no instant that was kept has a rank waiting there.
    pub holdup: Option<Holdup>,
}

/// The few calls that all ranks have long kept to.
pub struct LongLoop<'a> {
    /// With how often one rank has made each.
    pub calls: Vec<(CallLine<'a>, u64)>,
    pub seconds: f64,
}

impl<'a> JobProfile<'a> {
    /// `None` if no rank has a sample. Calls that `sources` puts on one line count as one.
    pub fn of(job: &Job<'a>, sources: &dyn Sources) -> Option<Self> {
        let mut numbers = LineNumbers::new(sources);
        let mut ranks: Vec<RankTime> = job.processes.iter().filter_map(|at| RankTime::of(*at, &mut numbers)).collect();
        ranks.sort_by_key(|rank| rank.at.rank());
        let seconds = ranks.iter().map(|rank| rank.profile.seconds).reduce(f64::max)?;
        let samples = mean(ranks.iter().map(|rank| rank.profile.samples as f64)) as u64;

        let (grid, partners) = (TimeGrid::of(&ranks), PartnerMap::of(job, &ranks));
        let lateness = Lateness::of(&ranks, &grid, &partners, samples);
        lateness.late.iter().for_each(|position| ranks[*position].is_late = true);
        let holdups = Holdups::of(&ranks, &partners, &lateness.busiest, numbers.lines.len());
        let standstill = standstill(job);

        let disturbance = ranks.iter().map(RankTime::disturbance).fold(0.0, f64::max);
        let imbalance = finding::imbalance(job, &ranks, &lateness, &mut numbers);
        // A wait for a rank that was not heard from, or a hang, would pass for communication.
        let is_whole = job.size().is_none_or(|size| size as usize <= ranks.len());
        let has_run = standstill.is_none_or(|still| still < seconds / 10.0);
        let mut findings = Vec::from_iter(imbalance);
        if is_whole && has_run {
            let waits = finding::waits_of_the_busiest(&ranks, &lateness, &holdups, samples, disturbance, &mut numbers);
            findings.extend(waits);
        }
        let parallel = mean(ranks.iter().map(RankTime::at_work));
        let communication = lateness.highest.max(parallel);
        let load_balance = if communication > 0.0 { parallel / communication } else { 1.0 };
        Some(Self {
            efficiency: Efficiency { parallel, load_balance, communication },
            seconds_to_wait: lateness.growth_needed.map(|factor| seconds * (factor - 1.0)),
            lines: numbers.lines,
            ranks,
            seconds,
            samples,
            disturbance,
            findings,
            standstill,
            grid,
            holdups,
        })
    }

    /// Of any other job, a diagnosis has more to say.
    pub fn if_progressing(job: &Job<'a>, diagnosis: &Diagnosis, sources: &dyn Sources) -> Option<Self> {
        diagnosis.is_progressing().then(|| Self::of(job, sources))?
    }

    /// The share of the selected ranks' time.
    pub fn in_mpi(&self, is_selected: impl Fn(Located) -> bool) -> f64 {
        mean(self.ranks.iter().filter(|rank| is_selected(rank.at)).map(RankTime::in_mpi))
    }

    /// Of each rank, on average.
    pub fn calls_per_second(&self) -> f64 {
        mean(self.ranks.iter().map(RankTime::calls_per_second))
    }

    /// The shares of the selected ranks' time, the largest first.
    pub fn calls(&self, is_selected: impl Fn(Located) -> bool) -> Vec<CallShare<'a>> {
        let (mut sums, mut count) = (vec![(0.0, None); self.lines.len()], 0.0);
        for rank in self.ranks.iter().filter(|rank| is_selected(rank.at)) {
            count += 1.0;
            for (call, line) in rank.profile.calls.iter().zip(&*rank.lines).filter(|(call, _)| call.inside > 0) {
                let (sum, example) = &mut sums[*line as usize];
                *sum += rank.share(call.inside);
                example.get_or_insert(CallLine { at: rank.at, origin: call.origin });
            }
        }
        let share = |(number, (sum, line)): (usize, (f64, Option<CallLine<'a>>))| {
            Some(CallShare { line: line?, share: sum / count, holdup: self.holdups.of_line(number) })
        };
        sums.into_iter().enumerate().filter_map(share).sorted_by(|a, b| b.share.total_cmp(&a.share)).collect()
    }

    pub fn late_ranks(&self) -> impl Iterator<Item = Located<'a>> {
        self.ranks.iter().filter(|rank| rank.is_late).map(|rank| rank.at)
    }

    pub fn long_loop(&self) -> Option<LongLoop<'a>> {
        let repetitions = self.ranks.iter().map(|rank| rank.profile.repetition.as_ref());
        let seconds = repetitions.map(|it| it.map_or(0.0, |it| it.seconds)).reduce(f64::min)?;
        let RankTime { at, profile, .. } = self.ranks.first()?;
        let own = profile.repetition.as_ref().filter(|it| seconds >= LONG_LOOP.0 && it.rounds >= LONG_LOOP.1)?;
        // The cycle starts anywhere, and a loop's body at its lowest address.
        let start = own.cycle.iter().position_min_by_key(|origin| origin.site)?;
        let in_order = own.cycle[start..].iter().chain(&own.cycle[..start]);
        let alike = crate::grouped(in_order, |origin| (origin.function, origin.site));
        let count =
            |same: &Vec<&_>| (CallLine { at: *at, origin: *same[0] }, own.rounds.saturating_mul(same.len() as u64));
        (alike.len() <= FEW_CALLS).then(|| LongLoop { calls: alike.iter().map(count).collect(), seconds: own.seconds })
    }
}

fn standstill(job: &Job) -> Option<f64> {
    let threads =
        || job.processes.iter().filter(|at| !at.process.identity.finalized).flat_map(|at| &at.books().threads);
    let seconds = threads().map(|thread| thread.seconds).reduce(f64::min)?;
    Some(seconds).filter(|seconds| *seconds >= SHORTEST_STANDSTILL && threads().any(|thread| thread.is_in_mpi()))
}
