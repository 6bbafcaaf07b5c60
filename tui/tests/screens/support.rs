//! A model under test, with a keyboard, a clock and a screen.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use mpitask_model::synthetic;
use mpitask_protocol::saved::Saved;
use mpitask_protocol::snapshot::{Activity, Motion, Node};
use mpitask_tui::{Effect, JobData, Model, Msg, Round, Sampler, Settings, update, view};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Buffer;
use ratatui::layout::Size;
use ratatui::style::Modifier;

pub struct Top {
    pub model: Model,
    sampler: Sampler,
    size: Size,
    now: Instant,
}

pub fn settings() -> Settings {
    let (interval, filter) = (Duration::from_secs(1), String::new());
    Settings { color: true, unicode: true, interval, stall: 10.0, recording: None, wanted: None, filter }
}

/// A real job of 4 ranks with a tag mismatch, and its source.
pub fn real_hang() -> JobData {
    let saved: Saved = serde_json::from_str(include_str!("../../../tests/saved/format-1.json")).unwrap();
    let lines = || include_str!("../../../tests/programs/saved.c").lines().map(str::to_owned).collect();
    let files = saved.sources.iter().filter_map(|it| Some((it.source.file.clone()?, lines()))).collect();
    JobData {
        nodes: saved.nodes.into_owned(),
        sources: saved.sources.into_iter().collect(),
        files,
        ..JobData::default()
    }
}

pub fn look(nodes: Vec<Node>) -> JobData {
    JobData { sources: synthetic::sources(&nodes).into_iter().collect(), nodes, ..JobData::default() }
}

/// The job of [`synthetic::missing_from_allreduce`] at `second`. It makes 2,000 calls a second until second 5, and
/// its culprit then computes until second 12.
pub fn developing_hang(size: u32, second: u32) -> JobData {
    let mut nodes = synthetic::missing_from_allreduce(size);
    for node in &mut nodes {
        node.snapshot.taken += f64::from(second);
        for process in &mut node.snapshot.processes {
            let is_culprit = process.identity.rank.unwrap().0 == synthetic::culprit(size);
            let thread = &mut process.books.threads[0];
            process.motion = Some(Motion { moved: second <= 5, ..Motion::default() }.into());
            thread.serial += u64::from(second.min(5)) * 2000;
            thread.history.iter_mut().for_each(|past| past.position -= i64::from(second.min(5)) * 2000);
            thread.seconds = second.saturating_sub(if is_culprit && second >= 12 { 11 } else { 5 }).into();
            if is_culprit && (6..12).contains(&second) {
                thread.activity = Activity::Outside.into();
                thread.history.pop();
            }
        }
    }
    look(nodes)
}

impl Top {
    pub fn new(settings: Settings, width: u16, height: u16) -> Self {
        let (size, now) = (Size::new(width, height), Instant::now());
        Self { sampler: Sampler::new(settings.stall), model: Model::new(settings, size, now), size, now }
    }

    pub fn showing(look: JobData) -> Self {
        let mut top = Self::new(settings(), 80, 24);
        top.hear([look]);
        top
    }

    pub fn pass(&mut self, seconds: u64) -> &mut Self {
        self.now += Duration::from_secs(seconds);
        update(&mut self.model, Msg::Clock(self.now));
        self
    }

    /// A second later, these are the running jobs.
    pub fn hear(&mut self, looks: impl IntoIterator<Item = JobData>) -> &mut Self {
        let job = |look: &JobData| look.nodes.first().map_or_else(|| look.silent[0].job, |node| node.snapshot.job);
        let looks: BTreeMap<_, _> = looks.into_iter().map(|look| (job(&look), look)).collect();
        let news = self.sampler.analyze(Round { running: looks.keys().copied().collect(), looks, notes: Vec::new() });
        update(&mut self.pass(1).model, Msg::Round(Ok(news)));
        self
    }

    pub fn resize(&mut self, width: u16, height: u16) -> &mut Self {
        self.size = Size::new(width, height);
        update(&mut self.model, Msg::Resize(self.size));
        self
    }

    pub fn key(&mut self, code: KeyCode) -> Option<Effect> {
        update(&mut self.model, Msg::Key(KeyEvent::from(code)))
    }

    /// A newline is Enter, and `\x1b` is Esc.
    pub fn press(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            self.key(match key {
                '\n' => KeyCode::Enter,
                '\t' => KeyCode::Tab,
                '\x1b' => KeyCode::Esc,
                _ => KeyCode::Char(key),
            });
        }
        self
    }

    pub fn mouse(&mut self, kind: MouseEventKind, column: u16, row: u16) -> &mut Self {
        update(&mut self.model, Msg::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }));
        self
    }

    #[track_caller]
    pub fn click(&mut self, text: &str) -> &mut Self {
        let screen = self.text();
        let find = |(row, line): (u16, &str)| Some((line[..line.find(text)?].chars().count() as u16, row));
        let (column, row) =
            (0..).zip(screen.lines()).find_map(find).unwrap_or_else(|| panic!("no {text} in\n{screen}"));
        self.mouse(MouseEventKind::Down(MouseButton::Left), column, row)
    }

    pub fn buffer(&self) -> Buffer {
        let mut terminal = Terminal::new(TestBackend::new(self.size.width, self.size.height)).unwrap();
        terminal.draw(|frame| view(&self.model, frame)).unwrap().buffer.clone()
    }

    pub fn text(&self) -> String {
        let buffer = self.buffer();
        let line = |row: ratatui::layout::Rect| row.positions().map(|at| buffer[at].symbol()).collect::<String>();
        buffer.area.rows().map(|row| line(row).trim_end().to_owned() + "\n").collect()
    }

    /// The text under the cursor, with single spaces.
    pub fn selected(&self) -> String {
        let buffer = self.buffer();
        let marked = buffer.content.iter().filter(|cell| cell.modifier.contains(Modifier::REVERSED));
        marked.map(|cell| cell.symbol()).collect::<String>().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        assert!(self.text().contains(text), "no `{text}` in\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn lacks(&mut self, text: &str) -> &mut Self {
        assert!(!self.text().contains(text), "`{text}` in\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn is_on(&mut self, text: &str) -> &mut Self {
        assert!(self.selected().contains(text), "the cursor is on `{}` in\n{}", self.selected(), self.text());
        self
    }
}
