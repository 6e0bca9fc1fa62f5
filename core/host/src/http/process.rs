//! What the operating system says of this process. What it does not say is left out.

use std::fs;
use std::time::{Duration, Instant};

use zoosim_http::Exposition;
use zoosim_server::Server;
use zoosim_server::hooks::NoHooks;
use zoosim_server::io::Now;
use zoosim_server::metrics::Descriptors;

use super::{Failure, Line};

const COUNT_EVERY: Duration = Duration::from_secs(1);

fn descriptors() -> Option<Descriptors> {
    // The listing holds one itself.
    let open = fs::read_dir("/dev/fd").ok()?.count().saturating_sub(1) as u64;
    Some(Descriptors { open, max: rlimit::Resource::NOFILE.get_soft().ok()? })
}

impl Line {
    /// Asks a server that has a fresh count of descriptors.
    pub async fn ask_counted<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Server<NoHooks>, Now) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        let count = descriptors();
        self.ask(move |server, now| {
            count.into_iter().for_each(|count| server.handle_descriptors(count));
            question(server, now)
        })
        .await
    }
}

/// For `mntr`, which the server answers by itself. With many connections a count takes longer,
/// and is made less often.
pub async fn keep_counting(line: Line) {
    loop {
        let began = Instant::now();
        _ = line.ask_counted(|_, _| ()).await;
        tokio::time::sleep((100 * began.elapsed()).clamp(COUNT_EVERY, 10 * COUNT_EVERY)).await;
    }
}

pub fn expose(out: &mut Exposition) {
    if let Ok(cpu) = cpu_time::ProcessTime::try_now() {
        let seconds = cpu.as_duration().as_secs_f64();
        out.single("process_cpu_seconds_total", "counter", "User and system time", seconds);
    }
    if let Some(kib) = resident_kib() {
        out.single("process_resident_memory_bytes", "gauge", "Memory in use", kib * 1024.0);
    }
}

fn resident_kib() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse().ok()
}
