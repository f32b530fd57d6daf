//! How much memory the machine, or the container, has.

#[cfg(target_os = "linux")]
pub(super) fn bytes() -> Option<u64> {
    least_limit(|path| std::fs::read_to_string(path).ok())
}

/// The least of the machine's memory and the limits of the process's cgroups, of either version.
#[cfg(target_os = "linux")]
fn least_limit(read: impl Fn(&std::path::Path) -> Option<String>) -> Option<u64> {
    use std::path::Path;

    let machine = read(Path::new("/proc/meminfo")).and_then(|text| {
        let kib = text.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
        kib.split_whitespace().next()?.parse::<u64>().ok()?.checked_mul(1024)
    });
    let mut limits = Vec::from_iter(machine);
    for line in read(Path::new("/proc/self/cgroup")).unwrap_or_default().lines() {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, kinds, group] if kinds.split(',').any(|kind| kind == "memory") => {
                ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group)
            }
            _ => continue,
        };
        // A container may see its own group as the root, and a parent's limit holds too.
        for folder in Path::new(group.trim_start_matches('/')).ancestors() {
            let text = read(&Path::new(root).join(folder).join(file));
            limits.extend(text.and_then(|text| text.trim().parse::<u64>().ok()));
        }
    }
    limits.into_iter().min()
}

/// A module learns of the host's limit only when it cannot grow.
#[cfg(target_family = "wasm")]
pub(super) fn bytes() -> Option<u64> {
    None
}

#[cfg(not(any(target_os = "linux", target_family = "wasm")))]
pub(super) fn bytes() -> Option<u64> {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    Some(system.total_memory()).filter(|&bytes| bytes > 0)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    #[test]
    fn the_least_limit_holds() {
        let limit = |files: &[(&str, &str)]| {
            let files = [files, &[("/proc/meminfo", "MemTotal:   8 kB\nMemFree: 1 kB")]].concat();
            super::least_limit(|path| Some(files.iter().find(|it| path == it.0)?.1.into()))
        };
        let (new, old) =
            (("/proc/self/cgroup", "0::/a/b\n"), ("/proc/self/cgroup", "4:cpu,memory:/a\n"));
        let unlimited = ("/sys/fs/cgroup/a/b/memory.max", "max\n");
        assert_eq!(limit(&[new, unlimited]), Some(8192));
        assert_eq!(limit(&[new, unlimited, ("/sys/fs/cgroup/a/memory.max", "500\n")]), Some(500));
        assert_eq!(
            limit(&[old, ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "70\n")]),
            Some(70)
        );
    }
}
