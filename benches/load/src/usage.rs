//! What a process uses, as Linux and the JVM tell it.

use std::fs;
use std::process::Command;
use std::time::Duration;

use crate::{Error, Result};

pub fn resident_mib(pid: u32) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    let kib = kib.and_then(|kib| kib.trim().parse::<f64>().ok());
    Ok(kib.ok_or(Error::Failed(format!("process {pid} shows no VmRSS")))? / 1024.0)
}

/// The objects that survive a full collection.
pub fn live_heap_mib(pid: u32) -> Result<f64> {
    let output = Command::new("jcmd").args([&pid.to_string(), "GC.class_histogram"]).output();
    let output = output.map_err(|error| Error::Failed(format!("jcmd: {error}")))?;
    let text = String::from_utf8_lossy(&output.stdout);
    let total = text.lines().rev().find_map(|line| line.strip_prefix("Total"));
    let bytes = total.and_then(|total| total.split_whitespace().last()?.parse::<f64>().ok());
    Ok(bytes.ok_or_else(|| Error::Failed(format!("jcmd gave no total: {text}")))? / 1024.0 / 1024.0)
}

/// Of the threads that it has now.
pub fn cpu_time(pid: u32) -> Result<Duration> {
    let threads = fs::read_dir(format!("/proc/{pid}/task"))?.flatten();
    let stats =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
    let nanos = stats.filter_map(|stat| stat.split(' ').next()?.parse::<u64>().ok());
    Ok(Duration::from_nanos(nanos.sum()))
}
