//! A program on a pseudo-terminal, and the screen that a user would see.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, kill};
use nix::sys::termios::{Termios, tcgetattr};
use nix::unistd::Pid;
use vt100::{MouseProtocolMode, Parser, Screen};

use super::{MPITASK, Site, eventually};

pub struct Terminal {
    program: Child,
    keyboard: File,
    /// The program's side.
    line: File,
    parser: Arc<Mutex<Parser>>,
    received: Arc<Mutex<Vec<u8>>>,
    modes_at_start: Termios,
}

/// Prints as it is, where a `String` would be quoted.
struct Text(String);

impl std::fmt::Debug for Text {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "\n{}", self.0)
    }
}

impl Terminal {
    /// `mpitask top`, 80 by 24.
    pub fn top(site: &Site, words: &str) -> Self {
        Self::start(Self::command(site).args([MPITASK, "top"]).args(words.split_whitespace()), 80, 24)
    }

    /// For the caller to complete with a program.
    pub fn command(site: &Site) -> Command {
        let mut command = site.command("setsid");
        command.arg("--ctty").envs([("TERM", "xterm-256color"), ("LC_ALL", "C.UTF-8")]).env_remove("NO_COLOR");
        command
    }

    pub fn start(command: &mut Command, columns: u16, rows: u16) -> Self {
        let pty = openpty(&Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        let [keyboard, line] = [pty.master, pty.slave].map(File::from);
        [&keyboard, &line].iter().for_each(|end| _ = fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap());
        let (modes_at_start, copy) = (tcgetattr(&line).unwrap(), || line.try_clone().unwrap());
        let program = command.stdin(copy()).stdout(copy()).stderr(copy()).spawn().unwrap();
        let parser = Arc::new(Mutex::new(Parser::new(rows, columns, 0)));
        let (mut output, screen) = (keyboard.try_clone().unwrap(), Arc::clone(&parser));
        let received = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&received);
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut bytes) {
                log.lock().unwrap().extend_from_slice(&bytes[..length]);
                screen.lock().unwrap().process(&bytes[..length]);
            }
        });
        Self { program, keyboard, line, parser, received, modes_at_start }
    }

    pub fn press(&self, keys: &str) -> &Self {
        (&self.keyboard).write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn resize(&self, columns: u16, rows: u16) -> &Self {
        self.parser.lock().unwrap().screen_mut().set_size(rows, columns);
        let mut stty = Command::new("stty");
        stty.args(["cols", &columns.to_string(), "rows", &rows.to_string()]).stdin(self.line.try_clone().unwrap());
        assert!(stty.status().unwrap().success());
        self
    }

    pub fn has_received(&self, bytes: &[u8]) -> bool {
        self.received.lock().unwrap().windows(bytes.len()).any(|window| window == bytes)
    }

    pub fn screen(&self) -> Screen {
        self.parser.lock().unwrap().screen().clone()
    }

    #[track_caller]
    pub fn await_text(&self, text: &str) -> &Self {
        eventually(|| Text(self.screen().contents()), |seen| seen.0.contains(text));
        self
    }

    /// Waits until nothing of a full-screen program's is left on.
    #[track_caller]
    pub fn await_restored(&self) -> &Self {
        let look = || {
            let (screen, has_modes) = (self.screen(), tcgetattr(&self.line).is_ok_and(|it| it == self.modes_at_start));
            (screen.alternate_screen(), screen.hide_cursor(), screen.mouse_protocol_mode(), has_modes)
        };
        eventually(look, |seen| *seen == (false, false, MouseProtocolMode::None, true));
        self
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.program.id() as i32), signal).unwrap();
    }

    #[track_caller]
    pub fn finish(&mut self) -> ExitStatus {
        eventually(|| self.program.try_wait().unwrap(), Option::is_some).unwrap()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.program.kill();
        let _ = self.program.wait();
    }
}
