//! A communicator's collectives side by side, up to the one at which its members part.

use std::ops::RangeInclusive;

use super::finding::{Mention, Subject};
use super::rows::{Row, row};
use super::teams::{Seat, Team};
use super::{Inquiry, Verdict};
use crate::Located;
use crate::grouping::grouped;

/// How many collectives are shown before that one.
const BEFORE: u64 = 2;
const MOST_CAMPS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Parting {
    /// Members made this collective differently.
    Differ(u64),
    /// They differed before this one, in calls that they have forgotten.
    DifferedBefore(u64),
    /// Some have entered this one, and some have not.
    Missing(u64),
}

pub struct Lineup<'a> {
    /// Such as `WORLD` or `window halo`.
    pub comm: String,
    pub members: usize,
    pub parting: Option<Parting>,
    pub numbers: RangeInclusive<u64>,
    /// The smallest first. Of many, those just before the largest are left out.
    pub camps: Vec<Camp<'a>>,
    pub camps_left_out: usize,
}

/// Members that made the same calls.
pub struct Camp<'a> {
    pub members: Subject,
    pub first: Located<'a>,
    /// One for each of [`Lineup::numbers`].
    pub steps: Vec<Step<'a>>,
}

pub enum Step<'a> {
    Made(Row<'a>),
    Forgotten,
    /// With what the members do instead, for the first that they have not entered.
    NotEntered(Option<Row<'a>>),
}

impl<'a> Inquiry<'a> {
    /// Those of at most `most` communicators, the ones whose members part first, and how many have collectives.
    pub fn lineups(&self, most: usize) -> (Vec<Lineup<'a>>, usize) {
        let teams = self.model.teams.values().filter(|team| team.seats.iter().any(|seat| seat.count > 0));
        let mut teams: Vec<_> = teams.map(|team| (self.parting(team), team)).collect();
        teams.sort_by_key(|(parting, team)| {
            let gravity = parting.map_or(2, |parting| matches!(parting, Parting::Missing(_)).into());
            (gravity, team.seats.len(), team.seats[0].at.position, team.seats[0].comm.id)
        });
        (teams.iter().take(most).map(|(parting, team)| self.lineup(team, *parting)).collect(), teams.len())
    }

    fn parting(&self, team: &Team) -> Option<Parting> {
        let (least, most) = counts(team).into_inner();
        // Ranks that move are read at different moments.
        let is_behind = least < most && team.is_numbered && self.diagnosis.verdict != Verdict::Progressing;
        let divergence = team.divergence.unwrap_or_default();
        let differs = divergence.first.map(Parting::Differ).or(divergence.before.map(Parting::DifferedBefore));
        differs.or(is_behind.then(|| Parting::Missing(least + 1)))
    }

    fn lineup(&self, team: &Team<'a>, parting: Option<Parting>) -> Lineup<'a> {
        let last = match parting {
            Some(Parting::Differ(at) | Parting::DifferedBefore(at) | Parting::Missing(at)) => at,
            None => *counts(team).start().max(&1),
        };
        let numbers = last.saturating_sub(BEFORE).max(1)..=last;
        let mut camps = grouped(&team.seats, |seat| {
            let made = |number| {
                seat.run_at(number)
                    .map(|run| (Mention::new(seat.at, &run.call).key(), run.signature, seat.root(&run.call)))
            };
            let instead = Mention::latest(seat.at).filter(|_| seat.count < last).map(|it| it.key());
            (numbers.clone().map(made).collect::<Vec<_>>(), seat.count.min(last), instead)
        });
        camps.sort_by_key(Vec::len);
        let camps_left_out = camps.len().saturating_sub(MOST_CAMPS);
        camps.drain(camps.len() - 1 - camps_left_out..camps.len() - 1);
        let camp = |seats: &Vec<&Seat<'a>>| Camp {
            members: Subject::of(seats.iter().map(|seat| seat.at)),
            first: seats[0].at,
            steps: numbers.clone().map(|number| self.step(seats, number)).collect(),
        };
        Lineup {
            comm: self.model.job.comm_phrase(Some(team.seats[0].comm)),
            members: team.seats.len(),
            parting,
            camps: camps.iter().map(camp).collect(),
            numbers,
            camps_left_out,
        }
    }

    fn step(&self, seats: &[&Seat<'a>], number: u64) -> Step<'a> {
        let row_of = |mention: &dyn Fn(&Seat<'a>) -> Option<Mention<'a>>| {
            let mentions: Vec<Mention> = seats.iter().filter_map(|seat| mention(seat)).collect();
            mentions.first().map(|_| row(self.model.job, &mentions))
        };
        match number.checked_sub(seats[0].count) {
            Some(1) => Step::NotEntered(row_of(&|seat| Mention::latest(seat.at))),
            Some(2..) => Step::NotEntered(None),
            _ => row_of(&|seat| Some(Mention::new(seat.at, &seat.run_at(number)?.call)))
                .map_or(Step::Forgotten, Step::Made),
        }
    }
}

/// From the fewest collectives that a member has entered to the most.
fn counts(team: &Team) -> RangeInclusive<u64> {
    let counts = || team.seats.iter().map(|seat| seat.count);
    counts().min().unwrap_or(0)..=counts().max().unwrap_or(0)
}
