//! When `watch` reports on a job, and when it ends one. Nothing here reads a clock or does I/O.

use super::active_ranks::ActiveRanks;
use crate::why::Verdict;

/// After a crash, the launcher gets this many seconds to end the job in its own way.
const LAUNCHERS_TURN: f64 = 5.0;
/// The other ranks mostly run into a deadlock moments later. So many seconds' wait lets one report cover them too.
const SETTLING: f64 = 1.0;

/// What the user has asked for. Times are in seconds.
#[derive(Clone, Copy)]
pub struct Rules {
    pub stall: f64,
    /// This watch started the job.
    pub is_own_job: bool,
    pub kill_stalled: bool,
    pub kill_waiting: Option<f64>,
}

/// What one examination of a job shows. Times are in seconds.
#[derive(Clone)]
pub struct Facts {
    pub verdict: Verdict,
    pub is_certain: bool,
    /// For how long the verdict has held.
    pub seconds: f64,
    /// For how long no rank has completed a call.
    pub quiet_seconds: f64,
    /// `None` if every rank is stuck or finished. No diagnosis can make this `None`.
    pub active: Option<ActiveRanks>,
    pub has_crashed: bool,
    /// The job's ranks are being killed from outside.
    pub is_killed: bool,
    pub has_silent_node: bool,
    /// A node has come back within the stall time, and its ranks may have to catch up.
    pub is_recovering: bool,
    /// A signal was passed on within the stall time. A rank that runs its handler still seems to be in its MPI call.
    pub is_signalled: bool,
    pub is_time_limit_near: bool,
}

/// What is remembered of a job from one examination to the next.
#[derive(Clone, Copy, Default)]
pub struct PolicyState {
    /// The present hang has been reported; `true` if as a certain one.
    hang_told: Option<bool>,
    is_wait_told: bool,
    certain_since: Option<f64>,
    crashed_at: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Hang,
    /// No rank has completed a call for long, but some are outside MPI.
    Wait,
    TimeLimit,
    Crash,
    Terminated,
    Silence,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    Runs,
    /// The job hangs, and is left running.
    Spared(SpareReason),
    Ended,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SpareReason {
    SilentNode,
    Signalled,
    NotOwnJob,
    NotCertain,
    ActiveRanks(ActiveRanks),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub report: Option<Event>,
    pub fate: Fate,
}

impl Event {
    /// The user's command may cancel whatever job it is told about, so that command hears of no job that may be healthy.
    pub fn runs_hook(self, fate: &Fate) -> bool {
        !matches!(self, Self::Wait | Self::TimeLimit) || *fate == Fate::Ended
    }
}

impl PolicyState {
    pub fn is_hang_told(&self) -> bool {
        self.hang_told.is_some()
    }

    /// After a look at which no rank was waiting. A certain deadlock cannot end, but it seems to as another rank runs into it.
    pub fn forget_hang(&mut self) {
        let hang_told = self.hang_told.filter(|was_certain| *was_certain);
        *self = Self { hang_told, crashed_at: self.crashed_at, ..Self::default() };
    }
}

/// `now` is in seconds, from any fixed moment. Also gives what to remember once the decision is carried out.
pub fn decide(rules: &Rules, mut state: PolicyState, facts: &Facts, now: f64) -> (Decision, PolicyState) {
    if facts.verdict == Verdict::Progressing {
        state.forget_hang();
    }
    state.is_wait_told &= facts.quiet_seconds >= rules.stall;
    state.certain_since = facts.is_certain.then(|| state.certain_since.unwrap_or(now));
    if facts.has_crashed {
        let is_news = state.crashed_at.is_none();
        let is_launchers_turn = now - *state.crashed_at.get_or_insert(now) < LAUNCHERS_TURN;
        let fate = if is_launchers_turn { Fate::Runs } else { fate(rules, facts) };
        return (Decision { report: is_news.then_some(Event::Crash), fate }, state);
    }

    let is_settling = state.certain_since.is_some_and(|since| now - since < SETTLING);
    let fate = match fate(rules, facts) {
        Fate::Spared(SpareReason::ActiveRanks(_)) if is_settling => Fate::Runs,
        fate => fate,
    };
    let is_hang_news = match fate {
        Fate::Runs => false,
        Fate::Spared(_) => state.hang_told < Some(facts.is_certain),
        Fate::Ended => state.hang_told != Some(true),
    };
    let report = if is_hang_news && facts.verdict.is_hang() {
        (state.hang_told, state.is_wait_told) = (Some(facts.is_certain), true);
        Some(Event::Hang)
    } else if has_waited(facts, rules.stall) && !state.is_wait_told || has_waited(facts, 0.0) && fate == Fate::Ended {
        state.is_wait_told = true;
        Some(Event::Wait)
    } else {
        (facts.is_time_limit_near && fate != Fate::Ended).then_some(Event::TimeLimit)
    };
    (Decision { report, fate }, state)
}

fn has_waited(facts: &Facts, seconds: f64) -> bool {
    let is_seen_whole = !facts.has_silent_node && !facts.is_recovering && !facts.is_killed;
    facts.verdict == Verdict::Waiting && facts.quiet_seconds >= seconds && is_seen_whole
}

fn fate(rules: &Rules, facts: &Facts) -> Fate {
    if rules.kill_waiting.is_some_and(|seconds| has_waited(facts, seconds)) && !facts.is_signalled {
        return Fate::Ended;
    }
    let is_overdue = facts.verdict.is_hang() && facts.seconds >= rules.stall && !facts.is_recovering;
    if facts.is_killed || !facts.is_certain && !is_overdue {
        return Fate::Runs;
    }
    Fate::Spared(match &facts.active {
        // Ranks may stall for no other reason than that a node is cut off for a while.
        _ if facts.has_silent_node && facts.verdict != Verdict::Deadlock => SpareReason::SilentNode,
        _ if facts.is_signalled => SpareReason::Signalled,
        _ if rules.kill_stalled && is_overdue => return Fate::Ended,
        _ if !facts.is_certain => SpareReason::NotCertain,
        _ if !rules.is_own_job && !rules.kill_stalled => SpareReason::NotOwnJob,
        Some(active) => SpareReason::ActiveRanks(active.clone()),
        None => return Fate::Ended,
    })
}

#[cfg(test)]
mod tests {
    use super::super::active_ranks::SignOfLife;
    use super::Event::{Crash, Hang, TimeLimit, Wait};
    use super::Fate::{Ended, Runs, Spared};
    use super::*;

    const DEFAULTS: Rules = Rules { stall: 300.0, is_own_job: true, kill_stalled: false, kill_waiting: None };
    const KILL_STALLED: Rules = Rules { kill_stalled: true, ..DEFAULTS };

    fn sleeper() -> ActiveRanks {
        ActiveRanks { sign: SignOfLife::OutsideMpi, ranks: vec![2], world: None }
    }

    /// A job that has had this verdict for `seconds`, with one rank outside MPI.
    fn facts(verdict: Verdict, seconds: f64) -> Facts {
        Facts {
            verdict,
            is_certain: false,
            seconds,
            quiet_seconds: seconds,
            active: Some(sleeper()),
            has_crashed: false,
            is_killed: false,
            has_silent_node: false,
            is_recovering: false,
            is_signalled: false,
            is_time_limit_near: false,
        }
    }

    fn certain_of_some(seconds: f64) -> Facts {
        Facts { is_certain: true, ..facts(Verdict::Deadlock, seconds) }
    }

    fn certain_of_all(seconds: f64) -> Facts {
        Facts { active: None, ..certain_of_some(seconds) }
    }

    /// The decisions on a series of looks, 3 s apart.
    fn decisions<const N: usize>(rules: Rules, looks: [Facts; N]) -> [(Option<Event>, Fate); N] {
        let (mut state, mut now) = (PolicyState::default(), 0.0);
        looks.map(|facts| {
            let decision;
            (decision, state) = decide(&rules, state, &facts, now);
            now += 3.0;
            (decision.report, decision.fate)
        })
    }

    // The first five tests are the rows of the table in the documentation of `watch`.

    #[test]
    fn a_certain_deadlock_of_all_ranks_is_reported_and_ended_at_once() {
        assert_eq!(decisions(DEFAULTS, [certain_of_all(0.3)]), [(Some(Hang), Ended)]);
    }

    #[test]
    fn a_certain_deadlock_of_some_ranks_is_reported_and_ended_when_the_rest_have_stopped() {
        let left = || Spared(SpareReason::ActiveRanks(sleeper()));
        assert_eq!(
            decisions(
                DEFAULTS,
                [certain_of_some(0.3), certain_of_some(3.0), certain_of_some(1e6), certain_of_all(1.0)]
            ),
            [(None, Runs), (Some(Hang), left()), (None, left()), (None, Ended)]
        );
        assert_eq!(
            decisions(KILL_STALLED, [0.3, 299.0, 300.0].map(certain_of_some)),
            [(None, Runs), (Some(Hang), left()), (None, Ended)]
        );
    }

    #[test]
    fn a_hang_that_is_not_certain_is_reported_once_and_ended_only_with_kill_stalled() {
        for verdict in [Verdict::Stalled, Verdict::Deadlock] {
            let looks = || [299.0, 300.0, 1e6].map(|seconds| Facts { active: None, ..facts(verdict, seconds) });
            let left = || Spared(SpareReason::NotCertain);
            for rules in [DEFAULTS, Rules { kill_waiting: Some(1.0), ..DEFAULTS }] {
                assert_eq!(decisions(rules, looks()), [(None, Runs), (Some(Hang), left()), (None, left())]);
            }
            assert_eq!(decisions(KILL_STALLED, looks())[..2], [(None, Runs), (Some(Hang), Ended)]);
        }
    }

    #[test]
    fn a_long_wait_is_reported_once_and_ended_only_with_kill_waiting() {
        let waits = |seconds: [f64; 4]| seconds.map(|seconds| facts(Verdict::Waiting, seconds));
        for rules in [DEFAULTS, KILL_STALLED] {
            let seen = decisions(rules, waits([299.0, 300.0, 900.0, 1e6]));
            assert_eq!(seen, [(None, Runs), (Some(Wait), Runs), (None, Runs), (None, Runs)]);
        }
        let kill_after = |seconds| Rules { kill_waiting: Some(seconds), ..DEFAULTS };
        assert_eq!(
            decisions(kill_after(900.0), waits([299.0, 300.0, 899.0, 900.0])),
            [(None, Runs), (Some(Wait), Runs), (None, Runs), (Some(Wait), Ended)]
        );
        assert_eq!(decisions(kill_after(60.0), [facts(Verdict::Waiting, 60.0)]), [(Some(Wait), Ended)]);
        let others_work = Facts { quiet_seconds: 0.0, ..facts(Verdict::Waiting, 1e6) };
        assert_eq!(decisions(kill_after(60.0), [others_work]), [(None, Runs)]);
        let twice = decisions(DEFAULTS, waits([300.0, 1.0, 299.0, 300.0])).map(|(report, _)| report);
        assert_eq!(twice, [Some(Wait), None, None, Some(Wait)]);
    }

    #[test]
    fn near_the_time_limit_a_job_is_reported_and_not_ended() {
        for verdict in [Verdict::Progressing, Verdict::Waiting, Verdict::Deadlock, Verdict::Unknown] {
            let near = Facts { is_time_limit_near: true, ..facts(verdict, 5.0) };
            assert_eq!(decisions(KILL_STALLED, [near]), [(Some(TimeLimit), Runs)]);
        }
    }

    #[test]
    fn the_hook_hears_of_a_wait_only_if_the_job_is_ended() {
        assert!(!Wait.runs_hook(&Runs) && !TimeLimit.runs_hook(&Spared(SpareReason::NotCertain)));
        assert!(Wait.runs_hook(&Ended) && Hang.runs_hook(&Spared(SpareReason::NotCertain)) && Crash.runs_hook(&Runs));
    }

    #[test]
    fn a_hang_is_reported_again_when_it_has_become_certain_or_has_come_back() {
        let looks = [facts(Verdict::Deadlock, 300.0), certain_of_all(303.0)];
        assert_eq!(decisions(DEFAULTS, looks)[1], (Some(Hang), Ended));
        let looks = [Verdict::Stalled, Verdict::Progressing, Verdict::Stalled].map(|verdict| facts(verdict, 300.0));
        assert_eq!(decisions(DEFAULTS, looks).map(|(report, _)| report), [Some(Hang), None, Some(Hang)]);
    }

    #[test]
    fn a_certain_deadlock_is_not_reported_again_after_a_look_that_has_missed_it() {
        let looks = [certain_of_some(1.0), certain_of_some(4.0), facts(Verdict::Progressing, 0.0), certain_of_all(0.5)];
        assert_eq!(decisions(DEFAULTS, looks)[2..], [(None, Runs), (None, Ended)]);
    }

    #[test]
    fn a_job_that_was_started_elsewhere_is_ended_only_with_kill_stalled() {
        let foreign = |rules| decisions(Rules { is_own_job: false, ..rules }, [certain_of_all(0.3)]);
        assert_eq!(foreign(DEFAULTS), [(Some(Hang), Spared(SpareReason::NotOwnJob))]);
        assert_eq!(foreign(KILL_STALLED), [(Some(Hang), Ended)]);
    }

    #[test]
    fn after_a_crash_the_launcher_has_its_turn_and_a_rank_at_work_is_spared() {
        let crashed = |facts| [(); 3].map(|()| Facts { has_crashed: true, ..Facts::clone(&facts) });
        assert_eq!(
            decisions(DEFAULTS, crashed(certain_of_all(9.0))),
            [(Some(Crash), Runs), (None, Runs), (None, Ended)]
        );
        assert_eq!(
            decisions(DEFAULTS, crashed(certain_of_some(9.0)))[2],
            (None, Spared(SpareReason::ActiveRanks(sleeper())))
        );
    }

    #[test]
    fn no_option_ends_a_job_that_is_cut_off_catching_up_signalled_or_being_killed() {
        let changes: [fn(&mut Facts); 4] = [
            |it| it.has_silent_node = true,
            |it| it.is_recovering = true,
            |it| it.is_signalled = true,
            |it| it.is_killed = true,
        ];
        for (change, verdict) in changes.iter().flat_map(|it| [(it, Verdict::Stalled), (it, Verdict::Waiting)]) {
            let mut facts = facts(verdict, 1e6);
            let rules = Rules { kill_waiting: Some(1.0), ..KILL_STALLED };
            assert_eq!(decisions(rules, [facts.clone()])[0].1, Ended);
            change(&mut facts);
            assert_ne!(decisions(rules, [facts])[0].1, Ended);
        }
        let in_handler = Facts { is_signalled: true, ..certain_of_all(1.0) };
        assert_eq!(decisions(DEFAULTS, [in_handler]), [(Some(Hang), Spared(SpareReason::Signalled))]);
    }
}
