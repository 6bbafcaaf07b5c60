//! Real hosts with sshd and Slurm, on this machine; see `tests/cluster/`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use super::{Job, MPITASK, Mpi, Reply, Site, compile, eventually, hash, repository};

const NODES: [&str; 3] = ["n1", "n2", "n3"];

/// A cluster for one test. Its hosts have `mpitask`, and `tests/programs/across.c` as `across.openmpi` and `across.mpich`.
pub struct Testbed {
    pub site: Site,
    name: String,
}

impl Testbed {
    pub fn up(options: &str) -> Self {
        Self::up_after(options, || ())
    }

    /// The hosts see the mounts that `prepare` makes.
    pub fn up_after(options: &str, prepare: impl FnOnce()) -> Self {
        // The name is the same in each run of a test, so that the next run clears what an interrupted one left.
        let name = hash((MPITASK, std::thread::current().name()));
        let testbed = Self { site: Site::new(), name: format!("test-{name:x}") };
        testbed.control("down");
        prepare();
        testbed.control(&format!("up {} {options}", NODES.len()));
        let mut put = testbed.script();
        put.args(["put", MPITASK]).arg(compile::nap_library());
        for name in ["openmpi", "mpich"] {
            let program = testbed.site.scratch.path().join(format!("across.{name}"));
            fs::copy(Mpi::named(name).compile("programs/across.c"), &program).unwrap();
            put.arg(program);
        }
        assert!(put.status().unwrap().success());
        testbed
    }

    fn script(&self) -> Command {
        let mut script = Command::new(repository("tests/cluster/testbed"));
        script.env("TESTBED_NAME", &self.name);
        script
    }

    #[track_caller]
    pub fn control(&self, words: &str) -> String {
        let reply = Reply::from(self.script().args(words.split_whitespace()).output().unwrap());
        assert_eq!(reply.status, Some(0), "testbed {words}: {reply:#?}");
        reply.stdout
    }

    /// Alice's, seen from outside.
    pub fn home(&self) -> PathBuf {
        self.control("home").trim().into()
    }

    pub fn state(&self) -> PathBuf {
        self.home().join(".local/state/mpitask")
    }

    /// A shell command of `user`'s on `host`.
    pub fn command(&self, user: &str, host: &str, line: &str) -> Command {
        let mut command = self.script();
        command.args(["exec", "-u", user, host, "sh", "-c", line]).env("TERM", "xterm-256color");
        command
    }

    pub fn run_as(&self, user: &str, host: &str, line: &str) -> Reply {
        self.command(user, host, line).output().unwrap().into()
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub fn on(&self, user: &str, host: &str, line: &str) -> String {
        let reply = self.run_as(user, host, line);
        assert_eq!(reply.status, Some(0), "{line}: {reply:#?}");
        reply.stdout
    }

    /// Alice's `mpitask` on the login host.
    pub fn mpitask(&self, words: &str) -> Reply {
        self.run_as("alice", "login", &format!("mpitask {words}"))
    }

    #[track_caller]
    pub fn view(&self, words: &str) -> String {
        self.on("alice", "login", &format!("mpitask {words}"))
    }

    pub fn json(&self, words: &str) -> Value {
        let reply = self.mpitask(&format!("{words} --json"));
        serde_json::from_str(&reply.stdout).unwrap_or_else(|_| panic!("{reply:#?}"))
    }

    /// Alice's command, on the login host.
    pub fn start(&self, line: &str) -> Job {
        println!("{line}");
        Job::start(&mut self.command("alice", "login", line))
    }

    /// Waits until `jobs` jobs are certain deadlocks, and gives the first.
    #[track_caller]
    pub fn await_deadlock(&self, jobs: usize, words: &str) -> Value {
        let is_settled = |job: &Value| {
            job["certain"] == true && job["monitored"] == job["size"] && job["waiting"] != serde_json::json!([])
        };
        let are_stuck = |answer: &Value| {
            answer["jobs"].as_array().is_some_and(|all| all.len() == jobs && all.iter().all(is_settled))
        };
        eventually(|| self.json(&format!("why {words}")), are_stuck)["jobs"][0].clone()
    }

    /// Alice's processes on `host`, each as its pid there and its command line.
    pub fn processes(&self, host: &str) -> Vec<(u32, String)> {
        let listed = self.run_as("root", host, "ps -u alice -o pid=,stat=,args=").stdout;
        let process = |line: &str| {
            let mut words = line.split_whitespace();
            let (pid, _) = (words.next()?.parse().ok()?, words.next().filter(|state| !state.starts_with('Z'))?);
            Some((pid, words.collect::<Vec<_>>().join(" ")))
        };
        listed.lines().filter_map(process).collect()
    }

    /// Sends `signal` to each of those that has `text` in its command line.
    pub fn kill(&self, host: &str, signal: &str, text: &str) {
        let pids: Vec<String> = self
            .processes(host)
            .iter()
            .filter(|(_, line)| line.contains(text))
            .map(|(pid, _)| pid.to_string())
            .collect();
        assert!(!pids.is_empty(), "no {text} on {host}");
        self.run_as("root", host, &format!("kill -{signal} {}", pids.join(" ")));
    }

    /// Waits until nothing of Alice's runs on a node, and nothing is listed.
    #[track_caller]
    pub fn await_idle(&self) {
        eventually(|| NODES.map(|node| self.processes(node)), |left| left.iter().all(Vec::is_empty));
        eventually(|| self.mpitask("jobs"), |reply| reply.status == Some(0) && reply.stdout.lines().count() == 1);
        assert_eq!(fs::read_dir(self.state().join("jobs")).map_or(0, Iterator::count), 0);
    }

    /// Ends the ranks, after which their launcher ends.
    pub fn end(&self, job: Job) {
        for node in NODES {
            let ranks = self
                .processes(node)
                .into_iter()
                .filter(|(_, line)| line.split(' ').next().is_some_and(|it| it.contains("across.")));
            self.run_as("root", node, &ranks.fold("kill -KILL".to_owned(), |line, (pid, _)| format!("{line} {pid}")));
        }
        job.finish();
        self.await_idle();
    }
}

impl Drop for Testbed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = "squeue -l; tail -n 20 /home/*/slurm-*.out /var/log/slurm*.log";
            ["login", "n1"].iter().for_each(|host| println!("{}", self.run_as("root", host, logs).stdout));
        }
        let _ = self.script().arg("down").output();
    }
}
