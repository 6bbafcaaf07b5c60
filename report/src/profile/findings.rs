//! The findings of a profile, in words.

use mpitask_analysis::profile::{CallLine, Imbalance, ProfileCause, ProfileFinding, Slowness, Stretch};
use mpitask_analysis::sources::Sources;
use mpitask_analysis::text::printable;

use super::call_label;
use crate::rank_phrase::RankPhrase;
use crate::text::{bytes, percent};
use crate::why::Explanation;

/// Above this, a ratio says little but that the others hardly work.
const HIGHEST_RATIO: f64 = 20.0;

fn stretch_label(stretch: Stretch<CallLine>, sources: &dyn Sources) -> String {
    let label = |line| call_label(line, sources);
    match stretch {
        Stretch::Between(first, Some(second)) => format!("between {} and {}", label(first), label(second)),
        Stretch::Between(first, None) => format!("after {}", label(first)),
        Stretch::Inside(call) => format!("in {}", label(call)),
    }
}

pub fn explain_cost(ProfileFinding { lost, cause }: &ProfileFinding, sources: &dyn Sources) -> Explanation {
    let cost = percent(*lost);
    let (summary, advice) = match cause {
        ProfileCause::Imbalance(imbalance) => {
            (format!("Imbalance costs {cost}: {}", describe(imbalance, sources)), advise(imbalance))
        }
        ProfileCause::MovingImbalance(stretch) => {
            let place = stretch.map(|it| format!(" The awaited rank is mostly {}.", stretch_label(it, sources)));
            (
                format!("Moving imbalance costs {cost}: ranks wait for one that still works, but not always for the same one.{}", place.unwrap_or_default()),
                "even out the work of each step, or synchronize less often. Ranks that take turns, or share their CPUs, look the same.".to_owned(),
            )
        }
        ProfileCause::Communication(call) => {
            let place = call.map(|call| format!(", most of all in {}", call_label(call, sources)));
            let is_file = call.is_some_and(|call| call.origin.function.spec().is_file_call());
            let advice = match is_file {
                true => "read and write less often, in larger pieces, or on a faster file system.",
                false => {
                    "send fewer or smaller messages, overlap them with work, or use fewer ranks. `mpitask nodes -l` shows whether ranks share CPUs."
                }
            };
            (
                format!(
                    "Communication costs {cost}: this time goes into MPI while no rank is late{}.",
                    place.unwrap_or_default()
                ),
                advice.to_owned(),
            )
        }
    };
    Explanation { summary, advice, details: Vec::new() }
}

fn times_as_long(ratio: f64) -> String {
    format!("{ratio:.*} times as long", if ratio < 1.15 { 2 } else { usize::from(ratio < 9.95) })
}

fn describe(imbalance: &Imbalance, sources: &dyn Sources) -> String {
    let Imbalance { late, waiting_few, ratio, stretch, stretch_ratio, slowness, share_a_host } = imbalance;
    let ranks = RankPhrase::of(late.iter().copied());
    let waiters = waiting_few
        .as_ref()
        .map_or("the others wait".to_owned(), |few| RankPhrase::of(few.iter().copied()).does("waits", "wait"));
    let whereabouts = match late[..] {
        [only] => format!(" ({}, pid {})", printable(only.host()), only.process.pid),
        [first, ..] if *share_a_host => format!(" (all on {})", printable(first.host())),
        _ => String::new(),
    };
    let computes = *slowness == Some(Slowness::Computing);
    let verb = if computes { ranks.pick("computes", "compute") } else { ranks.pick("takes", "take") };
    let place = stretch.map(|stretch| stretch_label(stretch, sources));
    let lead = match (place, stretch_ratio) {
        (place, _) if !(..HIGHEST_RATIO).contains(ratio) => {
            let place = place.map(|place| format!(", mostly {place}")).unwrap_or_default();
            format!("{} nearly all of the work{place}", ranks.pick("does", "do"))
        }
        (Some(place), Some(ratio)) => format!("{verb} {} {place}", times_as_long(*ratio)),
        (Some(place), None) => format!("{verb} {}, with the most extra time {place}", times_as_long(*ratio)),
        (None, _) => format!("{verb} {}", times_as_long(*ratio)),
    };
    let it = ranks.pick("It", "Each");
    let evidence = match slowness {
        None | Some(Slowness::Computing) => String::new(),
        Some(Slowness::SharedCpu(share)) => format!(" {it} waits for a CPU {} of the time.", percent(*share)),
        Some(Slowness::InputOutput(rate)) => {
            format!(" {it} reads or writes {} a second, far more than the others.", bytes(*rate as u64))
        }
        Some(Slowness::Swapping(rate)) => {
            format!(" {it} waits for {rate:.0} pages a second from swap or a mapped file.")
        }
        Some(Slowness::Blocked) => format!(" {it} is asleep or blocked for much of that time."),
    };
    format!("{waiters} for {ranks}{whereabouts}, which {lead}.{evidence}")
}

fn advise(Imbalance { late, slowness, share_a_host, stretch, .. }: &Imbalance) -> String {
    let first = late.first().map(|at| at.rank().0).unwrap_or_default();
    match slowness {
        Some(Slowness::SharedCpu(_)) => {
            format!("give each rank a CPU of its own; `mpitask nodes -l r{first}` shows its binding.")
        }
        Some(Slowness::Swapping(_)) => "use less memory on its host, or put fewer ranks there.".to_owned(),
        _ if matches!(slowness, Some(Slowness::InputOutput(_))) || matches!(stretch, Some(Stretch::Inside(_))) => {
            "read and write less often, in the background, or from all ranks.".to_owned()
        }
        _ if *share_a_host => {
            "if these ranks have no more work than the others, their host is slow: run without it.".to_owned()
        }
        Some(Slowness::Blocked) => {
            format!("see what it waits for, such as a file, a device or a thread, with `mpitask stack r{first}`.")
        }
        _ => format!("spread that work more evenly; `mpitask stack r{first}` shows what the rank is doing."),
    }
}
