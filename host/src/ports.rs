//! The ports of RDMA devices, from sysfs.

use std::fs;
use std::path::Path;

use mpitask_protocol::machine::Port;

use crate::files;

/// The states' names as `ibv_devinfo` prints them, by their numbers from 1.
const STATES: [&str; 4] = ["PORT_DOWN", "PORT_INIT", "PORT_ARMED", "PORT_ACTIVE"];
const PHYSICAL_STATES: [&str; 7] =
    ["SLEEP", "POLLING", "DISABLED", "PORT_CONFIGURATION TRAINING", "LINK_UP", "LINK_ERROR_RECOVERY", "PHY TEST"];

pub fn all() -> Vec<Port> {
    let (class, mut ports) = (Path::new("/sys/class/infiniband"), Vec::new());
    for device in files::names(class) {
        let folder = class.join(&device).join("ports");
        ports.extend(
            files::numbers(&folder).filter_map(|number| port(&device, number, &folder.join(number.to_string()))),
        );
    }
    ports.sort_by_key(|port| (port.hca_id.clone(), port.port));
    ports
}

fn port(device: &str, number: u32, folder: &Path) -> Option<Port> {
    let read = |name| Some(fs::read_to_string(folder.join(name)).ok()?.trim().to_owned());
    // The text is such as `4: ACTIVE`.
    let named = |text: String, names: &[&str]| {
        let (number, kernels_name) = text.split_once(": ")?;
        let name = number.parse::<usize>().ok().and_then(|number| names.get(number.wrapping_sub(1)));
        Some(name.map_or(kernels_name, |name| name).to_owned())
    };
    let (active_width, active_speed) = read("rate").and_then(|rate| width_and_speed(&rate)).unzip();
    Some(Port {
        hca_id: device.to_owned(),
        port: number,
        state: named(read("state")?, &STATES)?,
        phys_state: read("phys_state").and_then(|text| named(text, &PHYSICAL_STATES)),
        active_width,
        active_speed,
        link_layer: read("link_layer").unwrap_or_else(|| "InfiniBand".to_owned()),
    })
}

/// The width, and the speed of one lane, from a rate such as `100 Gb/sec (4X EDR)`.
fn width_and_speed(rate: &str) -> Option<(String, String)> {
    let (total, rest) = rate.split_once(" Gb/sec (")?;
    let lanes: u8 = rest.split_once('X')?.0.parse().ok()?;
    Some((format!("{lanes}X"), format!("{:.1} Gbps", total.parse::<f64>().ok()? / f64::from(lanes))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_that_of_one_lane() {
        let rates = ["100 Gb/sec (4X EDR)", "56 Gb/sec (4X FDR)", "10 Gb/sec (4X)", "100 Gb/sec (2X HDR)"];
        let named = rates.map(|rate| width_and_speed(rate).map(|(width, speed)| format!("{width} {speed}")).unwrap());
        assert_eq!(named, ["4X 25.0 Gbps", "4X 14.0 Gbps", "4X 2.5 Gbps", "2X 50.0 Gbps"]);
    }
}
