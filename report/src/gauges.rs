//! What a rank uses: time in MPI, CPU and memory.

use mpitask_protocol::snapshot::Process;

use crate::text::{bytes, percent};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gauge {
    InMpi,
    Cpu,
    Memory,
}

/// By [`Gauge`]: the share of about the last 10 s, cores, and resident bytes.
pub type Readings = [Option<f32>; 3];

impl Gauge {
    pub const ALL: [Self; 3] = [Self::InMpi, Self::Cpu, Self::Memory];

    pub fn name(self) -> &'static str {
        ["time in MPI", "CPU", "memory"][self as usize]
    }

    pub fn label(self, reading: f32) -> String {
        if self == Self::Memory { bytes(reading as u64) } else { percent(reading.into()) }
    }
}

/// `earlier` is a look at the same process, and how many seconds before this one it was taken. Without it, the CPU is the job's average.
pub fn readings(process: &Process, earlier: Option<(&Process, f64)>) -> Readings {
    let profile = process.books.profile.as_ref();
    let lately = earlier.filter(|(then, gap)| then.pid == process.pid && *gap > 0.0);
    let lately = lately.and_then(|(then, gap)| Some((process.vitals.cpu_seconds? - then.vitals.cpu_seconds?) / gap));
    let average = || profile?.usage.map(|usage| (usage.user + usage.system) / usage.seconds);
    let (cpu, memory) = (lately.or_else(average), process.vitals.resident_bytes);
    [profile.map(|it| it.lately_in_mpi), cpu.map(|it| it as f32), memory.map(|it| it as f32)]
}
