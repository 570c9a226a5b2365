//! Stand-in hardware: an NVML library, and `dev`, `proc` and `sys` as the drivers lay them out.

#![allow(dead_code)]

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A directory for `GRESGATE_SYSROOT`.
pub struct Machine(pub PathBuf);

impl Machine {
    pub fn new(root: &Path) -> Self {
        Self(root.components().collect())
    }

    /// Has `command` see this machine, and no NVML but the one that [`Self::install_nvml`] builds.
    pub fn host<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("GRESGATE_SYSROOT", &self.0).env("LD_LIBRARY_PATH", self.0.join("lib"))
    }

    /// See tests/data/nvml.c for the variables that steer it.
    pub fn install_nvml(&self) {
        let target = env!("GRESGATE_TARGET");
        let mut build = cc::Build::new();
        let compiler =
            build.target(target).host(target).opt_level(0).debug(false).cargo_metadata(false).get_compiler();
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/nvml.c");
        let mut command = compiler.to_command();
        command.args(["-shared", "-fPIC", source, "-o"]).arg(self.prepare("lib/libnvidia-ml.so.1"));
        assert!(command.status().unwrap().success());
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.prepare(name), bytes).unwrap();
    }

    /// A link to /dev/null passes for a device file, and takes no privilege.
    pub fn device(&self, name: &str) {
        let _ = symlink("/dev/null", self.prepare(&format!("dev/{name}")));
    }

    pub fn nvidia(&self, bus: &str, minor: u32, model: &str) {
        self.pci(bus, 0x10de, 0x20b0);
        self.device(&format!("nvidia{minor}"));
        let information = format!(
            "Model: \t\t {model}\nIRQ:   \t\t 130\nGPU UUID: \t GPU-{bus}\nVideo BIOS: \t 92.00.19.00.01\n\
             Bus Type: \t PCIe\nBus Location: \t {bus}\nDevice Minor: \t {minor}\nGPU Excluded:\t No\n"
        );
        self.write(&format!("proc/driver/nvidia/gpus/{bus}/information"), information);
    }

    /// The first compute instance of a GPU instance. Returns its files, for `MultipleFiles=`.
    pub fn mig(&self, minor: u32, instance: u32) -> String {
        let cap = |minor: u32, instance: u32| 3 + 135 * minor + 9 * instance;
        let every =
            (0..8).flat_map(|minor| (0..15).map(move |instance| (minor, instance, cap(minor, instance))));
        let table = every
            .map(|(m, i, cap)| format!("gpu{m}/gi{i}/access {cap}\ngpu{m}/gi{i}/ci0/access {}\n", cap + 1));
        self.write(
            "proc/driver/nvidia-caps/mig-minors",
            format!("config 1\nmonitor 2\n{}", table.collect::<String>()),
        );
        let (cap, mut files) = (cap(minor, instance), format!("{}/dev/nvidia{minor}", self.0.display()));
        for (directory, cap) in [(format!("gi{instance}"), cap), (format!("gi{instance}/ci0"), cap + 1)] {
            let access = format!("proc/driver/nvidia/capabilities/gpu{minor}/mig/{directory}/access");
            self.write(
                &access,
                format!("DeviceFileMinor: {cap}\nDeviceFileMode: 292\nDeviceFileModify: 1\n"),
            );
            self.device(&format!("nvidia-caps/nvidia-cap{cap}"));
            files += &format!(",{}/dev/nvidia-caps/nvidia-cap{cap}", self.0.display());
        }
        files
    }

    /// An AMD card if it has a `product` name, or else an Intel one.
    pub fn drm(&self, bus: &str, render: u32, product: Option<&str>) {
        let card = format!("sys/bus/pci/devices/{bus}");
        match product {
            None => self.pci(bus, 0x8086, 0x0bd5),
            Some(product) => {
                self.pci(bus, 0x1002, 0x740f);
                self.write(&format!("{card}/product_name"), format!("{product}\n"));
                self.write(&format!("{card}/unique_id"), format!("{render:016x}\n"));
            }
        }
        for name in [format!("card{}", render - 127), format!("renderD{render}")] {
            self.device(&format!("dri/{name}"));
            symlink(self.0.join(&card), self.prepare(&format!("{card}/drm/{name}/device"))).unwrap();
            symlink(
                self.0.join(format!("{card}/drm/{name}")),
                self.prepare(&format!("sys/class/drm/{name}")),
            )
            .unwrap();
        }
    }

    /// The card keeps its files, and every read of its configuration space gives ones.
    pub fn fall_off_the_bus(&self, bus: &str) {
        self.write(&format!("sys/bus/pci/devices/{bus}/config"), [0xff; 64]);
    }

    fn pci(&self, bus: &str, vendor: u16, device: u16) {
        let mut config =
            [vendor.to_le_bytes(), device.to_le_bytes(), [6, 4], [0x10, 0], [0xa1, 0], [2, 3]].concat();
        config.resize(64, 0);
        let files = [
            ("vendor", format!("{vendor:#06x}")),
            ("device", format!("{device:#06x}")),
            ("revision", "0xa1".into()),
        ];
        for (name, text) in
            files.into_iter().chain([("uevent", format!("PCI_CLASS=30200\nPCI_SLOT_NAME={bus}"))])
        {
            self.write(&format!("sys/bus/pci/devices/{bus}/{name}"), format!("{text}\n"));
        }
        self.write(&format!("sys/bus/pci/devices/{bus}/config"), config);
    }

    fn prepare(&self, name: &str) -> PathBuf {
        let path = self.0.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }
}
