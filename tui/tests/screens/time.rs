//! Pausing, stepping back, and data that is old.

use std::sync::Arc;

use crossterm::event::KeyCode;
use mpitask_protocol::fold::cut_histories;
use mpitask_protocol::ids::{JobId, NodeId};
use mpitask_protocol::snapshot::{Liveness, PastCall, SilentNode};
use mpitask_protocol::vitals::{Ending, ExitStatus, Vitals};
use mpitask_tui::{Effect, Feed, Focus, Histories, JobData, Msg, Round, Sampler, update};

use crate::support::{Top, developing_hang, settings};

fn after(seconds: u32) -> Top {
    let mut top = Top::new(settings(), 80, 24);
    (0..=seconds).for_each(|second| _ = top.hear([developing_hang(8, second)]));
    top
}

#[test]
fn a_pause_holds_the_picture_while_sampling_goes_on() {
    let mut top = after(11);
    top.press("p").shows("PAUSED").hear([developing_hang(8, 12)]).hear([developing_hang(8, 13)]);
    top.shows("WAITING").shows("PAUSED -2 s").press("]").shows("DEADLOCK").shows("PAUSED -1 s");
    top.press("[[[[[[[[").shows("PROGRESSING").shows("2.0k").press("p").shows("DEADLOCK").shows("live");
    top.press("[]]").shows("live").press(&"[".repeat(14)).shows("No earlier sample").shows("PAUSED -13 s");
}

#[test]
fn the_cursor_goes_to_a_new_culprit_unless_the_user_has_moved_it() {
    after(3).is_on("0-7 (8)").hear([developing_hang(8, 8)]).is_on("2 allreduce");
    after(3).press("ujjjjj").hear([developing_hang(8, 8)]).is_on("5/5");
}

#[test]
fn data_that_is_overdue_is_marked() {
    let mut top = after(20);
    top.pass(3).shows("live").pass(2).shows("STALE 5 s");
    let job = developing_hang(8, 0).nodes[0].snapshot.job;
    let silent = SilentNode {
        node: NodeId(0),
        job,
        host: "node0000".to_owned(),
        reason: "it was silent".to_owned(),
        ranks: Vec::new(),
    };
    top.hear([JobData { silent: vec![silent], ..JobData::default() }])
        .shows("STALE 6 s")
        .shows("no answer from node0000");
    update(&mut top.model, Msg::Round(Err("cannot read the directory".to_owned())));
    top.shows("DEADLOCK").shows("Cannot read the directory.");
    top.hear([developing_hang(8, 27)]).shows("live").lacks("Cannot read").lacks("no answer");
}

#[test]
fn the_last_picture_of_an_ended_job_stays() {
    let mut top = after(20);
    top.hear([])
        .pass(60)
        .shows("ENDED")
        .shows("DEADLOCK")
        .is_on("2/2")
        .press("[")
        .shows("PAUSED -1 s")
        .lacks("last picture");
}

#[test]
fn old_samples_are_freed() {
    struct Ticking(u32);
    impl Feed for Ticking {
        fn look(&mut self, _: &dyn Fn(JobId) -> bool, _: Histories) -> Result<Round, String> {
            self.0 += 1;
            let look = developing_hang(8, self.0);
            let job = look.nodes[0].snapshot.job;
            Ok(Round { running: [job].into(), looks: [(job, look)].into(), notes: Vec::new() })
        }
    }
    let (mut top, mut sampler, mut feed, mut all) =
        (Top::new(settings(), 80, 24), Sampler::new(10.0), Ticking(0), Vec::new());
    for _ in 0..300 {
        let news = sampler.sample(&mut feed, Focus::All).unwrap();
        all.push(Arc::downgrade(&news.samples[0]));
        update(&mut top.model, Msg::Round(Ok(news)));
    }
    assert_eq!(all.iter().filter(|sample| sample.strong_count() > 0).count(), 61);
}

#[test]
fn after_a_crash_no_rank_progresses() {
    let mut top = after(3);
    let mut crash = developing_hang(8, 4);
    for process in &mut crash.nodes[0].snapshot.processes {
        let (at, signal) = if process.index == 2 { (1.0, 11) } else { (1.1, 9) };
        (process.liveness, process.motion) = (Liveness::Exited, None);
        process.vitals = Vitals::default();
        process.vitals.ending = Some(Ending { at, status: Some(ExitStatus::Signal(signal)) });
    }
    top.hear([crash]).shows("CRASH").is_on("<exited>").shows("(7)").shows("Allreduce").lacks("progressing");
    top.press("7").shows("....C").shows("C crash");
}

#[test]
fn the_timeline_shows_a_straggler_that_has_caught_up() {
    after(8).hear([developing_hang(8, 0)]).press("7").shows("0-7 (8)    ......ooo.");
}

#[test]
fn the_cursor_stays_on_its_call_in_a_history_that_moves() {
    let mut top = after(1);
    let before = top.press("\njj").selected();
    let mut later = developing_hang(8, 2);
    let history = &mut later.nodes[0].snapshot.processes[0].books.threads[0].history;
    let repeated: Vec<_> =
        history.iter().map(|past| PastCall { position: past.position + 100, ..past.clone() }).collect();
    history.extend(repeated);
    assert_eq!(top.hear([later]).selected(), before);
}

#[test]
fn a_save_that_waits_for_histories_is_never_dropped_in_silence() {
    let mut partial = developing_hang(8, 20);
    partial.nodes[0].snapshot.processes.iter_mut().for_each(cut_histories);
    let mut top = Top::showing(partial);
    top.press("S\n").shows("Saving the next sample").press("S").shows("still waits");
    assert!(top.key(KeyCode::Char('q')).is_none());
    assert!(matches!(top.shows("Not saved").key(KeyCode::Char('q')), Some(Effect::Quit)));
}
