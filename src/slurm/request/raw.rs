//! The parts of a request that a [`Job`](crate::job::Job) is read from, still in Slurm's terms.

use std::ffi::c_char;

use crate::slurm::sys;

macro_rules! numbers {
    ($($name:ident: $kind:ty,)*) => {
        #[derive(Clone, Copy)]
        pub struct Numbers {
            $(pub $name: $kind,)*
            pub has_script: bool,
        }

        impl Numbers {
            pub fn of(desc: &sys::job_desc_msg_t) -> Self {
                Self { $($name: desc.$name,)* has_script: !(desc.script.is_null() & desc.script_buf.is_null()) }
            }
        }
    };
}

numbers! {
    user_id: u32,
    group_id: u32,
    min_nodes: u32,
    max_nodes: u32,
    num_tasks: u32,
    ntasks_per_node: u16,
    ntasks_per_socket: u16,
    ntasks_per_tres: u16,
    sockets_per_node: u16,
    min_cpus: u32,
    max_cpus: u32,
    cpus_per_task: u16,
    pn_min_cpus: u16,
    pn_min_memory: u64,
    time_limit: u32,
    time_min: u32,
    shared: u16,
    nice: u32,
    requeue: u16,
    overcommit: u8,
    contiguous: u16,
    core_spec: u16,
    het_job_offset: u32,
    bitflags: u64,
}

macro_rules! strings {
    ($($variant:ident $name:ident,)*) => {
        /// A string's place in [`Strings`].
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Slot {
            $($variant,)*
        }

        pub const SLOTS: usize = [$(Slot::$variant),*].len();

        pub fn strings(desc: &sys::job_desc_msg_t) -> Strings {
            [$(desc.$name),*]
        }
    };
}

pub type Strings = [*mut c_char; SLOTS];

strings! {
    TresPerJob tres_per_job,
    TresPerNode tres_per_node,
    TresPerSocket tres_per_socket,
    TresPerTask tres_per_task,
    CpusPerTres cpus_per_tres,
    MemPerTres mem_per_tres,
    Name name,
    Comment comment,
    WorkDir work_dir,
    Partition partition,
    Account account,
    Qos qos,
    Reservation reservation,
    Features features,
    Prefer prefer,
    Wckey wckey,
    Dependency dependency,
    Licenses licenses,
    ReqNodes req_nodes,
    ExcNodes exc_nodes,
    Array array_inx,
}
