/*
 * Gathers the code and data of an ordinary submission. slurmctld calls the hook with cold caches, and
 * a page that it touches costs more than the instructions on it. A pattern that no longer matches
 * costs time and nothing else; `make bench BENCH=hook` shows it.
 */
SECTIONS {
  .text.job_submit : ALIGN(4096) {
    /* A plain job. */
    *(.text.job_submit .text.*gresgate5hooks10job_submit6answer* .text.*6nearby*)
    *(.rodata.*10controller4hook6settle* .rodata.*8Shortcut4read*)
    *(.text.*8Duration3new* .text.*8Duration11checked_sub* .text.*8Shortcut4read* .text.*5queue4Tray3add*)
    *(.text.*10controller4hook6settle*)

    /* Every other job. */
    *(.text.*gresgate10controller4hook13judge_in_full*)
    *(.text.*gresgate5slurm7request4read* .text.*gresgate5slurm7request4tres* .text.*gresgate5slurm7request5write*)
    *(.text.*gresgate5slurm4text7replace*)
    *(.text.*gresgate3job3Job10boxed_copy* .text.*gresgate3job10copy_texts* .text.*gresgate3job9total_len*)
    *(.text.*gresgate3job5asked* .text.*gresgate..job..Job*3has* .text.*gresgate4gres5parse5Items10read_plain*)
    *(.text.*gresgate6policy5judge5judge* .text.*gresgate6policy4pass4Pass3run* .text.*gresgate6policy5sieve5Sieve4*)
    *(.text.*gresgate6policy7rewrite7Rewrite* .text.*gresgate..policy..rewrite..Edit*5apply1*)
    *(.text.*gresgate6policy4eval9Evaluator4te* .text.*gresgate..policy..facts..scope..Scope*4read1*)
    *(.text.*gresgate6policy5facts5scope5Scope5given* .text.*gresgate6policy7rewrite5lists14put_partitions*)

    /* What that calls in other crates. */
    *(.text.*___rust_*alloc* .text.*___rdl_*alloc .text.*3str*9from_utf8 .text.*OnceCell*8try_init*)
    *(.text.unlikely.*OnceCell*8try_init* .text.*Option*10clone_from* .text.*drop_in_place*SmallVec*gresgate*)
    *(.text._ZN11compact_str4repr4Repr8push_str* .text._ZN11compact_str4repr3num*64*)

    /* Jump tables. */
    *(.rodata.*gresgate6policy* .rodata.*gresgate3job* .rodata.*gresgate5slurm7request*)

    /* Many jobs. */
    *(.text.*gresgate6policy7rewrite4gpus* .text.*gresgate6policy7rewrite5check* .text.*gresgate4gres5parse*)
    *(.text.*gresgate6policy5facts5scope* .text.*gresgate6policy4pass4Pass5judge* .text.*gresgate6policy5value5Value6equals*)
    *(.text.*gresgate6policy4eval9Evaluator* .text.*gresgate3job6demand*)
  }
} INSERT BEFORE .text;

SECTIONS {
  .data.job_submit : ALIGN(4096) {
    *(.data.*13slurm_xcalloc6SYMBOL* .data.*11slurm_xfree6SYMBOL* .data.*16last_part_update6SYMBOL*)
    *(.data.*6nearby*)
    *(.data.*10controller10CONTROLLER* .bss.*18GLOBAL_PANIC_COUNT*)
  }
} INSERT BEFORE .data;
