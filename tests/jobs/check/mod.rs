//! `mpitask check`.

mod command;
mod correct;
mod model;

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

use crate::support::{Case, Job, MPITASK, Mpi, Reply, Site, test_each_family};

/// `launch` under `mpitask check OPTIONS`.
pub fn checking(site: &Site, options: &[&str], launch: &Command) -> Command {
    let mut command = site.command(MPITASK);
    command.args(["check", "--save", "checked.json"]).args(options).arg("--");
    command.arg(launch.get_program()).args(launch.get_args());
    command.envs(launch.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command
}

/// Those of all jobs that the last check has saved.
pub fn saved_findings(site: &Site) -> Vec<Value> {
    let saved: Value = serde_json::from_str(&site.mpitask("why --json --from checked.json").stdout).unwrap();
    saved["jobs"].as_array().unwrap().iter().flat_map(|job| job["findings"].as_array().unwrap().clone()).collect()
}

fn checked(site: &Site, options: &[&str], launch: &Command) -> (Reply, Vec<Value>) {
    let reply = Job::start(&mut checking(site, options, launch)).finish();
    assert!(site.scratch.path().join("checked.json").exists(), "{reply:#?}");
    (reply, saved_findings(site))
}

fn is_found_and_its_twin_is_not(case: &Case, mpi: &Mpi) {
    let (site, text) = (Site::new(), std::fs::read_to_string(&case.path).unwrap());
    let marked = (1..).zip(text.lines()).filter_map(|(number, line)| Some((number, line.split_once(" <- ")?.1)));
    let expected: BTreeSet<(u64, &str)> =
        marked.flat_map(|(number, kinds)| kinds.split(' ').map(move |kind| (number, kind))).collect();
    let mut launch = site.mpiexec(mpi, case.ranks());
    launch.args(case.program(mpi, &["-g"]));

    let (reply, findings) = checked(&site, if case.name.contains("poll") { &["--stall=2"] } else { &[] }, &launch);
    println!("{}", reply.stderr);
    let sites = findings
        .iter()
        .flat_map(|it| it["sites"].as_array().unwrap().iter().map(|site| (site, it["kind"].as_str().unwrap())));
    let own = sites.filter(|(site, _)| site["file"].as_str().is_some_and(|file| file.ends_with(&case.name)));
    let found: BTreeSet<(u64, &str)> = own.map(|(site, kind)| (site["line"].as_u64().unwrap(), kind)).collect();
    assert!(found == expected, "missed {:?}, and found {:?}", &expected - &found, &found - &expected);
    assert!(expected.iter().all(|(line, _)| reply.stderr.contains(&format!("{}:{line}", case.name))));
    assert!(reply.status == Some(3) && reply.stderr.contains("mpitask: errors in 1 of 1 job"));

    let (reply, findings) = checked(&site, &[], launch.arg("twin"));
    assert!(reply.status == Some(0) && findings.is_empty(), "{}", reply.stderr);
    assert!(reply.stderr.ends_with("mpitask: no errors found in 1 job\n"), "{reply:#?}");
}

mod programs {
    use super::*;

    mpitask_cases::test_each_checked_program!(is_found_and_its_twin_is_not);
}

test_each_family!(nothing_is_buffered, Mpi::all());
fn nothing_is_buffered(mpi: Mpi) {
    let site = Site::new();
    let (reply, findings) = checked(&site, &[], site.mpiexec(&mpi, 2).arg(mpi.compile("programs/strict.c")));
    assert!(reply.status == Some(0) && findings.is_empty(), "{}", reply.stderr);
}
