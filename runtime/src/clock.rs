//! Turning a GPU's ticks into system time.
//!
//! The two clocks drift apart, so the conversion is a chain of straight lines between samples.
//! The chain only grows at its end: a tick converts to the same time whenever it is asked for, and
//! later ticks never give earlier times.

use wavehost_host::sync::Mutex;
use wavehost_kfd::Gpu;

use crate::{Result, rank};

const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;
/// How far each sample is carried forward, at the nominal rate, to spare the next queries an ioctl.
/// A drift of 100 ppm puts it out by a microsecond.
const HORIZON_NANOSECONDS: u64 = 10_000_000;
const MOST_POINTS: usize = 4096;

/// Nanoseconds of `CLOCK_BOOTTIME`, the clock against which the driver samples a GPU's.
pub fn system_time() -> u64 {
    wavehost_host::nanoseconds(libc::CLOCK_BOOTTIME)
}

#[derive(Clone, Copy)]
struct Point {
    tick: u64,
    time: u64,
}

impl Point {
    fn now(gpu: &Gpu) -> Result<Self> {
        let clocks = gpu.clocks()?;
        Ok(Self { tick: clocks.gpu_clock_counter, time: clocks.system_clock_counter })
    }

    /// The time of `tick` on a line through this point that rises `time` in `ticks`.
    fn extend(self, tick: u64, (time, ticks): (u64, u64)) -> u64 {
        let elapsed = (i128::from(tick) - i128::from(self.tick)) * i128::from(time);
        (i128::from(self.time) + elapsed / i128::from(ticks)).clamp(0, u64::MAX.into()) as u64
    }
}

#[derive(Default)]
pub(crate) struct Clock(Mutex<Chain, rank::Clock>);

impl Clock {
    /// Anchors the chain before anything can be stamped.
    pub fn start(&self, gpu: &Gpu) -> Result<()> {
        let now = Point::now(gpu)?;
        self.0.lock().push(now);
        Ok(())
    }

    pub fn convert(&self, gpu: &Gpu, tick: u64, ticks_per_second: u64) -> Result<u64> {
        let mut chain = self.0.lock();
        if !chain.covers(tick) {
            let now = Point::now(gpu)?;
            let ahead =
                chain.rate(now, ticks_per_second) * HORIZON_NANOSECONDS / NANOSECONDS_PER_SECOND;
            chain.push(Point { tick: now.tick + ahead, time: now.time + HORIZON_NANOSECONDS });
        }
        Ok(chain.convert(tick, ticks_per_second))
    }
}

/// Points in ascending order of both tick and time.
#[derive(Default)]
struct Chain(Vec<Point>);

impl Chain {
    fn covers(&self, tick: u64) -> bool {
        self.0.last().is_some_and(|last| tick <= last.tick)
    }

    /// The ticks in a second. The `nominal` rate is more exact than a measured one, unless it is
    /// plainly wrong, as it is on AMD's emulator.
    fn rate(&self, now: Point, nominal: u64) -> u64 {
        let measure = |first: &Point| {
            let ticks =
                u128::from(now.tick.checked_sub(first.tick)?) * u128::from(NANOSECONDS_PER_SECOND);
            u64::try_from(ticks.checked_div(now.time.checked_sub(first.time)?.into())?).ok()
        };
        self.0.first().and_then(measure).filter(|&rate| rate > 4 * nominal).unwrap_or(nominal)
    }

    fn push(&mut self, point: Point) {
        if self.0.len() == MOST_POINTS {
            // The older half loses every other point, which moves old times by less than the drift.
            let mut index = 0;
            self.0.retain(|_| (index += 1, index % 2 == 1 || index > MOST_POINTS / 2).1);
        }
        if self.0.last().is_none_or(|last| point.tick > last.tick && point.time > last.time) {
            self.0.push(point);
        }
    }

    fn convert(&self, tick: u64, ticks_per_second: u64) -> u64 {
        let after = self.0.partition_point(|point| point.tick < tick);
        match (after.checked_sub(1).map(|index| self.0[index]), self.0.get(after)) {
            (Some(from), Some(to)) => from.extend(tick, (to.time - from.time, to.tick - from.tick)),
            (Some(end), None) | (None, Some(&end)) => {
                end.extend(tick, (NANOSECONDS_PER_SECOND, ticks_per_second))
            }
            (None, None) => 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RATE: u64 = 100_000_000;

    #[test]
    fn the_nominal_rate_gives_way_only_if_it_is_far_out() {
        let chain = Chain(vec![Point { tick: 0, time: 0 }]);
        assert_eq!(chain.rate(Point { tick: 1100, time: 10_000 }, RATE), RATE);
        assert_eq!(chain.rate(Point { tick: 10_000, time: 10_000 }, RATE), 10 * RATE);
    }

    #[test]
    fn ticks_are_interpolated_between_samples_and_extended_at_the_nominal_rate() {
        let mut chain = Chain::default();
        chain.push(Point { tick: 1000, time: 50_000 });
        chain.push(Point { tick: 2000, time: 61_000 });
        assert_eq!(chain.convert(1500, RATE), 55_500);
        assert_eq!(chain.convert(900, RATE), 49_000);
        assert_eq!(chain.convert(2100, RATE), 62_000);
        chain.push(Point { tick: 3000, time: 70_000 });
        assert_eq!(chain.convert(1500, RATE), 55_500);
    }

    #[test]
    fn a_long_run_keeps_a_bounded_chain_that_still_reaches_its_start() {
        let mut chain = Chain::default();
        for step in 0..10 * MOST_POINTS as u64 {
            chain.push(Point { tick: step * 100, time: step * 1001 });
        }
        assert!(chain.0.len() <= MOST_POINTS);
        assert_eq!(chain.convert(300, RATE), 3003);
    }
}
