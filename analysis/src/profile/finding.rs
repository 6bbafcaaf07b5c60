//! What a profile has found.

use itertools::Itertools;

use super::chains::Holdups;
use super::lateness::Lateness;
use super::lines::{CallLine, LineNumbers};
use super::rank_time::{RankTime, mean};
use super::slowness::{self, Slowness};
use super::stretch::{Stretch, mean_shares, stretches};
use crate::job::Job;
use crate::process::Located;

/// The shares of a job's time from which each is worth a finding. Every job communicates, and an efficiency of 0.8 counts as good.
const LEAST_MOVING_IMBALANCE: f64 = 0.1;
const LEAST_COMMUNICATION: f64 = 0.2;
const FEWEST_SAMPLES: u64 = 150;
const FEWEST_INSTANTS: u64 = 4;

pub struct ProfileFinding<'a> {
    /// The share of the job's time that this costs.
    pub lost: f64,
    pub cause: ProfileCause<'a>,
}

#[derive(strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum ProfileCause<'a> {
    Imbalance(Imbalance<'a>),
    /// With the stretch that the awaited ranks are mostly in.
    MovingImbalance(Option<Stretch<CallLine<'a>>>),
    /// With the call that takes longest.
    Communication(Option<CallLine<'a>>),
}

pub struct Imbalance<'a> {
    /// The latest first.
    pub late: Vec<Located<'a>>,
    /// Most ranks are late, and only these wait.
    pub waiting_few: Option<Vec<Located<'a>>>,
    /// Their time at work against the others'.
    pub ratio: f64,
    /// Where most of their extra time goes.
    pub stretch: Option<Stretch<CallLine<'a>>>,
    /// The ratio in that stretch, if the others have it too and it explains the lead.
    pub stretch_ratio: Option<f64>,
    pub slowness: Option<Slowness>,
    /// They are several, and on one of the job's several nodes.
    pub share_a_host: bool,
}

impl<'a> ProfileFinding<'a> {
    pub fn kind(&self) -> &'static str {
        (&self.cause).into()
    }

    /// The ranks that are late.
    pub fn ranks(&self) -> &[Located<'a>] {
        if let ProfileCause::Imbalance(imbalance) = &self.cause { &imbalance.late } else { &[] }
    }

    /// The calls to look at, in the order in which they are made.
    pub fn calls(&self) -> Vec<CallLine<'a>> {
        match &self.cause {
            ProfileCause::Imbalance(Imbalance { stretch, .. }) | ProfileCause::MovingImbalance(stretch) => {
                stretch.iter().flat_map(|stretch| stretch.calls()).collect()
            }
            ProfileCause::Communication(call) => Vec::from_iter(*call),
        }
    }
}

fn mean_work(ranks: &[RankTime], some: &[usize]) -> f64 {
    mean(some.iter().map(|rank| ranks[*rank].at_work()))
}

pub fn imbalance<'a>(
    job: &Job,
    ranks: &[RankTime<'a>],
    Lateness { late, punctual, highest_late, .. }: &Lateness,
    numbers: &mut LineNumbers<'a, '_>,
) -> Option<ProfileFinding<'a>> {
    let latest = &ranks[*late.first()?];
    let (work, usual) = (mean_work(ranks, late), mean_work(ranks, punctual));
    let (own, others) = (mean_shares(ranks, late, numbers), mean_shares(ranks, punctual, numbers));
    let with_shares = |(stretch, _): (Stretch<CallLine<'a>>, f64)| {
        let key = stretch.key(numbers);
        (stretch, [&own, &others].map(|shares| shares.get(&key).copied().unwrap_or(0.0)))
    };
    let extra = |[own, others]: &[f64; 2]| own - others;
    let longest = stretches(latest).into_iter().map(with_shares).max_by(|a, b| extra(&a.1).total_cmp(&extra(&b.1)));
    let longest = longest.filter(|(_, shares)| extra(shares) >= (work - usual) / 4.0);
    let explains =
        |shares: &[f64; 2]| (0.6..1.4).contains(&(extra(shares) / (work - usual))) && shares[1] >= shares[0] / 10.0;
    let located = |some: &[usize]| some.iter().map(|rank| ranks[*rank].at).collect_vec();
    let imbalance = Imbalance {
        late: located(late),
        waiting_few: (punctual.len() * 2 < ranks.len() && punctual.len() < late.len().max(2))
            .then(|| located(punctual)),
        ratio: work / usual,
        stretch: longest.map(|(stretch, _)| stretch),
        stretch_ratio: longest.map(|(_, shares)| shares).filter(explains).map(|[own, others]| own / others),
        slowness: slowness::of(ranks, late, punctual, work, work - usual),
        share_a_host: late.len() > 1
            && job.machines.len() > 1
            && late.iter().map(|it| ranks[*it].at.host()).all_equal(),
    };
    let lost = mean(ranks.iter().map(|rank| (highest_late - rank.at_work()).max(0.0)));
    Some(ProfileFinding { lost, cause: ProfileCause::Imbalance(imbalance) })
}

/// Splits the time that even the busiest ranks wait, by what their waits lead to. The costlier part comes first.
pub fn waits_of_the_busiest<'a>(
    ranks: &[RankTime<'a>],
    Lateness { busiest, .. }: &Lateness,
    holdups: &Holdups,
    samples: u64,
    disturbance: f64,
    numbers: &mut LineNumbers<'a, '_>,
) -> Vec<ProfileFinding<'a>> {
    if samples < FEWEST_SAMPLES || holdups.instants < FEWEST_INSTANTS || ranks.len() < 2 {
        return Vec::new();
    }
    let (waiting, [for_ranks, for_none]) = (1.0 - mean_work(ranks, busiest), holdups.of_busiest.map(|it| it as f64));
    let supported = |part: f64, least: f64| {
        let (lost, instants) = (waiting * part, holdups.instants as f64);
        let cautious = (part * instants + 1.0) / (instants + 2.0);
        let of_part = waiting.powi(2) * cautious * (1.0 - cautious) / instants;
        let error = (of_part + waiting * (1.0 - waiting) / samples as f64).sqrt();
        Some(lost).filter(|lost| *lost >= least && lost - 2.0 * error - disturbance >= least / 2.0)
    };
    // A rank that hardly ever waits is late for good, though it may be too early to name it.
    let do_all_wait = busiest.iter().all(|rank| 1.0 - ranks[*rank].at_work() >= waiting / 4.0);
    let moving = supported(for_ranks / (for_ranks + for_none), LEAST_MOVING_IMBALANCE).filter(|_| do_all_wait);
    let moving = moving.map(|lost| ProfileFinding {
        lost,
        cause: ProfileCause::MovingImbalance(awaited_stretch(ranks, holdups, numbers)),
    });
    let communication = supported(for_none / (for_ranks + for_none), LEAST_COMMUNICATION);
    let longest = || holdups.longest_transfer().map(|line| numbers.lines[line]);
    let communication =
        communication.map(|lost| ProfileFinding { lost, cause: ProfileCause::Communication(longest()) });
    moving.into_iter().chain(communication).sorted_by(|a, b| b.lost.total_cmp(&a.lost)).collect()
}

fn awaited_stretch<'a>(
    ranks: &[RankTime<'a>],
    holdups: &Holdups,
    numbers: &mut LineNumbers<'a, '_>,
) -> Option<Stretch<CallLine<'a>>> {
    let line = holdups.caused_after.iter().position_max()? as u32;
    let works_after =
        |rank: &&RankTime| rank.lines.iter().zip(&rank.profile.calls).any(|(its, it)| *its == line && it.after > 0);
    let mut all = stretches(ranks.iter().find(works_after)?);
    all.retain(|(stretch, _)| stretch.key(numbers).calls().next() == Some(line));
    all.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(stretch, _)| stretch)
}
