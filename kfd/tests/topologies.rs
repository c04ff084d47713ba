//! The topology reader and the save area's sizes, against the sysfs trees of real machines.
//!
//! `WAVEHOST_TEST_TOPOLOGIES` names a folder of captures: folders or `.tar.gz` files, each named
//! for its GPU and standing for `/sys/devices/virtual/kfd/kfd/topology`. They may be partial.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use wavehost_kfd::topology::Node;
use wavehost_kfd::{Errno, SaveArea};

fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().map(|it| it.unwrap().path()).collect();
    paths.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    paths
}

/// Checks `fields` against the words of a file, in which an absent name stands for zero.
fn compare(fields: Vec<(&str, u64)>, file: &Path) {
    let text = fs::read_to_string(file).unwrap();
    for (name, read) in fields {
        let stated = text.split_whitespace().skip_while(|&word| word != name).nth(1);
        assert_eq!(read.to_string(), stated.unwrap_or("0"), "{name} in {}", file.display());
    }
}

/// Checks what was read against the numbered entries in `folders`.
fn compare_all(read: impl ExactSizeIterator<Item = Vec<(&'static str, u64)>>, folders: &[PathBuf]) {
    let entries: Vec<_> = folders.iter().flat_map(|folder| children(folder)).collect();
    assert_eq!(read.len(), entries.len(), "the entries of {folders:?}");
    read.zip(entries).for_each(|(fields, entry)| compare(fields, &entry.join("properties")));
}

/// Returns how many GPUs the machine has, and how many of them publish their save area's sizes.
fn check(machine: &Path) -> (usize, usize) {
    let files =
        |path: &str| fs::read_to_string(machine.join(path)).map_err(|_| Errno(libc::ENOENT));
    let (mut nodes, mut published) = (Vec::new(), 0);
    for folder in children(&machine.join("nodes")) {
        let id = folder.file_name().unwrap().to_str().unwrap().parse().unwrap();
        let node = Node::read(&files, id).unwrap();
        compare(node.properties.fields(), &folder.join("properties"));
        compare_all(node.memory.iter().map(|bank| bank.fields()), &[folder.join("mem_banks")]);
        compare_all(
            node.caches(&files).iter().map(|cache| cache.fields()),
            &[folder.join("caches")],
        );
        let links = ["io_links", "p2p_links"].map(|kind| folder.join(kind));
        compare_all(node.links(&files).iter().map(|link| link.fields()), &links);
        let gpu_id = fs::read_to_string(folder.join("gpu_id")).unwrap_or("0".to_owned());
        assert_eq!(node.gpu_id.to_string(), gpu_id.trim());

        let chip = &node.properties;
        if chip.gfx_target_version != 0 {
            let name = machine.file_name().unwrap().to_str().unwrap();
            assert_eq!(name.split('-').next(), Some(&*chip.gfx_version().to_string()));
        }
        if chip.cwsr_size != 0 {
            let area = SaveArea::computed(chip);
            let sizes = (area.context, area.control_stack);
            assert_eq!(sizes, (chip.cwsr_size, chip.ctl_stack_size), "{}", folder.display());
            published += 1;
        }
        nodes.push(node);
    }
    if nodes[0].id == 0 {
        assert_eq!(Node::read_all(&files).unwrap(), nodes);
    }
    (nodes.iter().filter(|node| node.is_gpu()).count(), published)
}

#[test]
#[ignore = "it needs captures of real machines, in the folder WAVEHOST_TEST_TOPOLOGIES"]
fn real_machines_are_read_and_sized_as_their_kernels_say() {
    let captures =
        wavehost_host::settings::exact("WAVEHOST_TEST_TOPOLOGIES").expect("a folder of captures");
    let (captures, unpacked) = (children(captures.as_ref()), tempfile::tempdir().unwrap());
    for archive in captures.iter().filter(|path| path.extension() == Some("gz".as_ref())) {
        let tar =
            Command::new("tar").arg("xf").arg(archive).arg("-C").arg(unpacked.path()).status();
        assert!(tar.unwrap().success());
    }
    let mut sized = 0;
    for machine in
        captures.into_iter().chain(children(unpacked.path())).filter(|path| path.is_dir())
    {
        let (gpus, published) = check(&machine);
        println!("{:?}: {gpus} GPUs, {published} with sizes", machine.file_name().unwrap());
        assert!(gpus > 0);
        sized += published;
    }
    assert!(sized > 0, "no capture has a save area's sizes");
}
