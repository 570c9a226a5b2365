//! The one description of each field of a job.
//!
//! From a row come the member of `Job` and its place in a record, its variant of `Field`, the reading
//! and writing of Slurm's request, its sbatch option, what a rule may do with it, and its entries in
//! the schema and the reference. Each of those is a macro that is handed these tables.
//!
//! To add a field, add a row, and give the field its place in `update::partial::ORDER`.

/// The fields that an update or a rewrite can change. A row reads:
///
/// ```text
/// /// What it means. For a field that rules can read, this is its row in the reference.
/// member: Variant(Type), at MEMBER_OF_job_desc_msg_t as FORM, option "SBATCH OPTION" => { RULES };
/// ```
///
/// `FORM` names a function in each of `slurm::request::{read, write}`. With `=> {}` a rule can read the
/// field as `job.MEMBER`, and `RULES` are calls of the methods of `policy::names::Name`, which allow
/// more. Without it, rules see the field only through the totals in `policy::names`.
macro_rules! job_fields {
    ($then:ident) => {
        $then! {
            /// The job's name.
            name: Name(Text), at name as text, option "job-name" => { .rewrite(PLAIN, Kind::Text) };
            /// `--comment`.
            comment: Comment(Text), at comment as text, option "comment" => { .rewrite(PLAIN, Kind::Text) };
            /// The directory in which the job starts.
            work_dir: WorkDir(Text), at work_dir as text, option "chdir" => {};
            /// The partitions that the job names, or else the default one. A closed partition's `Alternate` stands in for it.
            partitions: Partitions(Text), at partition as text, option "partition" => {
                .read(Type::list(PARTITION), job::partitions).code(Code::Partition)
                .rewrite_by(LIST, Kind::Partitions, lists::partitions)
            };
            /// `--account` in lower case, or else the owner's default account.
            account: Account(Text), at account as lower_case, option "account" => {
                .read(LOWER, job::account).code(Code::Account).rewrite(PLAIN, Kind::LowerCase)
            };
            /// `--qos` in lower case, or else the default QOS from accounting.
            qos: Qos(Text), at qos as lower_case, option "qos" => {
                .read(LOWER, job::qos).code(Code::Qos).rewrite(PLAIN, Kind::LowerCase)
            };
            /// `--reservation`.
            reservation: Reservation(Text), at reservation as text, option "reservation" => {
                .rewrite(PLAIN, Kind::Text)
            };
            /// `--constraint`, as it was typed.
            constraint: Constraint(Text), at features as text, option "constraint" => {
                .code(Code::Constraint).rewrite_by(PLAIN | Verb::Add, Kind::Text, apply::constraint)
            };
            /// `--prefer`, as it was typed.
            prefer: Prefer(Text), at prefer as text, option "prefer" => {
                .code(Code::Constraint).rewrite(PLAIN, Kind::Text)
            };
            /// `--wckey`, in lower case.
            wckey: Wckey(Text), at wckey as lower_case, option "wckey" => {
                .typed(LOWER).rewrite(PLAIN, Kind::LowerCase)
            };
            /// `--dependency`, as it was typed.
            dependency: Dependency(Text), at dependency as text, option "dependency" => {};
            /// The count of each licence, as in `"matlab" in job.licenses` and `job.licenses.get("cuda", 0)`.
            licenses: Licenses(Text), at licenses as text, option "licenses" => {
                .read(Type::map(Type::Int), job::licenses).code(Code::Licenses)
                .rewrite_by(LIST, Kind::Names, lists::licenses)
            };
            /// `-w`.
            required_nodes: RequiredNodes(Text), at req_nodes as text, option "nodelist" => {
                .typed(Type::Nodes).code(Code::Unavailable).rewrite_by(LIST, Kind::Nodes, lists::required_nodes)
            };
            /// `-x`.
            excluded_nodes: ExcludedNodes(Text), at exc_nodes as text, option "exclude" => {
                .typed(Type::Nodes).code(Code::Unavailable).rewrite_by(LIST, Kind::Nodes, lists::excluded_nodes)
            };
            tres_per_job: TresPerJob(TresList), at tres_per_job as tres, option "tres-per-job";
            tres_per_node: TresPerNode(TresList), at tres_per_node as tres, option "gres";
            tres_per_socket: TresPerSocket(TresList), at tres_per_socket as tres, option "tres-per-socket";
            tres_per_task: TresPerTask(TresList), at tres_per_task as tres, option "tres-per-task";
            min_nodes: MinNodes(u32), at min_nodes as count, option "nodes";
            max_nodes: MaxNodes(u32), at max_nodes as count, option "nodes";
            /// `-n`, or else `--ntasks-per-node` times the nodes, or else `--ntasks-per-gpu` times the GPUs, or else one per node.
            tasks: Tasks(u32), at num_tasks as count, option "ntasks" => {
                .read(Type::Int, size::tasks).code(Code::Tasks).rewrite(AMOUNT, Kind::Count)
            };
            /// `--ntasks-per-node`, or else the tasks divided by the nodes.
            tasks_per_node: TasksPerNode(u32), at ntasks_per_node as small_count, option "ntasks-per-node" => {
                .read(Type::Int, size::tasks_per_node).code(Code::Tasks)
            };
            tasks_per_socket: TasksPerSocket(u32), at ntasks_per_socket as small_count, option "ntasks-per-socket";
            tasks_per_gpu: TasksPerGpu(u32), at ntasks_per_tres as small_count, option "ntasks-per-gpu";
            sockets_per_node: SocketsPerNode(u32), at sockets_per_node as small_count, option "sockets-per-node";
            /// The job's least CPU count, which clients work out from the other options.
            min_cpus: MinCpus(u32), at min_cpus as count, option "";
            /// `-c`, or else 1.
            cpus_per_task: CpusPerTask(u32), at cpus_per_task as small_count, option "cpus-per-task" => {
                .read(Type::Int, size::cpus_per_task).code(Code::Cpus)
                .rewrite_by(AMOUNT, Kind::Cpus, cpus::per_task).default_unless(CPU_OPTIONS)
            };
            /// `job.cpus` divided by the nodes, however they were asked for. `has` is true for `--mincpus`.
            cpus_per_node: CpusPerNode(u32), at pn_min_cpus as small_count, option "mincpus" => {
                .read(Type::Int, size::cpus_per_node).code(Code::Cpus)
                .rewrite_by(AMOUNT, Kind::Cpus, cpus::per_node).default_unless(CPU_OPTIONS)
            };
            /// `job.cpus` divided by the GPUs, however they were asked for. `has` is true for `--cpus-per-gpu`.
            cpus_per_gpu: CpusPerGpu(u32), at cpus_per_tres as cpus_per_gpu, option "cpus-per-gpu" => {
                .read(Type::Int, size::cpus_per_gpu).code(Code::Cpus)
                .rewrite_by(AMOUNT, Kind::Cpus, cpus::per_gpu).default_unless(CPU_OPTIONS).needs_gpus()
            };
            memory: Memory(Memory), at pn_min_memory as memory, option "mem";
            /// `job.memory` divided by the GPUs, however it was asked for. `has` is true for `--mem-per-gpu`.
            memory_per_gpu: MemoryPerGpu(Megabytes), at mem_per_tres as per_gpu, option "mem-per-gpu" => {
                .read(Type::Memory, size::memory_per_gpu).code(Code::Memory)
                .rewrite(AMOUNT, Kind::Memory).default_unless(MEMORY_OPTIONS).needs_gpus()
            };
            /// `--time`, or else the first partition's default, the `MaxWall` from accounting, or the partition's own default or maximum.
            time_limit: TimeLimit(TimeLimit), at time_limit as time, option "time" => {
                .read(Type::Time, size::time_limit).code(Code::Time).rewrite_by(AMOUNT, Kind::Time, apply::time_limit)
            };
            /// `--time-min`.
            time_min: TimeMin(TimeLimit), at time_min as least_time, option "time-min" => {
                .code(Code::Time).rewrite_by(PLAIN, Kind::Time, apply::time_min)
            };
            sharing: Sharing(Sharing), at shared as sharing, option "exclusive";
            /// `--nice`.
            nice: Nice(i32), at nice as nice, option "nice" => { .rewrite(AMOUNT, Kind::Nice) };
            /// False with `--no-requeue`.
            requeue: Requeue(bool), at requeue as switch, option "requeue" => {
                .read(Type::Bool, job::requeue).rewrite(PLAIN, Kind::Flag)
            };
        }
    };
}

/// What else is read from a request, and never written. `FORM` names a function in `slurm::request::read`.
/// Any tokens after `$then` are handed on before the rows.
macro_rules! job_properties {
    ($then:ident $($before:tt)*) => {
        $then! {
            $($before)*
            /// The indexes of an array, such as `1-3`. Of a queued one, those that this record stands for.
            array: Option<Text>, at (array_inx) as text;
            /// Only `scontrol update NumCPUs` sets this.
            max_cpus: Option<u32>, at (max_cpus) as count;
            /// Tasks may share CPUs.
            overcommit: bool, at (overcommit) as overcommit;
            /// `--spread-job`.
            spread: bool, at (bitflags) as spread;
            /// `--contiguous`.
            contiguous: bool, at (contiguous) as contiguous;
            /// The job has a `-w`, of which this Slurm takes only as many nodes as the job asks for.
            picks_from_list: bool, at (req_nodes) as picks_from_list;
            /// `--use-min-nodes`.
            fewest_nodes: bool, at (bitflags) as fewest_nodes;
            /// The job sets cores aside, for which Slurm gives it whole nodes.
            core_spec: bool, at (core_spec) as core_spec;
            /// The job has no batch script.
            interactive: bool, at (script, script_buf) as interactive;
            /// The job's place in a heterogeneous job.
            component: Option<u32>, at (het_job_offset, bitflags) as component;
        }
    };
}

pub(crate) use {job_fields, job_properties};
