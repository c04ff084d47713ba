//! DRM's synchronisation objects, on which AMD's runtime waits for a change to the page table.
//!
//! Such a change is made before its ioctl returns, so every point of a timeline has been reached.

use std::collections::HashSet;

use wavehost_kfd::uapi::drm::{SyncobjCreate, SyncobjDestroy, SyncobjTimelineWait};

use super::Device;
use super::drm::Render;
use super::file::FileId;
use super::refusal::{Result, require};

#[derive(Default)]
pub struct Timelines {
    live: HashSet<(FileId, u32)>,
    last_handle: u32,
}

impl Device {
    pub(super) fn syncobj_create(&self, render: Render<'_>, args: &mut SyncobjCreate) -> Result {
        let mut timelines = self.timelines.lock();
        timelines.last_handle += 1;
        args.handle = timelines.last_handle;
        timelines.live.insert((render.file, args.handle));
        Ok(())
    }

    pub(super) fn syncobj_destroy(&self, render: Render<'_>, args: &mut SyncobjDestroy) -> Result {
        let was_live = self.timelines.lock().live.remove(&(render.file, args.handle));
        require!(was_live, EINVAL, "{} is not a timeline of this file", args.handle);
        Ok(())
    }

    pub(super) fn syncobj_timeline_wait(
        &self,
        render: Render<'_>,
        args: &mut SyncobjTimelineWait,
    ) -> Result {
        for handle in render.client.read::<u32>(args.handles_ptr, args.count as usize)? {
            let is_live = self.timelines.lock().live.contains(&(render.file, handle));
            require!(is_live, ENOENT, "{handle} is not a timeline of this file");
        }
        args.first_signaled = 0;
        Ok(())
    }
}
