//! Telling a network filesystem from a local one.
//!
//! SQLite's write-ahead log needs shared memory and locks that such filesystems do not keep.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::sys::stat::{major, minor};
use nix::sys::statfs::statfs;

/// By the number that `statfs` gives.
const IN_THE_KERNEL: [(u32, &str); 16] = [
    (0x0000_6969, "NFS"),
    (0x0000_517b, "SMB"),
    (0xff53_4d42, "CIFS"),
    (0xfe53_4d42, "CIFS"),
    (0x0bd0_0bd0, "Lustre"),
    (0x4750_4653, "GPFS"),
    (0x1983_0326, "BeeGFS"),
    (0x00c3_6400, "Ceph"),
    (0x5346_414f, "AFS"),
    (0x6b41_4653, "AFS"),
    (0x7375_7245, "Coda"),
    (0x0116_1970, "GFS2"),
    (0x7461_636f, "OCFS2"),
    (0xaad7_aaea, "PanFS"),
    (0x2003_0528, "OrangeFS"),
    (0x1803_1977, "WekaFS"),
];

/// All of FUSE has one number. These are what follows `fuse.` in the table of mounts.
const THROUGH_FUSE: [&str; 13] = [
    "ceph",
    "ceph-fuse",
    "daos",
    "davfs",
    "gcsfuse",
    "glusterfs",
    "juicefs",
    "mfs",
    "quobyte",
    "rclone",
    "s3fs",
    "seaweedfs",
    "sshfs",
];

/// The name of the network filesystem that `path` is on, or would be on if it were made.
pub(super) fn network_filesystem(path: &Path) -> Option<String> {
    let (found, disk) = path.ancestors().find_map(|it| Some((it, statfs(it).ok()?)))?;
    by_number(disk.filesystem_type().0 as u32).or_else(|| {
        let device = fs::metadata(found).ok()?.dev();
        let mounts = fs::read("/proc/self/mountinfo").ok()?;
        by_mount(&String::from_utf8_lossy(&mounts), &format!("{}:{}", major(device), minor(device)))
    })
}

fn by_number(number: u32) -> Option<String> {
    IN_THE_KERNEL.into_iter().find(|&(known, _)| known == number).map(|(_, name)| name.into())
}

fn by_mount(mounts: &str, device: &str) -> Option<String> {
    let mount = mounts.lines().find(|mount| mount.split(' ').nth(2) == Some(device))?;
    let name = mount.split_once(" - ")?.1.split(' ').next()?.strip_prefix("fuse.")?;
    THROUGH_FUSE.contains(&name).then(|| name.into())
}

#[cfg(test)]
mod tests {
    use nix::sys::statfs::{EXT4_SUPER_MAGIC, NFS_SUPER_MAGIC, TMPFS_MAGIC};

    use super::*;

    #[test]
    fn a_filesystem_of_the_kernel_is_known_by_its_number() {
        let names =
            [NFS_SUPER_MAGIC, EXT4_SUPER_MAGIC, TMPFS_MAGIC].map(|it| by_number(it.0 as u32));
        assert_eq!(names, [Some("NFS".into()), None, None]);
    }

    #[test]
    fn one_of_fuse_is_known_by_its_mount() {
        let mounts = "40 1 0:50 / /var rw shared:1 - fuse.fuse-overlayfs overlay rw\n\
            41 1 0:5 / /home/ann/far rw,nosuid - fuse.sshfs ann@far: rw,user_id=1000";
        let names = ["0:5", "0:50", "8:1"].map(|device| by_mount(mounts, device));
        assert_eq!(names, [Some("sshfs".into()), None, None]);
    }
}
