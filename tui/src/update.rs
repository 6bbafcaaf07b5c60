//! How the model changes. What must happen outside it is given back as an effect.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers, MouseEvent};
use mpitask_analysis::Located;
use mpitask_analysis::text::printable;
use mpitask_analysis::why::Awaited;
use mpitask_report::rank_phrase::RankPhrase;
use mpitask_report::text::counted;
use ratatui::layout::Size;

use crate::actions::Action;
use crate::filter::Filter;
use crate::listing::ListingRow;
use crate::model::{Model, Prompt, Question};
use crate::mouse;
use crate::page::{Goal, Target};
use crate::sample::Sample;
use crate::sampler::SampledRound;
use crate::viewport::{Body, Screen, TABS};

/// In bytes; a path may be as long.
const LONGEST_ANSWER: usize = 4096;

pub enum Msg {
    Key(KeyEvent),
    Mouse(MouseEvent),
    Resize(Size),
    Clock(Instant),
    Round(Result<SampledRound, String>),
    Saved(PathBuf, Result<(), String>),
}

pub enum Effect {
    Save(Arc<Sample>, PathBuf),
    Redraw,
    Suspend,
    Quit,
}

pub fn update(model: &mut Model, msg: Msg) -> Option<Effect> {
    match msg {
        Msg::Key(key) => {
            model.status = None;
            return match Action::of(key) {
                action @ Some(Action::Suspend | Action::Redraw) => act(model, action?),
                _ if model.prompt.is_some() => answer(model, key),
                action => act(model, action?),
            };
        }
        Msg::Mouse(event) if model.prompt.is_none() => {
            return mouse::interpret(model, event).and_then(|action| act(model, action));
        }
        Msg::Mouse(_) => {}
        Msg::Resize(size) => {
            (model.size, model.viewport.is_scrolled) = (size, false);
            model.rebuild();
        }
        Msg::Clock(now) => model.now = now,
        Msg::Round(Ok(round)) => {
            model.receive(round);
            return save_if_whole(model);
        }
        Msg::Round(Err(trouble)) => {
            model.trouble = Some(printable(&trouble));
            model.rebuild();
        }
        Msg::Saved(path, result) => {
            let saved = || format!("Saved; `mpitask top --from {}` opens it.", path.display());
            model.status = Some(printable(&result.err().unwrap_or_else(saved)));
        }
    }
    None
}

fn save_if_whole(model: &mut Model) -> Option<Effect> {
    let (job, path) = model.unsaved.take()?;
    match model.tracks.get(&job) {
        Some(track) if track.latest().is_whole => return Some(Effect::Save(Arc::clone(track.latest()), path)),
        Some(track) if !track.has_ended => model.unsaved = Some((job, path)),
        _ => model.status = Some("Not saved: the job ended before all ranks' histories were fetched.".to_owned()),
    }
    None
}

fn answer(model: &mut Model, key: KeyEvent) -> Option<Effect> {
    let Prompt { question, mut text } = model.prompt.take()?;
    let mut is_open = true;
    match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
        (KeyCode::Enter, _) if question == Question::Save && !text.is_empty() => {
            let sample = Arc::clone(model.sample()?);
            if sample.is_whole {
                model.status = Some("Saving…".to_owned());
                return Some(Effect::Save(sample, text.into()));
            }
            model.status = Some("Saving the next sample, with all ranks' histories…".to_owned());
            model.unsaved = Some((sample.job().id, text.into()));
            return save_if_whole(model);
        }
        (KeyCode::Enter | KeyCode::Up | KeyCode::Down, _) if question == Question::Filter => return None,
        (KeyCode::Esc, _) | (KeyCode::Char('c'), true) => (text, is_open) = (String::new(), false),
        (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => _ = text.pop(),
        (KeyCode::Char('u'), true) => text.clear(),
        (KeyCode::Char('w'), true) => text.truncate(text.trim_end().rfind(' ').map_or(0, |space| space + 1)),
        (KeyCode::Char(typed), false) if text.len() < LONGEST_ANSWER => text.push(typed),
        _ => {}
    }
    if question == Question::Filter {
        model.arrangement.filter = Filter::new(&text);
        model.refilter();
    }
    model.prompt = is_open.then_some(Prompt { question, text });
    None
}

fn act(model: &mut Model, action: Action) -> Option<Effect> {
    match action {
        Action::Quit if model.unsaved.take().is_some() => {
            model.status = Some("Not saved, since the histories had not come. S saves again, and q quits.".to_owned())
        }
        Action::Save if model.unsaved.is_some() => {
            model.status = Some("The last save still waits for its sample.".to_owned())
        }
        Action::Quit => return Some(Effect::Quit),
        Action::Suspend => return Some(Effect::Suspend),
        Action::Redraw => return Some(Effect::Redraw),
        Action::Left | Action::Right | Action::ToggleFold if matches!(model.body, Body::Table(_)) => {
            fold(model, action)
        }
        Action::Up | Action::Down | Action::Left | Action::Right | Action::Leap(_) => move_cursor(model, action),
        Action::ToggleFold => move_cursor(model, Action::Leap(2)),
        Action::Open => open(model),
        Action::Back => go_back(model),
        Action::Follow | Action::Communicator | Action::Datatype | Action::Source => match model.target() {
            Some(target) => inspect(model, target, action),
            None => model.status = Some("No rank is selected.".to_owned()),
        },
        Action::Tab(tab) => model.show_tab(TABS[tab].0),
        Action::NextTab(by) => {
            model.show_tab(TABS[(model.current_tab() + TABS.len()).wrapping_add_signed(by) % TABS.len()].0)
        }
        Action::Jobs | Action::Help => match if action == Action::Jobs { Screen::Jobs } else { Screen::Help } {
            screen if screen == model.viewport.screen => go_back(model),
            screen => model.open(screen, model.job.map(Goal::Job)),
        },
        Action::NextSort if model.viewport.screen == Screen::Map => {
            (model.arrangement.sort, model.arrangement.is_reversed) = (model.arrangement.sort.next_on_map(), false);
            model.rebuild();
        }
        Action::ToggleFlat | Action::NextSort | Action::SortBy(_) | Action::Reverse => match model.body {
            Body::Table(_) => arrange(model, action),
            Body::Page(_) => model.status = Some("That key is for the table, which 1 shows.".to_owned()),
        },
        Action::Pause | Action::Earlier | Action::Later => travel(model, action),
        Action::Filter => {
            if !matches!(model.viewport.screen, Screen::Ranks | Screen::Map | Screen::Messages | Screen::Timeline) {
                model.open(Screen::Ranks, None);
            }
            model.prompt = Some(Prompt { question: Question::Filter, text: model.arrangement.filter.text.clone() });
        }
        Action::Save => match model.sample() {
            Some(sample) => {
                let text = format!("mpitask-{}-{}.json", sample.job().id, sample.moment.taken as u64);
                model.prompt = Some(Prompt { question: Question::Save, text });
            }
            None => model.status = Some("There is no job to save.".to_owned()),
        },
    }
    None
}

fn move_cursor(model: &mut Model, action: Action) {
    let (window, body, viewport) = (model.window(), &model.body, &mut model.viewport);
    match action {
        Action::Leap(halves) => viewport.leap(body, window, halves.saturating_mul((window.height / 2).max(1) as isize)),
        Action::Left | Action::Right => viewport.sidestep(body, window, if action == Action::Left { -1 } else { 1 }),
        _ => viewport.step(body, window, action == Action::Down),
    }
    model.note_choice();
}

fn fold(model: &mut Model, action: Action) {
    let Some((sample, (listing, row))) = model.sample().zip(model.selected_row()) else { return };
    if matches!(row, ListingRow::Single(_)) {
        // Whoever presses the key on a row of its own wants to see the others.
        if action == Action::ToggleFold {
            arrange(model, Action::ToggleFlat);
        }
        return;
    }
    let overview = &sample.analysis().overview;
    let id = overview.folds[overview.entries[listing.lead(row)].fold as usize].id;
    model.note_choice();
    let was_open = model.arrangement.opened.remove(&id);
    if action == Action::Right || action == Action::ToggleFold && !was_open {
        model.arrangement.opened.insert(id);
    }
    model.rebuild();
}

fn arrange(model: &mut Model, action: Action) {
    let arrangement = &mut model.arrangement;
    match action {
        Action::ToggleFlat => arrangement.is_flat ^= true,
        Action::NextSort => (arrangement.sort, arrangement.is_reversed) = (arrangement.sort.next(), false),
        Action::SortBy(sort) if sort != arrangement.sort => (arrangement.sort, arrangement.is_reversed) = (sort, false),
        _ => arrangement.is_reversed ^= true,
    }
    if action != Action::ToggleFlat {
        let reversed = if arrangement.is_reversed { ", reversed" } else { "" };
        model.status = Some(format!("Order: {}{reversed}.", arrangement.sort.name()));
        model.viewport.chosen = None;
    }
    model.viewport.is_scrolled = false;
    model.rebuild();
}

fn travel(model: &mut Model, action: Action) {
    let Some(track) = model.job.and_then(|job| model.tracks.get_mut(&job)) else { return };
    match action {
        _ if model.settings.recording.is_some() => model.status = Some("A recording has only one sample.".to_owned()),
        Action::Pause => track.toggle_pause(),
        Action::Later => track.step_forward(),
        _ if track.step_back() => {}
        _ => model.status = Some("No earlier sample is kept.".to_owned()),
    }
    model.refilter();
}

fn open(model: &mut Model) {
    match (model.selection(), model.viewport.screen) {
        (Some(Goal::Job(job)), _) => {
            model.job = Some(job);
            model.apply_filter();
            model.show_tab(Screen::Ranks);
        }
        (None, _) | (_, Screen::Source(_)) => {}
        (Some(Goal::Call(target)), Screen::Rank(gps)) if gps == target.gps => inspect(model, target, Action::Source),
        (Some(Goal::Call(target)), Screen::Communicator(_) | Screen::Datatype(_) | Screen::Profile) => {
            inspect(model, target, Action::Source)
        }
        (goal @ Some(Goal::Call(target)), _) => model.open(Screen::Rank(target.gps), goal),
    }
}

fn go_back(model: &mut Model) {
    match model.trail.pop() {
        Some(viewport) => {
            model.viewport = viewport;
            model.rebuild();
        }
        None if model.viewport.screen != Screen::Ranks && model.arrangement.filter.is_empty() => {
            model.show_tab(Screen::Ranks)
        }
        None => {
            model.arrangement.filter = Filter::default();
            model.refilter();
        }
    }
}

fn inspect(model: &mut Model, selected: Target, action: Action) {
    // A line about an object's origin has no call, but its page has.
    let target = match model.viewport.screen {
        Screen::Communicator(of) | Screen::Datatype(of) if action != Action::Source && selected.call.is_none() => of,
        _ => selected,
    };
    let screen = match action {
        Action::Communicator => Screen::Communicator(target),
        Action::Datatype => Screen::Datatype(target),
        Action::Source => Screen::Source(target),
        _ => return follow(model, target),
    };
    if screen != model.viewport.screen {
        model.open(screen, None);
    }
}

/// Naming more ranks would hold up the key.
const MOST_NAMED: usize = 100_000;

fn follow(model: &mut Model, target: Target) {
    let Some(sample) = model.sample().cloned() else { return };
    let Some(at) = sample.locate(if let Screen::Rank(gps) = model.viewport.screen { gps } else { target.gps }) else {
        return;
    };
    let Awaited { positions: awaited, has_unknown } = sample.analysis().waits.awaited_by(at);
    let is_awaited =
        |other: &Located| other.gps() != at.gps() && awaited.binary_search(&(other.position as u32)).is_ok();
    let Some(next) = sample.locate(target.gps).filter(is_awaited).or_else(|| sample.culprits_first(&awaited).next())
    else {
        let whom = if has_unknown { "a rank that was not heard from" } else { "no rank" };
        model.status = Some(format!("Rank {} waits for {whom}.", at.rank()));
        return;
    };
    model.open(Screen::Rank(next.gps()), None);
    let whom = match awaited.len() {
        0..=MOST_NAMED => RankPhrase::of(awaited.iter().map(|it| sample.job().processes[*it as usize])).to_string(),
        count => counted(count, "rank"),
    };
    model.status = Some(format!("Rank {} waits for {whom}. Esc goes back.", at.rank()));
}
