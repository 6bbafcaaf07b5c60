//! Which ranks work longer than the others, by more than chance.
//!
//! All ranks are sampled at the same instants, and a late rank may stay late for many of them. So counting samples would misjudge the
//! error. It is measured instead: by how much each rank's lead over the others varies from one column of time to the next.

use itertools::Itertools;
use mpitask_protocol::profile::Partners;

use super::grid::TimeGrid;
use super::partners::PartnerMap;
use super::rank_time::{RankTime, mean};

const FEWEST_SAMPLES: u64 = 100;
const FEWEST_COLUMNS: f64 = 8.0;
/// The chance that some rank of a balanced job passes the test of significance is below this, however many ranks there are.
const FALSE_ALARMS: f64 = 0.002;
/// A lead must also be so many of the rank's own standard errors. One long delay is not.
const PERSISTENCE: f64 = 2.5;
/// Less than this is not worth a finding: against the others' work, and as a share of all time.
const LEAST_RATIO: f64 = 1.05;
const LEAST_LEAD: f64 = 0.015;
/// If most ranks are late, the few that wait must lose the job this share of its time.
const LEAST_LOSS_OF_FEW: f64 = 0.05;
/// The ratio that a job is told to wait for.
const RATIO_TO_SHOW: f64 = 1.1;

/// Ranks are positions among those that have samples.
pub struct Lateness {
    /// The busiest first.
    pub late: Vec<usize>,
    /// What the late ranks are compared with.
    pub punctual: Vec<usize>,
    /// The late ranks, or else all that are not idle.
    pub busiest: Vec<usize>,
    /// The highest share of time at work among the late ranks, and among all, without what chance has added.
    pub highest_late: f64,
    pub highest: f64,
    /// How many times as long the job must run before a slow rank would show.
    pub growth_needed: Option<f64>,
}

/// Standard errors of a rank's share of time at work.
struct Noise {
    /// Of any rank, from the variation of all.
    common: f64,
    /// Of each rank's lead.
    own: Vec<f64>,
    /// The least lead that is significant.
    threshold: f64,
}

impl Noise {
    fn of(ranks: &[RankTime], grid: &TimeGrid) -> Self {
        let columns = grid.column_sums(ranks);
        // The variance of a rank's mean distance from the mean of the other ranks.
        let variance = |rank: &RankTime| {
            let lead = |(share, (sum, count)): (Option<f64>, &(f64, f64))| {
                share.filter(|_| *count > 1.0).map(|share| share - (sum - share) / (count - 1.0))
            };
            let leads = grid.row(rank).into_iter().zip(&columns).filter_map(lead);
            let [count, sum, squares] =
                leads.fold([0.0; 3], |[n, sum, squares], it| [n + 1.0, sum + it, squares + it * it]);
            if count < FEWEST_COLUMNS {
                f64::INFINITY
            } else {
                (squares - sum * sum / count).max(0.0) / (count - 1.0) / count
            }
        };
        let (variances, count): (Vec<f64>, _) = (ranks.iter().map(variance).collect(), ranks.len() as f64);
        let of_lead = mean(variances.iter().copied().filter(|it| it.is_finite()));
        let common = (of_lead * (count - 1.0) / count).sqrt();
        // The rank that is compared with has an error too, and a median of many a small one.
        let of_difference = common * (1.0 + (2.0 / count).min(1.0)).sqrt();
        let threshold = of_difference * (2.0 * (count / FALSE_ALARMS).ln()).sqrt();
        Self { common, own: variances.into_iter().map(f64::sqrt).collect(), threshold }
    }

    /// Whether the difference between two shares is real and matters, where `rank` has one of them.
    fn is_exceeded(&self, rank: usize, higher: f64, lower: f64) -> bool {
        let least = self.threshold.max(PERSISTENCE * self.own[rank]).max(LEAST_LEAD);
        higher - lower >= least && higher >= lower * LEAST_RATIO
    }

    /// The highest of many shares is mostly luck. So it is drawn towards their mean, as far as noise explains their spread.
    fn highest(&self, shares: impl Iterator<Item = f64> + Clone) -> f64 {
        let (middle, count) = (mean(shares.clone()), shares.clone().count() as f64);
        let variance = shares.clone().map(|share| (share - middle).powi(2)).sum::<f64>() / (count - 1.0).max(1.0);
        let real = if variance > 0.0 { (1.0 - self.common.powi(2) / variance).max(0.0) } else { 1.0 };
        middle + real * (shares.fold(0.0, f64::max) - middle)
    }
}

/// A master that hands out work is idle by design.
fn awaits_any_sender(rank: &RankTime) -> bool {
    let longest = rank.profile.calls.iter().max_by_key(|call| call.inside);
    longest.is_some_and(|call| matches!(call.partners, Partners::AnySender(_)))
}

impl Lateness {
    /// There is at least one rank.
    pub fn of(ranks: &[RankTime], grid: &TimeGrid, partners: &PartnerMap, samples: u64) -> Self {
        let (work, noise): (Vec<f64>, _) = (ranks.iter().map(RankTime::at_work).collect(), Noise::of(ranks, grid));
        let shares = |some: &[usize]| some.iter().map(|rank| work[*rank]).collect_vec().into_iter();
        let median = *work.clone().select_nth_unstable_by((ranks.len() - 1) / 2, f64::total_cmp).1;
        let has_enough = samples >= FEWEST_SAMPLES;
        let (idle, others): (Vec<usize>, Vec<usize>) =
            (0..ranks.len()).partition(|rank| has_enough && noise.is_exceeded(*rank, median, work[*rank]));

        // A rank that nobody waits for may work as long as it likes.
        let attention = partners.attention(ranks);
        let is_awaited = |rank: usize, usual: f64| attention[rank] >= (work[rank] - usual) / 4.0;
        let is_ahead = |rank: &usize| has_enough && noise.is_exceeded(*rank, work[*rank], median);
        let (ahead, mut punctual): (Vec<usize>, Vec<usize>) = others.iter().copied().partition(is_ahead);
        let (mut late, mut usual): (Vec<usize>, _) =
            (ahead.into_iter().filter(|it| is_awaited(*it, median)).collect(), median);
        if late.is_empty() && !idle.is_empty() && !idle.iter().all(|rank| awaits_any_sender(&ranks[*rank])) {
            (usual, punctual) = (mean(shares(&idle)), idle);
            late = others.iter().copied().filter(|rank| work[*rank] > usual && is_awaited(*rank, usual)).collect();
            if late.len() > ranks.len() / 2 && median - mean(work.iter().copied()) < LEAST_LOSS_OF_FEW {
                late.clear();
            }
        }
        late.sort_by(|a, b| work[*b].total_cmp(&work[*a]));
        let half_way = late.first().map_or(0.0, |latest| (work[*latest] + usual) / 2.0);
        late.retain(|rank| work[*rank] >= half_way.max(usual + ranks[*rank].disturbance()));

        let highest_late = noise.highest(shares(&late));
        let lead_to_show = (median * (RATIO_TO_SHOW - 1.0)).max(2.0 * LEAST_LEAD);
        let growth = (noise.threshold / lead_to_show).powi(2).max(FEWEST_SAMPLES as f64 / samples.max(1) as f64);
        Self {
            busiest: if late.is_empty() { others } else { late.clone() },
            highest: noise.highest(work.iter().copied()).max(highest_late),
            growth_needed: Some(growth).filter(|growth| *growth > 1.0 && late.is_empty() && ranks.len() > 1),
            highest_late,
            late,
            punctual,
        }
    }
}
