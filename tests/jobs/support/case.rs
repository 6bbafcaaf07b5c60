//! A program from one of the folders of cases, and the right answer that it states.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use mpitask_cases::Header;
use regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::{Job, MPITASK, Mpi, Site, compile, repository};

const USUAL_FLAGS: [&str; 2] = ["-g", "-O1"];

pub struct Case {
    /// Of its file.
    pub name: String,
    pub path: PathBuf,
    pub header: Header,
    /// The lines that the first finding must cite.
    sites: Vec<usize>,
    must_spin: bool,
    pub spawns: bool,
}

impl Case {
    /// A program of `tests/hangs/`.
    pub fn named(name: &str) -> Self {
        Self::at(&format!("hangs/{name}"))
    }

    /// A program under `tests/`.
    pub fn at(source: &str) -> Self {
        let path = repository("tests").join(source);
        let text = fs::read_to_string(&path).unwrap();
        let header = Header::of(&text);
        // The verdict on a rank that polls depends on its CPU time.
        let is_polling = ["MPI_Test", "MPI_Iprobe", "MPI_Improbe"].iter().any(|function| text.contains(function));
        Self {
            name: path.file_name().unwrap().to_str().unwrap().to_owned(),
            path,
            sites: (1..).zip(text.lines()).filter(|(_, line)| line.contains("<- site")).map(|(at, _)| at).collect(),
            must_spin: is_polling || header.values("setup") == ["spinning"],
            spawns: ["MPI_Comm_spawn", ".Spawn(", "MPIPoolExecutor"].iter().any(|function| text.contains(function)),
            header,
        }
    }

    fn values(&self, key: &str) -> Vec<&str> {
        self.header.values(key)
    }

    pub fn ranks(&self) -> usize {
        // The programs that LAM ran have it within a longer comment.
        let text = fs::read_to_string(&self.path).unwrap();
        Regex::new(r"ranks: ([0-9]+)").unwrap().captures(&text).unwrap()[1].parse().unwrap()
    }

    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.header.text("env").into_iter().flat_map(|all| all.split(' ')).filter_map(|it| it.split_once('='))
    }

    pub fn compile(&self, mpi: &Mpi) -> PathBuf {
        self.compile_with(mpi, &USUAL_FLAGS)
    }

    pub fn compile_with(&self, mpi: &Mpi, flags: &[&str]) -> PathBuf {
        let mpi = if self.must_spin { mpi.clone().spinning() } else { mpi.clone() };
        let of_packages: String = self.values("packages").into_iter().map(compile::package_flags).collect();
        let flags =
            flags.iter().copied().chain(["-pthread"]).chain(self.values("flags")).chain(of_packages.split_whitespace());
        mpi.compile_with(&self.path, &flags.collect::<Vec<_>>())
    }

    /// The words that start one rank.
    pub fn program(&self, mpi: &Mpi, flags: &[&str]) -> Vec<PathBuf> {
        if self.name.ends_with(".py") {
            vec!["/usr/bin/python3".into(), self.path.clone()]
        } else {
            vec![self.compile_with(mpi, flags)]
        }
    }

    /// The launcher's command line, with `mpitask run` before the program, or before the launcher if the program spawns.
    pub fn command(&self, site: &Site, mpi: &Mpi) -> Command {
        let other = || if mpi.is_open_mpi() { Mpi::mpich() } else { Mpi::open_mpi() };
        let launcher = if self.values("setup") == ["other-launcher"] { other() } else { mpi.clone() }.tool("mpiexec");
        let mut command = site.command(if self.spawns { MPITASK.as_ref() } else { launcher.as_path() });
        if self.spawns {
            command.arg("run").arg(&launcher);
        }
        command.args(["-n", &self.ranks().to_string()]).envs(self.variables());
        if self.values("setup") == ["launcher-keeps-going"] {
            command.args(if mpi.is_open_mpi() {
                &["--mca", "orte_allowed_exit_without_sync", "1"][..]
            } else {
                &["-disable-auto-cleanup"]
            });
        }
        if self.values("setup") == ["one-core"] {
            let allowed = nix::sched::sched_getaffinity(nix::unistd::Pid::this()).unwrap();
            command.args(["taskset", "-c", &(0..).find(|cpu| allowed.is_set(*cpu).unwrap()).unwrap().to_string()]);
        }
        command.args([MPITASK, "run"].into_iter().filter(|_| !self.spawns));
        command.args(self.program(mpi, &USUAL_FLAGS));
        command
    }

    pub fn start(&self, site: &Site, mpi: &Mpi) -> Job {
        println!("{} on {}", self.name, mpi.name);
        let job = Job::start(&mut self.command(site, mpi));
        job.await_output("ready");
        job
    }

    /// Whether the report's own words, without the source that it quotes, are as the case requires.
    pub fn is_well_worded(&self, report: &str) -> bool {
        let own_lines = report.lines().filter(|line| !line.trim_start().starts_with('|'));
        let words = own_lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
        let has = |pattern| RegexBuilder::new(pattern).case_insensitive(true).build().unwrap().is_match(&words);
        self.header.text("says").is_none_or(has)
            && !self.header.text("never").is_some_and(has)
            && !has(r"\.so[.0-9]*\+0x")
    }

    /// In which respect `answer`, one job of `why --json`, is not the right one.
    pub fn objection(&self, answer: &Value) -> Option<&'static str> {
        // With more ranks than CPUs, that warning is right, and beside the point.
        let mut findings = answer["findings"].as_array().cloned().unwrap_or_default();
        findings.retain(|finding| finding["kind"] != "cpu-overlap");
        let first = findings.first().unwrap_or(&Value::Null);
        let names = |rank: &&str| first["ranks"].as_array().is_some_and(|all| all.contains(&rank.parse().unwrap()));
        let cites = |line: &usize| {
            let is_it = |site: &Value| site["line"] == *line && site["file"].as_str().unwrap().ends_with(&self.name);
            first["sites"].as_array().is_some_and(|sites| sites.iter().any(is_it))
        };
        let is_also_found = |(kind, ranks): (&&str, &[&str])| {
            let ranks: Value = ranks.iter().map(|rank| rank.parse::<u32>().unwrap()).collect();
            findings.iter().skip(1).any(|finding| finding["kind"] == *kind && finding["ranks"] == ranks)
        };
        let kinds = self.values("kind");
        let is_certain = answer["verdict"] == "deadlock" && self.values("certain") != ["false"];
        let checks = [
            ("verdict", self.values("verdict").iter().any(|verdict| answer["verdict"] == *verdict)),
            ("kind", if kinds.is_empty() { first.is_null() } else { kinds.iter().any(|kind| first["kind"] == *kind) }),
            ("culprits", self.values("culprits").iter().all(names)),
            ("innocent", !self.values("innocent").iter().any(names)),
            ("sites", self.sites.iter().all(cites)),
            ("also", self.values("also").split_first().is_none_or(is_also_found)),
            ("findings", findings.len() <= 1 + usize::from(!self.values("also").is_empty())),
            ("certain", answer["certain"] == is_certain),
        ];
        checks.into_iter().find(|(_, holds)| !holds).map(|(respect, _)| respect)
    }
}
