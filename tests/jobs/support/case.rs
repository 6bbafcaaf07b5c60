//! A program of `tests/hangs/` or `tests/healthy/`, and the right answer that it states.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use super::{Job, MPITASK, Mpi, Site, repository};

pub struct Case {
    pub name: String,
    path: PathBuf,
    header: BTreeMap<String, String>,
    sites: Vec<usize>,
}

impl Case {
    pub fn all() -> Vec<Self> {
        Self::all_in("tests/hangs")
    }

    pub fn all_in(folder: &str) -> Vec<Self> {
        let paths = fs::read_dir(repository(folder)).unwrap().map(|entry| entry.unwrap().path());
        let mut cases: Vec<Self> = paths.filter(|path| !path.ends_with("README.md")).map(Self::at).collect();
        cases.sort_by(|a, b| a.name.cmp(&b.name));
        cases
    }

    pub fn named(name: &str) -> Self {
        Self::at(repository("tests/hangs").join(name))
    }

    fn at(path: PathBuf) -> Self {
        let text = fs::read_to_string(&path).unwrap();
        let pair = regex::Regex::new(r"(?m)^(?://|!|#) ([a-z]+): (.*)$").unwrap();
        Self {
            name: path.file_name().unwrap().to_str().unwrap().to_owned(),
            path,
            header: pair.captures_iter(&text).map(|found| (found[1].to_owned(), found[2].to_owned())).collect(),
            sites: (1..).zip(text.lines()).filter(|(_, line)| line.contains("<- site")).map(|(at, _)| at).collect(),
        }
    }

    fn values(&self, key: &str) -> Vec<&str> {
        self.header.get(key).map(|values| values.split([' ', '|']).collect()).unwrap_or_default()
    }

    pub fn runs_on(&self, mpi: &Mpi) -> bool {
        self.values("mpis").is_empty() || self.values("mpis").contains(&mpi.name.as_str())
    }

    pub fn is_healthy(&self) -> bool {
        self.values("verdict").iter().all(|verdict| ["progressing", "waiting"].contains(verdict))
    }

    pub fn is_certain(&self) -> bool {
        self.values("verdict") == ["deadlock"] && self.values("certain") != ["false"]
    }

    pub fn is_c(&self) -> bool {
        self.name.ends_with(".c")
    }

    /// The launcher's command line, with `mpitask run` before the program.
    pub fn command(&self, site: &Site, mpi: &Mpi) -> std::process::Command {
        let mut command = site.mpiexec(mpi, self.header["ranks"].parse().unwrap());
        if self.values("setup") == ["one-core"] {
            let allowed = nix::sched::sched_getaffinity(nix::unistd::Pid::this()).unwrap();
            command.args(["taskset", "-c", &(0..).find(|cpu| allowed.is_set(*cpu).unwrap()).unwrap().to_string()]);
        }
        command.args([MPITASK, "run"]);
        if self.name.ends_with(".py") {
            command.arg("/usr/bin/python3").arg(&self.path);
        } else {
            command.arg(mpi.compile_with(&self.path, &["-g", "-O1", "-pthread"]));
        }
        command
    }

    pub fn start(&self, site: &Site, mpi: &Mpi) -> Job {
        println!("{} on {}", self.name, mpi.name);
        let job = Job::start(&mut self.command(site, mpi));
        job.await_output("ready");
        job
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
            ("findings", findings.len() <= 1 + usize::from(self.header.contains_key("also"))),
            ("certain", answer["certain"] == is_certain),
        ];
        checks.into_iter().find(|(_, holds)| !holds).map(|(respect, _)| respect)
    }
}
