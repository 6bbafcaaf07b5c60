//! Holds `diagnose` against the reference model. `MPITASK_MODEL_SEEDS` gives a number of seeds, or a
//! range such as `17..18`.

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use mpitask_analysis::sources::SourceMap;
use mpitask_analysis::why::{Diagnosis, FindingKind, GRACE, Verdict, diagnose};
use mpitask_analysis::{System, motion};
use mpitask_model::comparison::whole_and_summarized;
use mpitask_model::reference::generate::{arbitrary, contended, correct, mutated, relying_on_buffers};
use mpitask_model::reference::{Library, Program, Run};
use mpitask_protocol::ids::{RecordedPeer, Tag};
use mpitask_protocol::snapshot::{Call, Node};

const SEEDS: u64 = 2400;
const STALL: f64 = 10.0;

/// The classes of states, and how many of each there must be for every thousand seeds.
const QUOTAS: [(&str, u64); 22] = [
    ("short times: Progressing", 100),
    ("short times: certain Deadlock", 50),
    ("short times: Deadlock", 20),
    ("long times: Waiting", 100),
    ("long times: Stalled", 5),
    ("long times: certain Deadlock", 50),
    ("mixed times: Waiting", 20),
    ("mixed times: certain Deadlock", 20),
    ("correct program", 500),
    ("a rank moved between the looks", 100),
    ("matched and not returned", 100),
    ("deadlock while others go on", 50),
    ("end: finished", 300),
    ("end: stuck", 300),
    ("end: stuck only for want of leeway", 20),
    ("cause: TagMismatch", 10),
    ("cause: CommMismatch", 10),
    ("cause: PeerMismatch", 10),
    ("cause: Cycle", 10),
    ("cause: MissingSend", 10),
    ("cause: CollectiveMismatch", 10),
    ("cause: CollectiveMissing", 10),
];
/// The percentage of hangs that may be left `stalled`, because the books do not say what a wildcard took.
/// Contended programs are built to get into that state.
const MOST_AMBIGUOUS: [(&str, u64); 2] = [("other programs", 1), ("contended programs", 10)];

#[derive(Default)]
struct Census(BTreeMap<String, u64>);

impl Census {
    fn count(&mut self, class: &str, applies: bool) {
        *self.0.entry(class.to_owned()).or_default() += u64::from(applies);
    }

    fn of(&self, class: &str) -> u64 {
        self.0.get(class).copied().unwrap_or(0)
    }
}

/// One program under test.
struct Trial<'t> {
    seed: u64,
    program: &'t Program,
    is_correct: bool,
    is_contended: bool,
    run: Run<'t>,
    census: &'t mut Census,
}

impl Trial<'_> {
    fn require(&self, holds: bool, complaint: &str, node: &Node) {
        if holds {
            return;
        }
        for (process, statements) in node.snapshot.processes.iter().zip(&self.program.statements) {
            let (thread, motion) = (&process.books.threads[0], &process.motion);
            let inside: Vec<_> = thread.activity.calls().map(|call| call.function).collect();
            eprintln!("rank {}: call {} {inside:?}, {} s, {motion:?}", process.index, thread.serial, thread.seconds);
            statements.iter().for_each(|statement| eprintln!("    {statement:?}"));
        }
        panic!("seed {}: {complaint}", self.seed);
    }

    /// Looks twice, with up to `most_steps` between any two readings, and checks that nothing false is said.
    fn observe(&mut self, most_steps: usize) {
        let mut node = self.run.look(most_steps);
        motion::compare(&mut node.snapshot, &self.run.look(most_steps).snapshot);
        let system = System::new(std::slice::from_ref(&node), &[]);
        let diagnosis = diagnose(&system, &system.jobs[0], STALL, &SourceMap::default());
        self.check_soundness(&diagnosis, &node);
        self.compare_with_summary(&node);

        let processes = &node.snapshot.processes;
        let times = match processes.iter().filter(|it| it.books.threads[0].seconds >= STALL).count() {
            0 => "short",
            some if some < processes.len() => "mixed",
            _ => "long",
        };
        let certain = if diagnosis.certain { "certain " } else { "" };
        self.census.count(&format!("{times} times: {certain}{:?}", diagnosis.verdict), true);
        self.census.count("correct program", self.is_correct);
        let has_moved = processes.iter().any(|it| it.motion.as_ref().is_some_and(|motion| motion.moved));
        self.census.count("a rank moved between the looks", has_moved);
        self.census.count("matched and not returned", self.run.has_transfer_underway());
    }

    fn compare_with_summary(&self, node: &Node) {
        let [whole, summarized] = whole_and_summarized(std::slice::from_ref(node), STALL, &SourceMap::default());
        self.require(whole == summarized, &format!("a summary gives\n{summarized}\nand not\n{whole}"), node);
    }

    fn check_soundness(&mut self, diagnosis: &Diagnosis, node: &Node) {
        self.require(diagnosis.verdict != Verdict::Unknown, "the verdict is unknown, with nothing missing", node);
        self.require(!self.is_correct || diagnosis.verdict != Verdict::Deadlock, "a correct program is accused", node);
        if diagnosis.verdict == Verdict::Stalled && !self.run.is_library_behind() {
            self.require(!self.run.trapped().is_empty(), "a stall is reported, but ranks only wait for others", node);
        }
        if !diagnosis.certain {
            return;
        }
        let trapped = self.run.trapped();
        self.require(!trapped.is_empty(), "a deadlock is certain, but every rank can go on", node);
        // Beside those that are certain, a deadlock lists the ranks that have waited for longer than the grace.
        let is_settled =
            node.snapshot.processes.iter().all(|it| !(GRACE..STALL).contains(&it.books.threads[0].seconds));
        let victims = diagnosis.groups.iter().filter(|group| is_settled && !group.is_cause);
        for victim in victims.flat_map(|group| &group.members) {
            let complaint = format!("rank {} is said to be stuck, but can go on", victim.rank());
            self.require(trapped.contains(&victim.position), &complaint, node);
        }
        let goes_on = |rank| !trapped.contains(&rank) && !self.run.has_finished(rank);
        self.census.count("deadlock while others go on", (0..self.program.size()).any(goes_on));
    }

    /// No step is possible any more.
    fn check_end(&mut self) {
        let is_stuck = !(0..self.program.size()).all(|rank| self.run.has_finished(rank));
        self.census.count("end: stuck only for want of leeway", is_stuck && self.run.trapped().is_empty());
        self.census.count(if is_stuck { "end: stuck" } else { "end: finished" }, true);
        self.run.pause(2.0 * STALL);
        let mut node = self.run.look(0);
        motion::compare(&mut node.snapshot, &self.run.look(0).snapshot);
        let system = System::new(std::slice::from_ref(&node), &[]);
        let diagnosis = diagnose(&system, &system.jobs[0], STALL, &SourceMap::default());
        self.require(!is_stuck || !self.is_correct, "the model cannot finish a correct program", &node);
        self.require(diagnosis.verdict.is_hang() == is_stuck, &format!("the end is {:?}", diagnosis.verdict), &node);
        self.check_soundness(&diagnosis, &node);
        self.compare_with_summary(&node);
        if !is_stuck {
            return;
        }
        let Diagnosis { findings, certain, .. } = &diagnosis;
        self.require(
            !findings.is_empty() && findings.iter().all(|it| !it.culprits.is_empty()),
            "nobody is named",
            &node,
        );
        self.require(*certain || has_open_wildcard(&node), "the books prove a deadlock that is not found", &node);
        let blames_library = findings.iter().any(|finding| finding.kind() == FindingKind::NoProgress);
        self.require(!certain || !blames_library, "the library is blamed for a deadlock", &node);
        let (programs, _) = MOST_AMBIGUOUS[usize::from(self.is_contended)];
        self.census.count(&format!("{programs}: stuck"), true);
        self.census.count(&format!("{programs}: ambiguous"), !certain);
        self.census.count(&format!("cause: {:?}", findings[0].kind()), true);
    }
}

/// The books do not say what a wildcard has taken until it is complete.
fn has_open_wildcard(node: &Node) -> bool {
    let is_wildcard =
        |call: &Call| call.transfer.peer == Some(RecordedPeer::ANY) || call.transfer.tag == Some(Tag::Any);
    node.snapshot.processes.iter().map(|process| &process.books).any(|books| {
        books.threads[0].activity.calls().chain(books.requests.iter().map(|request| &request.call)).any(is_wildcard)
    })
}

fn try_seed(seed: u64, census: &mut Census) {
    let mut random = Rng::with_seed(seed);
    let generators = [correct, mutated, arbitrary, relying_on_buffers, mutated, contended];
    let generator = seed as usize % generators.len();
    let program = generators[generator](&mut random);
    let run = Run::new(&program, Library::random(&mut random), random.u64(..));
    let mut trial = Trial {
        seed,
        program: &program,
        is_correct: generator == 0,
        is_contended: generator == generators.len() - 1,
        run,
        census,
    };
    let pauses = random.bool();
    while trial.run.step() {
        match random.u8(..48) {
            0 => trial.observe(0),
            1 => trial.observe(1),
            2 | 3 if pauses => {
                trial.run.pause(2.0 * STALL);
                trial.observe(0);
            }
            _ => {}
        }
    }
    trial.observe(0);
    trial.run.idle(2.0 * GRACE);
    trial.observe(0);
    trial.check_end();
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("MPITASK_MODEL_SEEDS") else { return 0..SEEDS };
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    let number = |text: &str| text.parse().expect("MPITASK_MODEL_SEEDS is a number or a range");
    number(first)..number(end)
}

#[test]
fn verdicts_agree_with_the_model() {
    let mut census = Census::default();
    seeds().for_each(|seed| try_seed(seed, &mut census));
    census.0.iter().for_each(|(class, count)| println!("{count:>9}  {class}"));
    for (class, quota) in QUOTAS {
        assert!(census.of(class) >= quota * (seeds().count() as u64 / 1000), "too few states of the class `{class}`");
    }
    for (programs, percentage) in MOST_AMBIGUOUS {
        let [ambiguous, stuck] = ["ambiguous", "stuck"].map(|class| census.of(&format!("{programs}: {class}")));
        assert!(ambiguous <= (stuck * percentage).div_ceil(100), "too many hangs of {programs} are left ambiguous");
    }
}
