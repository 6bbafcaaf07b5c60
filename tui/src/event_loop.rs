//! Feeds keys, signals and samples to the model, carries out its effects, and draws.

use std::io::{self, BufWriter, Stdout};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyEventKind, MouseEventKind};
use mpitask_protocol::saved::Saved;
use nix::sys::signal::{SigSet, Signal, kill, raise};
use nix::unistd::Pid;
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::layout::Size;

use crate::model::{Model, Settings};
use crate::sampler::{Feed, Focus, Sampler};
use crate::terminal;
use crate::update::{Effect, Msg, update};
use crate::view::view;

/// How often the age of the data is drawn again.
const TICK: Duration = Duration::from_secs(1);
/// Keys that keep coming are drawn at least this often.
const FRAME: Duration = Duration::from_millis(16);
const SIGNALS: [Signal; 6] =
    [Signal::SIGTERM, Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTSTP, Signal::SIGCONT];

type SaveFile<'s> = &'s (dyn Fn(&Saved, &Path) -> Result<(), String> + Sync);
/// ratatui's own clean-up prints an error, and so panics, if the terminal is gone.
type TerminalScreen = ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>;

enum Input {
    Msg(Msg),
    Signal(Signal),
}

/// Runs until the user quits, or gives the signal that ended it. The calling thread must be the only one.
/// `store` writes a saved file.
pub fn run(settings: Settings, feed: impl Feed, store: SaveFile) -> io::Result<Option<Signal>> {
    let signals = SigSet::from_iter(SIGNALS);
    signals.thread_block()?;
    terminal::give_back_on_panic();
    let ((sender, inputs), (refocus, focuses)) = (channel(), channel());
    let [for_signals, for_keys, for_news] = [(); 3].map(|()| sender.clone());
    let for_sampler = settings.clone();
    thread::spawn(move || while signals.wait().is_ok_and(|signal| for_signals.send(Input::Signal(signal)).is_ok()) {});
    thread::spawn(move || keep_sampling(feed, &for_sampler, &focuses, &for_news));

    // The scope ends once all saving is done.
    thread::scope(|scope| {
        let outcome = take_screen().and_then(|screen| {
            thread::spawn(move || read_keys(&for_keys));
            // The model is left to the end of the process, since freeing a large job takes a while.
            let mut model = ManuallyDrop::new(Model::new(settings, screen.size()?, Instant::now()));
            Session { screen, sender, refocus, store, scope }.serve(&mut model, &inputs)
        });
        terminal::give_back();
        outcome
    })
}

fn take_screen() -> io::Result<TerminalScreen> {
    terminal::take()?;
    Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout()))).map(ManuallyDrop::new)
}

fn read_keys(sender: &Sender<Input>) {
    while let Ok(event) = crossterm::event::read() {
        let msg = match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => Msg::Key(key),
            Event::Mouse(mouse) if mouse.kind != MouseEventKind::Moved => Msg::Mouse(mouse),
            Event::Resize(width, height) => Msg::Resize(Size { width, height }),
            _ => continue,
        };
        let _ = sender.send(Input::Msg(msg));
    }
    let _ = sender.send(Input::Signal(Signal::SIGHUP));
}

fn keep_sampling(mut feed: impl Feed, settings: &Settings, focuses: &Receiver<Focus>, sender: &Sender<Input>) {
    let (mut sampler, mut focus) = (Sampler::new(settings.stall), Focus::All);
    loop {
        let started = Instant::now();
        let round = sampler.sample(&mut feed, focus);
        if sender.send(Input::Msg(Msg::Round(round))).is_err() || settings.recording.is_some() {
            return;
        }
        // A large job is left alone for at least as long as it took to sample.
        let due = started + settings.interval.max(started.elapsed() * 2);
        loop {
            match focuses.recv_timeout(due.saturating_duration_since(Instant::now())) {
                // A job that was not sampled is wanted at once.
                Ok(new)
                    if std::mem::replace(&mut focus, new).only_job().is_none_or(|job| new.only_job() == Some(job)) => {}
                Ok(_) | Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }
}

struct Session<'scope, 'env> {
    screen: TerminalScreen,
    sender: Sender<Input>,
    refocus: Sender<Focus>,
    store: SaveFile<'env>,
    scope: &'scope Scope<'scope, 'env>,
}

impl Session<'_, '_> {
    fn serve(&mut self, model: &mut Model, inputs: &Receiver<Input>) -> io::Result<Option<Signal>> {
        loop {
            if terminal::is_taken() {
                self.screen.draw(|frame| view(model, frame))?;
            }
            let (first, focus, arrived) = (inputs.recv_timeout(TICK).ok(), model.focus(), Instant::now());
            update(model, Msg::Clock(arrived));
            let more = std::iter::from_fn(|| (arrived.elapsed() < FRAME).then(|| inputs.try_recv().ok())?);
            for input in first.into_iter().chain(more) {
                match input {
                    Input::Signal(Signal::SIGTSTP) => self.suspend(model)?,
                    Input::Signal(Signal::SIGCONT) => self.resume(model)?,
                    Input::Signal(signal) => return Ok(Some(signal)),
                    Input::Msg(msg) => match update(model, msg) {
                        None => {}
                        Some(Effect::Quit) => return Ok(None),
                        Some(Effect::Redraw) => self.resume(model)?,
                        // As the terminal would have, so that a script that started us stops too. Ours comes back as input.
                        Some(Effect::Suspend) => {
                            terminal::give_back();
                            kill(Pid::from_raw(0), Signal::SIGTSTP)?;
                        }
                        Some(Effect::Save(sample, path)) => {
                            let (store, sender) = (self.store, self.sender.clone());
                            self.scope.spawn(move || {
                                let stored = store(&sample.saved(), &path);
                                let _ = sender.send(Input::Msg(Msg::Saved(path, stored)));
                            });
                        }
                    },
                }
            }
            if model.focus() != focus {
                let _ = self.refocus.send(model.focus());
            }
        }
    }

    fn suspend(&mut self, model: &mut Model) -> io::Result<()> {
        terminal::give_back();
        let stop = SigSet::from(Signal::SIGTSTP);
        stop.thread_unblock()?;
        raise(Signal::SIGTSTP)?;
        stop.thread_block()?;
        self.resume(model)
    }

    /// The window may have been resized meanwhile.
    fn resume(&mut self, model: &mut Model) -> io::Result<()> {
        self.screen = take_screen()?;
        update(model, Msg::Resize(self.screen.size()?));
        Ok(())
    }
}
