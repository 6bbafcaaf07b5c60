//! Any window, any keys, any names.

use crossterm::event::{KeyCode, MouseButton, MouseEventKind};
use mpitask_model::synthetic::SHAPES;
use mpitask_protocol::ids::WorldRank;
use mpitask_tui::{JobData, Settings};
use ratatui::style::Color;

use crate::support::{Top, developing_hang, look, real_hang, settings};

const SCREENS: [&str; 15] = ["1", "2", "3", "4", "5", "6", "7", "1\n", "c", "d", "v", "?", "J", "1u", "/ring"];

#[test]
fn every_screen_survives_every_small_window() {
    let mut top = Top::showing(real_hang());
    for keys in SCREENS {
        top.press(keys);
        for (width, height) in
            (0..24).chain([39, 79, 150, 700]).flat_map(|width| [0, 1, 2, 3, 7, 12, 17, 50].map(|it| (width, it)))
        {
            assert_eq!(top.resize(width, height).buffer().area.width, width);
        }
        top.resize(80, 24).shows("DEADLOCK");
    }
}

#[test]
fn random_keys_clicks_sizes_and_samples_leave_a_whole_screen() {
    let keys: Vec<char> = "hjkljjkkgG\n\n\t\x1bbwwcdv u/srp[]J?1234567".chars().collect();
    for seed in 0..12 {
        let (mut random, mut top) = (fastrand::Rng::with_seed(seed), Top::new(settings(), 80, 24));
        for second in 0..400 {
            match random.u8(..24) {
                0 => _ = top.resize(random.u16(..180), random.u16(..60)),
                1 => _ = top.hear([developing_hang(random.u32(2..200), second % 20)]),
                2 => _ = top.hear([real_hang(), look(SHAPES[random.usize(..SHAPES.len())].1(random.u32(2..150)))]),
                3 => _ = top.hear([]),
                4..7 => _ = top.mouse(MouseEventKind::Down(MouseButton::Left), random.u16(..100), random.u16(..30)),
                7 => _ = top.key([KeyCode::PageUp, KeyCode::PageDown][random.usize(..2)]),
                _ => _ = top.press(&keys[random.usize(..keys.len())].to_string()),
            }
            top.buffer();
        }
        top.press("\x1b").hear([real_hang()]).resize(80, 24).press("1").shows("[1 Ranks]").shows("q quit");
    }
}

fn hostile() -> JobData {
    let mut look = real_hang();
    let name = "\x1b]0;x\x07\n流体\u{202e}\t".repeat(3);
    look.nodes[0].snapshot.host.clone_from(&name);
    for process in &mut look.nodes[0].snapshot.processes {
        process.identity.name.clone_from(&name);
        process.books.communicators.iter_mut().for_each(|(_, comm)| comm.name = Some(name.clone()));
        process.books.datatypes.iter_mut().for_each(|(_, datatype)| datatype.name = Some(name.clone()));
    }
    look.nodes[0].snapshot.processes[3].identity.rank = Some(WorldRank(u32::MAX));
    look.files.values_mut().for_each(|lines| *lines = vec![name.clone(); 40].into());
    look
}

#[test]
fn names_from_a_job_stay_text() {
    let mut top = Top::showing(hostile());
    for keys in SCREENS {
        let screen = top.press(keys).shows(r"\u{1b}").text().replace('\n', "");
        assert!(!screen.contains(char::is_control) && !screen.contains('\u{202e}'), "{screen:?}");
    }
}

#[test]
fn nothing_is_lost_without_colour_or_unicode() {
    let mut plain = Top::new(Settings { color: false, unicode: false, ..settings() }, 80, 24);
    let mut rich = Top::showing(real_hang());
    plain.hear([real_hang()]);
    for keys in SCREENS {
        let (buffer, text) = (plain.press(keys).buffer(), plain.text());
        assert!(buffer.content.iter().all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset)));
        // Each of our own symbols has a stand-in.
        assert!(text.is_ascii() && text.matches('?').count() == rich.press(keys).text().matches('?').count(), "{text}");
        assert_eq!(plain.selected().len(), rich.selected().chars().count());
    }
    assert!(plain.hear([hostile()]).text().is_ascii());
}
