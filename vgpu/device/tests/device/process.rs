//! Start-up, forking, the topology and the ways of calling.

use libc::{EBADF, EBUSY, EEXIST, EINTR, EINVAL, ENODEV, ENOENT, ENOTTY};
use wavehost_device::{Failure, Profile, ReportKind, Settings};
use wavehost_kfd::uapi::{self, Ioctl, drm};
use wavehost_kfd::{DeviceNode, Driver, Errno};

use crate::client::{Client, GTT, profile, strict};

#[test]
fn memory_needs_acquire_vm_first() {
    let client = Client::unprepared(strict("gfx1100"));
    client.is_refused(
        client.allocate(0x1_0000, 4096, GTT, 0),
        ENODEV,
        "ACQUIRE_VM must come first",
    );
}

#[test]
fn driver_state_outlives_its_files() {
    let mut client = Client::new(strict("gfx1100"));
    let acquire = |client: &Client| {
        client
            .ioctl(uapi::AcquireVm { drm_fd: client.renders[0].0 as u32, gpu_id: client.gpu_id(0) })
    };
    assert!(acquire(&client).is_ok());
    let reopened = [DeviceNode::Kfd, DeviceNode::Render { minor: 128 }]
        .map(|node| client.device.open(node).unwrap());
    // SAFETY: the descriptors are ours, and are replaced at once.
    unsafe { (libc::close(client.kfd.0), libc::close(client.renders[0].0)) };
    [client.kfd, client.renders[0]] = reopened;
    client.is_refused(acquire(&client), EBUSY, "another render file");
    let enable = uapi::RuntimeEnable { mode_mask: 1, ..Default::default() };
    client.is_refused(client.ioctl(enable), EBUSY, "already enabled");
    let new_page = uapi::CreateEvent { event_page_offset: 1, ..Default::default() };
    client.is_refused(client.ioctl(new_page), EINVAL, "cannot be replaced");
}

#[test]
fn some_settings_must_precede_queues() {
    let client = Client::new(strict("gfx90a"));
    client.aql_queue();
    client.is_refused(
        client.ioctl(uapi::SetXnackMode { xnack_enabled: 0 }),
        EBUSY,
        "while queues exist",
    );
    assert_eq!(client.must(uapi::SetXnackMode { xnack_enabled: -1 }).xnack_enabled, 0);
    client.must(uapi::RuntimeEnable::default());
    let enable = uapi::RuntimeEnable { mode_mask: 1, ..Default::default() };
    client.is_refused(client.ioctl(enable), EEXIST, "before queues");
}

#[test]
fn a_forked_child_inherits_neither_files_nor_buffers() {
    let client = Client::new(strict("gfx1100"));
    let page = client.page(GTT);
    let mut status = -1;
    // SAFETY: the child only makes calls that allocate, which glibc allows, and then exits.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            let passed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                client.is_refused(
                    client.ioctl(uapi::GetVersion::default()),
                    EBADF,
                    "inherited across fork",
                );
                assert_eq!(libc::msync(page as _, 4096, libc::MS_ASYNC), -1);
            }));
            libc::_exit(passed.is_err().into());
        }
        libc::waitpid(child, &mut status, 0);
    }
    assert_eq!(status, 0);
    assert!(client.ioctl(uapi::GetVersion::default()).is_ok());
}

#[test]
fn requests_match_by_number_and_short_arguments_are_extended() {
    let client = Client::new(strict("gfx1100"));
    let mut version = [0u32, 77];
    let four_bytes = uapi::GetVersion::REQUEST & !(0x3fff << 16) | 4 << 16;
    // SAFETY: the first request is given the four bytes that it declares; the second is unknown.
    unsafe {
        client.device.ioctl(client.kfd, four_bytes, version.as_mut_ptr().cast()).unwrap();
        assert_eq!(
            client.device.ioctl(client.kfd, 0x4bff, std::ptr::null_mut()),
            Err(Errno(ENOTTY))
        );
    }
    assert_eq!(version, [1, 77]);
    assert_eq!(client.device.open(DeviceNode::Render { minor: 129 }), Err(Errno(ENOENT)));
}

#[test]
fn an_injected_failure_strikes_once_and_has_no_effect() {
    let failure = Some(Failure { request: Some("CREATE_EVENT".into()), ordinal: 4, errno: EINTR });
    let client = Client::new(Settings { failure, ..strict("gfx1100") });
    assert_eq!([client.event(), client.event(), client.event()], [Ok(1), Err(Errno(EINTR)), Ok(2)]);
    client.is_told(ReportKind::Warning, &["injected EINTR into CREATE_EVENT"]);
}

#[test]
fn gpu_ticks_are_not_nanoseconds() {
    for (gpu, khz) in [("gfx906", 25_000), ("gfx1100", 100_000)] {
        let client = Client::new(strict(gpu));
        let mut info = drm::DeviceInfo::default();
        let query = drm::Info {
            return_pointer: &raw mut info as u64,
            return_size: 192,
            query: drm::query::DEV_INFO,
            ..Default::default()
        };
        client.ioctl_on(client.renders[0], query).unwrap();
        assert_eq!(info.gpu_counter_freq, khz);

        // Ticks are read before the host's clock, so each is bracketed by neighbouring samples.
        let sample = || client.clocks();
        let (before, first) = (sample(), sample());
        crate::client::settle();
        let (last_but_one, last) = (sample(), sample());
        let tick = u64::from(1_000_000 / khz);
        let elapsed = (last.gpu_clock_counter - first.gpu_clock_counter) * tick;
        assert!(elapsed + tick >= last_but_one.cpu_clock_counter - first.cpu_clock_counter);
        assert!(elapsed <= last.cpu_clock_counter - before.cpu_clock_counter + tick);
        assert!(
            last.gpu_clock_counter.abs_diff(last.cpu_clock_counter / tick) > 1 << 30,
            "the clocks share an origin"
        );
    }
}

#[test]
fn the_topology_shows_each_profile() {
    let facts = |profile_bits| {
        let client = Client::unprepared(profile("gfx1100,gfx1100", profile_bits));
        [
            ("1/mem_banks/0", "heap_type"),
            ("0", "io_links_count"),
            ("2/p2p_links/0", "node_to"),
            ("1/io_links/0", "flags"),
            ("1", "ctl_stack_size"),
        ]
        .map(|(folder, name)| client.property(folder, name))
    };
    assert_eq!(facts(Profile::empty()), [Some(1), Some(2), Some(1), Some(1), Some(40_960)]);
    assert_eq!(facts(Profile::SMALL_BAR)[..3], [Some(2), Some(0), None]);
    assert_eq!(facts(Profile::NO_PEER)[..3], [Some(1), Some(2), None]);
    assert_eq!(facts(Profile::NO_ATOMICS)[3], Some(13));
    assert_eq!(facts(Profile::OLD_KERNEL)[4], None);
}
