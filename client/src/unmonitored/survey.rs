//! Runs a surveyor on each of some nodes, through one step of Slurm's or through ssh, and collects their answers.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use mpitask_protocol::snapshot::NodeSnapshot;
use mpitask_protocol::wire::TRACING_TIME;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::lines::Collector;
pub use super::lines::Request;
use super::surveyor::SURVEYOR_SUBCOMMAND;
use crate::transport::remote::{self, Complaints, START_TIME, START_TIME_WITH_PASSWORD};

/// Once one node has answered, another may take this much longer, beyond twice the time.
const SPREAD: Duration = Duration::from_millis(2500);
const LEAVING_TIME: Duration = Duration::from_secs(1);

/// For each node, its jobs or why it has not answered.
pub type Answers = BTreeMap<String, Result<Vec<NodeSnapshot>, String>>;

#[derive(Clone)]
pub struct Reach {
    pub nodes: Vec<String>,
    /// The job that has the nodes. Without one, they are reached by ssh.
    pub slurm_job: Option<u32>,
}

pub struct Survey {
    reach: Reach,
    launchers: Vec<Launcher>,
    /// With the launcher's position. `None` is the end of its output.
    lines: Receiver<(usize, Option<String>)>,
    /// The latest of each node. One that has failed is not asked again.
    pub answers: Answers,
}

/// An srun or ssh.
struct Launcher {
    child: Child,
    nodes: Vec<String>,
    complaints: Complaints,
}

impl Survey {
    pub fn start(reach: Reach) -> Result<Self> {
        // Several ssh would all ask for a password at once.
        let may_prompt = reach.slurm_job.is_none() && reach.nodes.len() == 1 && io::stdin().is_terminal();
        let commands = match reach.slurm_job {
            Some(job) => {
                vec![(remote::srun(&job.to_string(), &reach.nodes, SURVEYOR_SUBCOMMAND)?, reach.nodes.clone())]
            }
            None => {
                let ssh = |host: &String| {
                    Ok((remote::ssh(host, &[SURVEYOR_SUBCOMMAND, host], may_prompt)?, vec![host.clone()]))
                };
                reach.nodes.iter().map(ssh).collect::<io::Result<_>>()?
            }
        };
        let (sender, lines) = channel();
        let mut survey = Self { reach, launchers: Vec::new(), lines, answers: Answers::new() };
        for (position, (command, nodes)) in commands.into_iter().enumerate() {
            survey.launchers.push(Launcher::start(command, nodes, position, sender.clone())?);
        }
        survey.collect(if may_prompt { START_TIME_WITH_PASSWORD } else { START_TIME }, true);
        Ok(survey)
    }

    pub fn ask(&mut self, request: &Request) -> Result<()> {
        // srun passes no input on until every node of its step has connected.
        if self.reach.slurm_job.is_some() && self.reach.nodes.iter().any(|node| self.has_failed(node)) {
            let nodes: Vec<String> = self.reach.nodes.iter().filter(|node| !self.has_failed(node)).cloned().collect();
            self.close();
            if nodes.is_empty() {
                return Ok(());
            }
            let mut answers = std::mem::take(&mut self.answers);
            *self = Self::start(Reach { nodes, ..self.reach.clone() })?;
            answers.append(&mut self.answers);
            self.answers = answers;
        }
        let line = [serde_json::to_vec(request)?, vec![b'\n']].concat();
        for input in self.launchers.iter_mut().filter_map(|launcher| launcher.child.stdin.as_mut()) {
            // A launcher that has gone shows by the end of its output.
            let _ = input.write_all(&line);
        }
        self.collect(2 * TRACING_TIME + SPREAD, false);
        Ok(())
    }

    fn has_failed(&self, node: &str) -> bool {
        self.answers.get(node).is_some_and(Result::is_err)
    }

    /// If `are_alike`, all nodes should take about as long as the first.
    fn collect(&mut self, mut patience: Duration, mut are_alike: bool) {
        self.answers.retain(|_, answer| answer.is_err());
        let (started, mut collector) = (Instant::now(), Collector::default());
        while self.reach.nodes.iter().any(|node| !self.answers.contains_key(node)) {
            let Ok((position, line)) = self.lines.recv_timeout(patience) else { break };
            let launcher = &self.launchers[position];
            match line.map(|line| collector.take(&line)) {
                Some(Some((node, answer))) if launcher.nodes.contains(&node) => {
                    self.answers.entry(node).or_insert(answer);
                    patience = if std::mem::take(&mut are_alike) { started.elapsed() + SPREAD } else { patience };
                }
                Some(_) => {}
                None => launcher.give_up(&mut self.answers, "mpitask has ended there"),
            }
        }
        let silence = format!("it was silent for {:.0?}", patience);
        self.launchers.iter().for_each(|launcher| launcher.give_up(&mut self.answers, &silence));
    }

    /// Killing srun would leave its step behind for a while, so it first gets the end of its input, and then SIGTERM.
    fn close(&mut self) {
        let mut launchers = std::mem::take(&mut self.launchers);
        launchers.iter_mut().for_each(|launcher| drop(launcher.child.stdin.take()));
        let is_stuck = |launcher: &Launcher| launcher.nodes.iter().any(|node| self.has_failed(node));
        launchers
            .iter_mut()
            .filter(|launcher| is_stuck(launcher))
            .for_each(|launcher| launcher.signal(Signal::SIGTERM));
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            let deadline = Instant::now() + LEAVING_TIME;
            while launchers.iter_mut().any(Launcher::is_running) && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(2));
            }
            launchers.iter_mut().for_each(|launcher| launcher.signal(signal));
        }
        launchers.iter_mut().for_each(|launcher| _ = launcher.child.wait());
    }
}

impl Drop for Survey {
    fn drop(&mut self) {
        self.close();
    }
}

impl Launcher {
    fn start(
        mut command: Command,
        nodes: Vec<String>,
        position: usize,
        lines: Sender<(usize, Option<String>)>,
    ) -> Result<Self> {
        let complaints = Complaints::of(&mut command)?;
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = started.with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let output = BufReader::new(child.stdout.take().context("there is no pipe")?);
        std::thread::Builder::new().spawn(move || {
            let texts =
                output.split(b'\n').map_while(Result::ok).map(|line| Some(String::from_utf8_lossy(&line).into_owned()));
            let _ = texts.chain([None]).try_for_each(|line| lines.send((position, line)));
        })?;
        Ok(Self { child, nodes, complaints })
    }

    /// On those of its nodes that have not answered.
    fn give_up(&self, answers: &mut Answers, otherwise: &str) {
        for node in &self.nodes {
            answers
                .entry(node.clone())
                .or_insert_with(|| Err(self.complaints.latest().unwrap_or_else(|| otherwise.to_owned())));
        }
    }

    fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    fn signal(&mut self, signal: Signal) {
        if self.is_running() {
            let _ = kill(Pid::from_raw(self.child.id() as i32), signal);
        }
    }
}
