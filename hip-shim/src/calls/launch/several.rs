//! One launch on each of several devices.

use super::request::Request;
use crate::calls::enqueue::enqueue;
use crate::command::Command;
use crate::platform::HIP;
use crate::prelude::*;
use crate::stream::Callback;

/// Launches one grid on each of several devices. Those that are cooperative can wait for each other.
pub fn launch_on_each(mut grids: Vec<Request>, flags: c_uint) -> Result {
    const KNOWN_FLAGS: c_uint =
        hipCooperativeLaunchMultiDeviceNoPreSync | hipCooperativeLaunchMultiDeviceNoPostSync;
    valid(!grids.is_empty() && flags & !KNOWN_FLAGS == 0)?;
    let streams: Vec<_> = grids.iter().map(|grid| grid.stream.clone()).collect();
    let is_repeat = |index: usize| {
        streams[..index].iter().any(|earlier| earlier.device == streams[index].device)
    };
    ensure(!(0..streams.len()).any(is_repeat), Error::InvalidDevice)?;
    ensure(!streams.iter().any(|stream| stream.is_capturing()), Error::StreamCaptureUnsupported)?;
    let synchronize_unless =
        |flag| streams.iter().filter(|_| flags & flag == 0).try_for_each(|it| it.synchronize());

    let meeting_point = HIP.memory.staging.holding(streams[0].device, &0u64.to_le_bytes())?;
    let (grid_count, total_items) =
        (grids.len() as u32, grids.iter().map(|grid| grid.launch.shape.grid_size()).sum());
    let mut items_before = 0;
    for (grid_id, Request { launch, .. }) in (0..).zip(&mut grids) {
        if let Some(membership) = &mut launch.cooperation {
            (membership.grid_id, membership.grid_count) = (grid_id, grid_count);
            (membership.items_before, membership.total_items) = (items_before, total_items);
            membership.meeting_point = meeting_point.address();
        }
        items_before += launch.shape.grid_size();
    }

    synchronize_unless(hipCooperativeLaunchMultiDeviceNoPreSync)?;
    grids.into_iter().try_for_each(Request::enqueue)?;
    // Each stream holds the meeting point until its grid has finished.
    let meeting_point = Arc::new(meeting_point);
    for stream in &streams {
        let held = meeting_point.clone();
        enqueue(stream, Command::Callback(Callback::new(move || _ = &held)))?;
    }
    synchronize_unless(hipCooperativeLaunchMultiDeviceNoPostSync)
}
