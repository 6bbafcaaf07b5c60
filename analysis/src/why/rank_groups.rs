//! The wait-for graph, folded until it can be drawn: ranks that wait in the same call are one group.

use rustc_hash::FxHashMap;

use super::condition::Condition;
use super::waits::{Wait, WaitModel};
use crate::call_ref::CallRef;
use crate::process::{Located, RankRef};

/// Up to this many culprits are each a group.
const MOST_SINGLED_OUT: usize = 12;
/// One bit each. The last stands for the ranks that nothing is known of, the one before for all the rest.
const GROUPS: usize = 63;

pub struct RankGroup<'a> {
    pub members: Vec<Located<'a>>,
    pub condition: Condition,
    /// Where the members are. `None` for the group that takes in what did not fit.
    pub call: Option<CallRef<'a>>,
    pub is_cause: bool,
    /// False once the diagnosis has been narrowed to other ranks.
    pub is_shown: bool,
    /// The positions of the groups that some member waits for.
    pub waits_for: Vec<usize>,
    pub waits_for_unknown: bool,
}

/// The groups of `waiters`, of `culprits`, and of the finished ranks that hold others up.
pub fn group_ranks<'m, 'a: 'm>(
    model: &'m WaitModel<'a>,
    waiters: Vec<Located<'a>>,
    culprits: &[RankRef],
    counts: impl Fn(&Wait) -> bool,
) -> Vec<RankGroup<'a>> {
    let causes = culprits.iter().filter_map(|rank| model.job.resolve(*rank)).map(|at| (at, true));
    let (mut groups, mut positions) = (Vec::<RankGroup>::new(), FxHashMap::default());
    let mut group_of = vec![None::<u8>; model.job.processes.len()];
    for (at, is_cause) in causes.chain(waiters.into_iter().map(|at| (at, false))) {
        if group_of[at.position].is_some() {
            continue;
        }
        let (call, condition) = (CallRef::latest(at), model.condition(at.position));
        let alone = (is_cause && culprits.len() <= MOST_SINGLED_OUT).then_some(at.position);
        let key = (alone, is_cause, condition, call.map(|call| call.key()));
        let position = *positions.entry(key).or_insert(groups.len().min(GROUPS - 1));
        if position == groups.len() {
            let call = call.filter(|_| position < GROUPS - 1);
            groups.push(RankGroup {
                members: Vec::new(),
                condition,
                call,
                is_cause,
                is_shown: true,
                waits_for: Vec::new(),
                waits_for_unknown: false,
            });
        }
        groups[position].members.push(at);
        group_of[at.position] = Some(position as u8);
    }
    let bits = model.graph.spread(|position| group_of[position].map_or(0, |group| 1 << group), 1 << GROUPS);
    for (position, group) in groups.iter_mut().enumerate() {
        let waits = group.members.iter().flat_map(|at| model.waits(at.position)).filter(|wait| counts(wait));
        // A wildcard or a collective stands for the waiter too.
        let others = |wait: &Wait| {
            if model.graph.process_of(wait.blame()).is_some() {
                u64::MAX
            } else {
                !(u64::from(group.members.len() == 1) << position)
            }
        };
        let awaited = waits.fold(0, |union, wait| union | bits(wait.blame()) & others(wait));
        group.waits_for = (0..GROUPS).filter(|other| awaited >> other & 1 == 1).collect();
        group.waits_for_unknown = awaited >> GROUPS == 1;
    }
    groups
}
